"""Top-level `guided_json` and its kin, which vLLM has removed and many clients still send."""

from __future__ import annotations

from typing import Any

from guided.errors import ConstraintError
from guided.serving.sources import TAG, Source, from_top_level, top_level_fields
from guided.vllm.sources import names_constraint


def move_constraint(request: Any, to_processor: bool) -> None:
    """Put the constraint where this vLLM reads it: in `structured_outputs`, or `vllm_xargs`."""
    given, declared = top_level_fields(request.model_extra), type(request).model_fields
    names = " and ".join(given)
    if "structured_outputs" not in declared:
        if "vllm_xargs" in declared:  # It generates, as transcription does.
            raise ConstraintError(f"this endpoint does not take {names}")
        return
    source = from_top_level(given)
    assert source is not None
    if rival := _find_rival(request):
        raise ConstraintError(f"{names} cannot be combined with {rival}")
    for name in given:
        del request.model_extra[name]
    if to_processor and source.kind != TAG:
        moved = given | {f"guided_{source.kind}": source.text}
        request.vllm_xargs = (getattr(request, "vllm_xargs", None) or {}) | moved
        return
    request.structured_outputs = _as_structured_outputs(source)
    if (text := getattr(request, "text", None)) is not None and "text" in declared:
        text.format = None  # Responses takes even plain text for a second constraint.


def is_constrained(request: Any) -> bool:
    """Once the tool parser has put its own constraint into the request."""
    return (
        getattr(request, "structured_outputs", None) is not None
        or _asks_for_structure(request.response_format)
        or names_constraint(request.vllm_xargs)
    )


def _find_rival(request: Any) -> str | None:
    if request.structured_outputs is not None:
        return "structured_outputs"
    if _asks_for_structure(getattr(request, "response_format", None)):
        return "response_format"
    if _asks_for_structure(getattr(getattr(request, "text", None), "format", None)):
        return "text.format"
    if names_constraint(getattr(request, "vllm_xargs", None)):
        return "a constraint in vllm_xargs"
    if getattr(request, "tool_choice", None) not in (None, "none", "auto"):
        return "a tool_choice that forces a call"
    return None


def _asks_for_structure(form: Any) -> bool:
    """A batch's format is still a dict, and a transcription's is the name of a file format."""
    kind = form.get("type") if isinstance(form, dict) else getattr(form, "type", None)
    return kind not in (None, "text")


def _as_structured_outputs(source: Source) -> Any:
    from vllm.sampling_params import StructuredOutputsParams

    if source.kind != "choice":
        constraint = {source.kind: source.text}
        return StructuredOutputsParams(**constraint, whitespace_pattern=source.whitespace)
    return StructuredOutputsParams(choice=source.options())
