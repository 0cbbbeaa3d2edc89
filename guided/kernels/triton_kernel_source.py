"""The Triton program. Importing this module imports Triton."""

import triton.language as tl

TOKENS_PER_PROGRAM = 4096


# Triton reads these annotations: a fixed width keeps one compiled variant for every size.
def mask_tokens(
    logits: tl.tensor,
    words: tl.tensor,
    rows: tl.tensor,
    tokens: tl.int64,
    row_stride: tl.int64,
    mask_words: tl.int64,
    mask_stride: tl.int64,
    has_rows: tl.int32,
    block: tl.constexpr,
) -> None:
    """Mask `block` tokens of one slot. It never reads a logit, so allowed ones keep their bits."""
    slot = tl.program_id(0)
    row = tl.load(rows + slot, mask=has_rows != 0, other=slot).to(tl.int64)

    places = tl.program_id(1) * (block // 32) + tl.arange(0, block // 32)
    # Words outside the mask read as zero, which bans the logits beyond it.
    word = tl.load(words + slot * mask_stride + places, mask=places < mask_words, other=0)
    banned = tl.reshape((word[:, None] >> tl.arange(0, 32)[None, :]) & 1, (block,)) == 0

    token = tl.program_id(1) * block + tl.arange(0, block)
    tl.store(logits + row * row_stride + token, float("-inf"), mask=banned & (token < tokens))
