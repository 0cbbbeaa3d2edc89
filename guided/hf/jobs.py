"""The jobs of `guided.Model`, as functions that take the arguments of `model.generate()`."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import Any, Literal, TypeVar, overload

from guided import Constraint, DraftMemory, JsonSchema
from guided.chat.prompts import Prompt
from guided.chat.readers import Gives
from guided.errors import GuidedError
from guided.hf.arguments import CallersEngine
from guided.hf.settings import find_setting
from guided.jobs.classification import Classify
from guided.jobs.explaining import Explain
from guided.jobs.explanation import Explanation
from guided.jobs.generation import Generate, required
from guided.jobs.streaming import changes, results_so_far

Result = TypeVar("Result")
Label = TypeVar("Label")


# fmt: off
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt], constraint: object, *,
             return_exceptions: Literal[True], **options: Any) -> Any: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt], constraint: object, *,
             num_return_sequences: int, **options: Any) -> Any: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt],
             constraint: JsonSchema, **options: Any) -> Any: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt,
             constraint: type[Result] | Gives[Result], **options: Any) -> Result: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Iterable[Prompt],
             constraint: type[Result] | Gives[Result], **options: Any) -> list[Result]: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt,
             constraint: Constraint, **options: Any) -> str: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Iterable[Prompt],
             constraint: Constraint, **options: Any) -> list[str]: ...
@overload
def generate(model: Any, tokenizer: Any, prompts: Prompt | Iterable[Prompt],
             constraint: object, **options: Any) -> Any: ...
# fmt: on


def generate(
    model: Any,
    tokenizer: Any,
    prompts: Prompt | Iterable[Prompt],
    constraint: object,
    *,
    budget: bool = False,
    draft: bool | DraftMemory = True,
    describe: bool | None = None,
    raw: bool = False,
    batch_size: int | None = None,
    progress: bool = True,
    retries: int = 0,
    check: Callable[[Any], object] | None = None,
    return_exceptions: bool = False,
    **generate_kwargs: Any,
) -> Any:
    """As `guided.Model.generate`, with the generation config and arguments of `model.generate()`.

    `num_return_sequences` above 1 gives a flat list. What guided's loop cannot do, such as beam
    search, media or a caller's processors, runs in transformers' own, without drafts.
    """
    own: dict[str, Any] = {"budget": budget, "draft": draft, "describe": describe, "raw": raw}
    own |= {"batch_size": batch_size, "progress": progress, "return_exceptions": return_exceptions}
    own |= {"retries": retries, "check": check}
    engine = CallersEngine(model, tokenizer, generate_kwargs, own)
    return Generate(engine, prompts, required(constraint), engine.settings, engine.copies).run()


# fmt: off
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: JsonSchema,
           **options: Any) -> Generator[Any, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: type[Result],
           **options: Any) -> Generator[Result | Any, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: Gives[Result],
           **options: Any) -> Generator[Result, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: Constraint,
           **options: Any) -> Generator[str, None, None]: ...
@overload
def stream(model: Any, tokenizer: Any, prompt: Prompt | Iterable[Prompt], constraint: object,
           **options: Any) -> Generator[Any, None, None]: ...
# fmt: on


def stream(
    model: Any,
    tokenizer: Any,
    prompt: Prompt | Iterable[Prompt],
    constraint: object,
    *,
    budget: bool = False,
    draft: bool | DraftMemory = True,
    describe: bool | None = None,
    raw: bool = False,
    batch_size: int | None = None,
    **generate_kwargs: Any,
) -> Generator[Any, None, None]:
    """As `guided.Model.stream`, with the arguments of `generate`."""
    for name in ("streamer", "progress", "return_exceptions", "retries", "check"):
        if generate_kwargs.pop(name, None):
            raise GuidedError(f"stream takes no {name}")
    if (find_setting("num_beams", model, generate_kwargs) or 1) > 1:
        raise GuidedError("beam search has no result until it ends: pass num_beams=1")
    own = {"budget": budget, "draft": draft, "describe": describe, "raw": raw}
    engine = CallersEngine(model, tokenizer, generate_kwargs, {**own, "batch_size": batch_size})
    job = Generate(engine, prompt, required(constraint), engine.settings, engine.copies)
    return changes(results_so_far(job))


# fmt: off
@overload
def classify(model: Any, tokenizer: Any, prompt: Prompt,
             labels: Iterable[Label], **options: Any) -> dict[Label, float]: ...
@overload
def classify(model: Any, tokenizer: Any, prompt: Iterable[Prompt],
             labels: Iterable[Label], **options: Any) -> list[dict[Label, float]]: ...
@overload
def classify(model: Any, tokenizer: Any, prompt: Prompt | Iterable[Prompt],
             labels: object, **options: Any) -> Any: ...
# fmt: on


def classify(
    model: Any,
    tokenizer: Any,
    prompt: Prompt | Iterable[Prompt],
    labels: object,
    *,
    describe: bool | None = None,
    raw: bool = False,
    calibrate: bool = True,
    tolerance: float | None = None,
    batch_size: int | None = None,
    progress: bool = True,
    **template_kwargs: Any,
) -> Any:
    """As `guided.Model.classify`."""
    own = {"describe": describe, "raw": raw, "batch_size": batch_size, "progress": progress}
    scoring = {"calibrate": calibrate, "tolerance": tolerance}
    engine = CallersEngine(model, tokenizer, template_kwargs, own | scoring)
    if others := list(engine.generate_kwargs):
        raise GuidedError(f"classify samples nothing, and takes no {others[0]}")
    return Classify(engine, prompt, labels, engine.settings).run()


def explain(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    budget: bool = False,
    draft: bool | DraftMemory = True,
    describe: bool | None = None,
    raw: bool = False,
    **generate_kwargs: Any,
) -> Explanation:
    """As `guided.Model.explain`, with the arguments of `generate`."""
    own = {"budget": budget, "draft": draft, "describe": describe, "raw": raw}
    engine = CallersEngine(model, tokenizer, generate_kwargs, own)
    if engine.copies > 1:
        raise GuidedError("explain follows one output: num_return_sequences must be 1")
    explanation: Explanation = Explain(engine, prompt, constraint, engine.settings).run()
    return explanation
