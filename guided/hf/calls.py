"""Says which `generate()` call a step belongs to, and how that call decodes.

A processor is handed only ids and scores, and those cannot tell a new prompt from a draft taken
back, or a spare beam from a row in trouble. guided describes its own calls where it can. Any other
is read from the stack, here and nowhere else. Nothing is written, and where no call is found the
processor goes by the tokens alone.
"""

from __future__ import annotations

import math
import sys
import weakref
from types import FrameType
from typing import Any, NamedTuple

# The local variable in which `generate()` keeps the processor list that it builds for each call.
_PROCESSORS = "prepared_logits_processor"


class Call(NamedTuple):
    """What is known of the running call. The defaults describe a decoding loop of the user's."""

    is_generate: bool = False
    identity: weakref.ref[object] | None = None  # needless if the processor serves no other call
    beams: int = 1
    max_new_tokens: int | None = None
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

    @property
    def has_final_ids(self) -> bool:
        """Whether each step settles its token, with no beams or assistant."""
        return self.beams == 1 and self.settled_length is None

    def room_after(self, prompt_length: int) -> float:
        return self.max_new_tokens or max((self.max_length or math.inf) - prompt_length, 1)

    def is_same(self, other: Call) -> bool:
        mine, others = self.identity and self.identity(), other.identity and other.identity()
        return self.is_generate == other.is_generate and mine is others


def find_call() -> Call:
    """Describe the outermost `generate()` on this thread's stack; a draft model's runs within."""
    calls: list[FrameType] = []
    assisted_loop = None
    frame: FrameType | None = sys._getframe()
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
    assisted = assisted_loop.f_locals if assisted_loop else {}
    is_draft = assisted_loop is not None and len(calls) > 1
    return Call(
        is_generate=True,
        identity=weakref.ref(variables[_PROCESSORS]),
        beams=getattr(config, "num_beams", None) or 1,
        max_length=getattr(config, "max_length", None),
        eos_token_id=getattr(config, "eos_token_id", None),
        pad_token_id=getattr(config, "pad_token_id", None),
        settled_length=assisted["input_ids"].shape[1] if "input_ids" in assisted else None,
        is_draft=is_draft,
        is_foreign=is_draft and assisted.get("assistant_tokenizer") is not None,
    )


def processors_of_caller() -> object:
    """For a function that `generate()` calls: the logits processors that `generate()` was given."""
    caller = sys._getframe(1).f_back
    if caller is None or caller.f_code.co_name != "generate":
        return None
    return caller.f_locals.get("logits_processor")
