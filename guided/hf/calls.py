"""Finds out which `generate()` call a step belongs to, and how that call decodes.

A processor is handed only ids and scores, and those cannot tell a new prompt from a draft taken
back, or a spare beam from a row in trouble. The call itself is on the stack, so it is read there.
Nothing is written, and where it is not found the processor goes by the tokens alone.
"""

from __future__ import annotations

import inspect
import weakref
from dataclasses import dataclass
from types import FrameType
from typing import Any

# The local variable in which `generate()` keeps the processor list that it builds for each call.
_PROCESSORS = "prepared_logits_processor"


@dataclass(frozen=True)
class Call:
    """What is known of the running call. The defaults describe a decoding loop of the user's."""

    identity: weakref.ref[object] | None = None
    beams: int = 1
    max_length: int | None = None

    eos_token_id: Any = None
    pad_token_id: Any = None
    """As the generation config has them: an id, a list, a tensor or None."""

    settled_length: int | None = None
    """In assisted decoding, the number of ids that are no longer a draft."""

    is_draft: bool = False
    """Whether the scores are a draft model's."""

    is_foreign: bool = False
    """Whether the ids are those of a draft model with another tokenizer."""

    def is_same(self, other: Call) -> bool:
        if self.identity is None or other.identity is None:
            return self.identity is other.identity
        return self.identity() is other.identity()


def find_call() -> Call:
    """Describe the outermost `generate()` on this thread's stack; a draft model's runs within."""
    calls: list[FrameType] = []
    assisted_loop = None
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        code = frame.f_code
        if code.co_name == "generate" and _PROCESSORS in code.co_varnames + code.co_cellvars:
            calls.append(frame)
        elif code.co_name == "_assisted_decoding":
            assisted_loop = frame
    variables = calls[-1].f_locals if calls else {}
    if _PROCESSORS not in variables:
        return Call()

    config = variables.get("generation_config")
    settled = assisted_loop.f_locals.get("input_ids") if assisted_loop else None
    is_draft = assisted_loop is not None and len(calls) > 1
    # transformers 4 kept these arguments in variables of their own.
    arguments = variables.get("generation_mode_kwargs", variables)
    return Call(
        identity=weakref.ref(variables[_PROCESSORS]),
        beams=getattr(config, "num_beams", None) or 1,
        max_length=getattr(config, "max_length", None),
        eos_token_id=getattr(config, "eos_token_id", None),
        pad_token_id=getattr(config, "pad_token_id", None),
        settled_length=None if settled is None else settled.shape[1],
        is_draft=is_draft,
        is_foreign=is_draft and arguments.get("assistant_tokenizer") is not None,
    )
