"""The Triton program. Importing this module imports Triton."""

import triton.language as tl

TOKENS_PER_PROGRAM = 2048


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
    by_row: tl.int32,
    block: tl.constexpr,
) -> None:
    """Mask `block` tokens of one slot. It never reads a logit, so allowed ones keep their bits."""
    slot = tl.program_id(0)
    row = tl.load(rows + slot, mask=has_rows != 0, other=slot).to(tl.int64)
    mask = words + tl.where(by_row != 0, row, slot.to(tl.int64)) * mask_stride

    token = tl.program_id(1) * block + tl.arange(0, block)
    # Words outside the mask read as zero, which bans the logits beyond it.
    word = tl.load(mask + (token >> 5), mask=(token >> 5) < mask_words, other=0)
    banned = ((word >> (token & 31)) & 1) == 0
    tl.store(logits + row * row_stride + token, float("-inf"), mask=banned & (token < tokens))
