"""guided as SGLang's grammar backend: `--grammar-backend guided`."""

from __future__ import annotations

from typing import Any

from guided.packages import require

NAME = "guided"


def register() -> None:
    """What SGLang calls as each of its processes starts. It only adds the choice."""
    require("guided.sglang", "sglang", "sglang")
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.server_args import add_grammar_backend_choices

    add_grammar_backend_choices([NAME])
    register_grammar_backend(NAME, _create_backend)


def _create_backend(*arguments: Any) -> Any:
    from guided.sglang.backend import create_backend

    return create_backend(*arguments)
