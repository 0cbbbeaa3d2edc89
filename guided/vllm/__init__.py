"""guided inside vLLM, by either of two routes.

`LogitsProcessor` uses vLLM's public hook (`processor.py`, `sequence.py`). `enable()` makes guided
the structured-output backend (`plugin.py`, `patch.py`, `backend.py`, `grammar.py`). Both read a
request with `guided.serving`, compile it with `model.py`, and follow it with a `GuardedMatcher`.
Both also patch the front end (`front_end.py`), to read top-level fields (`endpoints.py`), refuse
what they cannot enforce (`admission.py`) and check each output (`outputs.py`, `endings.py`). The
backend also registers a speculative method (`speculation.py`, `speculator.py`, `drafts.py`).
"""

from typing import TYPE_CHECKING

from guided.vllm.plugin import enable, require_vllm

if TYPE_CHECKING:
    from guided.vllm.processor import LogitsProcessor
else:
    # Every vLLM process in the environment imports this package, so it loads nothing until asked.
    def __getattr__(name: str) -> object:
        if name != "LogitsProcessor":
            raise AttributeError(f"module 'guided.vllm' has no attribute {name!r}")
        require_vllm()
        from guided.vllm.processor import LogitsProcessor

        return LogitsProcessor


__all__ = ["LogitsProcessor", "enable"]
