"""The whole path, from a schema to sampled tokens, with random logits in the place of a model."""

from __future__ import annotations

import json
import sys
from typing import Any

import numpy as np

import guided
from guided.doctor.findings import Finding
from guided.doctor.kernels import KernelTrials

_SCHEMA = {
    "type": "object",
    "properties": {"kernel": {"enum": ["cuda", "triton", "torch"]}, "fast": {"type": "boolean"}},
    "required": ["kernel", "fast"],
    "additionalProperties": False,
}
_MAX_TOKENS = 256


def run(trials: KernelTrials) -> Finding:
    torch = sys.modules.get("torch")
    tokens = [*(bytes([byte]) for byte in range(256)), b'{"', b'":', b"true", b"false"]
    vocabulary = guided.Vocabulary([*tokens, None], eos_token_ids=[len(tokens)])
    matcher = guided.compile(guided.JsonSchema(_SCHEMA), vocabulary).matcher()
    bitmask = guided.allocate_bitmask(1, vocabulary.size)
    random = np.random.default_rng(0)
    text = b""
    for _ in range(_MAX_TOKENS):
        logits: Any = random.standard_normal((1, vocabulary.size), dtype=np.float32)
        if torch is not None:
            logits = torch.from_numpy(logits).to(trials.chain.device)
        matcher.fill_bitmask(bitmask, 0)
        guided.apply_bitmask(logits, bitmask, kernel=trials.chosen)
        token_id = int(logits.argmax())
        if not matcher.advance(token_id):
            return Finding("failed", f"the mask let token {token_id} through after {text!r}")
        if matcher.is_finished:
            break
        text += tokens[token_id]
    if not (matcher.is_finished and _is_valid(text)):
        return Finding("failed", f"the output does not fit its schema: {text!r}")
    where = "NumPy arrays" if torch is None else trials.chain.device
    return Finding("ok", f"schema, masks and kernel on {where} gave {json.dumps(json.loads(text))}")


def _is_valid(text: bytes) -> bool:
    valid = [{"kernel": k, "fast": f} for k in ("cuda", "triton", "torch") for f in (True, False)]
    try:
        return json.loads(text) in valid
    except ValueError:
        return False
