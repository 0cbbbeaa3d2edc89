"""Refuses the `model.generate_batch` that would leave guided's processor out without a word.

With `cache_implementation="paged"`, `generate()` hands over to `generate_batch` and never touches
its `logits_processor`. So nothing that a processor does can notice, and the check has to stand in
front of `generate_batch` itself. Calls that were given no processor of guided's pass through.
"""

from __future__ import annotations

import functools
from typing import Any

import transformers

from guided.errors import GuidedError
from guided.hf.calls import processors_of_caller

REFUSAL = (
    'continuous batching (cache_implementation="paged", or generate_batch) never calls a logits '
    "processor, so the output would not be constrained: use guided.hf.generate_batch"
)


@functools.cache
def guard_generate_batch(processor_class: type) -> None:
    """From now on, `generate_batch` raises if it is about to ignore such a processor."""
    mixin: Any = transformers.GenerationMixin
    unguarded = mixin.generate_batch

    @functools.wraps(unguarded)
    def generate_batch(*arguments: Any, **settings: Any) -> Any:
        given = settings.get("logits_processor") or processors_of_caller()
        if isinstance(given, (list, tuple)) and any(isinstance(p, processor_class) for p in given):
            raise GuidedError(REFUSAL)
        return unguarded(*arguments, **settings)

    mixin.generate_batch = generate_batch
