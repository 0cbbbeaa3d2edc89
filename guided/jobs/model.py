"""`Model`: one object for every job, on every engine."""

# A string is also an iterable of prompts, so the order of the overloads decides.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from guided.chat.prompts import Prompt
from guided.chat.readers import Gives
from guided.constraint import Constraint
from guided.decoding.prefixes import DEFAULT_CACHE_TOKENS
from guided.errors import GuidedError, brief
from guided.extraction.result import Extraction
from guided.jobs.classification import Classify
from guided.jobs.engines import engine_of, load_engine
from guided.jobs.explaining import Explain
from guided.jobs.explanation import Explanation
from guided.jobs.extraction import Extract
from guided.jobs.generation import Generate
from guided.jobs.job import Job
from guided.jobs.settings import (
    ClassifyOptions,
    ExtractOptions,
    GenerateOptions,
    StreamOptions,
    read_settings,
)
from guided.jobs.streaming import UNCHANGED, changes, results_so_far
from guided.jobs.worker import Worker
from guided.schema.constraint import JsonSchema

if TYPE_CHECKING:
    from os import PathLike

    from typing_extensions import Unpack

Result = TypeVar("Result")
Label = TypeVar("Label")
Prompts = Iterable[Prompt]

_GENERATE = (*GenerateOptions.__annotations__, "return_exceptions")
_CLASSIFY = (*ClassifyOptions.__annotations__, "return_exceptions")
_EXTRACT = (*ExtractOptions.__annotations__, "return_exceptions")
_STREAM = tuple(StreamOptions.__annotations__)


def load(
    source: str | PathLike[str],
    *,
    engine: Literal["transformers", "llama.cpp", "mlx"] | None = None,
    cache_tokens: int = DEFAULT_CACHE_TOKENS,
    **options: Any,
) -> Model:
    """Load a model from a Hub name, a folder or a GGUF file, or reach one at a server's URL.

    The engine, `device` and `dtype` are picked to suit the source and the machine, unless they are
    given. llama.cpp also takes `context` and `threads`. A URL takes `model`, `api_key`, `server`,
    `concurrency`, `timeout` and `max_retries`.
    """
    _check_cache(cache_tokens)
    return Model(load_engine(source, engine, options), cache_tokens=cache_tokens)


def _check_cache(tokens: object) -> None:
    if type(tokens) is not int or tokens < 0:
        raise GuidedError(f"cache_tokens must be a whole number from 0, not {brief(tokens)}")


class Model:
    """A model of transformers or MLX and its tokenizer, a `Llama`, or a `Backend` and a tokenizer.

    Any number of threads and tasks may call it at once, and their requests run together. It keeps
    up to `cache_tokens` of recent prompts, so that what a later one shares is not computed again.
    """

    def __init__(
        self, model: Any, tokenizer: Any = None, *, cache_tokens: int = DEFAULT_CACHE_TOKENS
    ) -> None:
        _check_cache(cache_tokens)
        self._engine = engine_of(model, tokenizer)
        self._engine.keep_prefixes(cache_tokens)
        self._worker = Worker()

    @property
    def engine(self) -> str:
        return self._engine.name

    def __repr__(self) -> str:
        return f"<guided.Model on {self.engine}>"

    # fmt: off
    @overload
    def generate(self, prompts: Prompt | Prompts, constraint: JsonSchema,
                 **options: Unpack[GenerateOptions]) -> Any: ...
    @overload
    def generate(self, prompts: Prompt, constraint: type[Result] | Gives[Result],
                 **options: Unpack[GenerateOptions]) -> Result: ...
    @overload
    def generate(self, prompts: Prompts, constraint: type[Result] | Gives[Result],
                 **options: Unpack[GenerateOptions]) -> list[Result]: ...
    @overload
    def generate(self, prompts: Prompt, constraint: Constraint | None = None,
                 **options: Unpack[GenerateOptions]) -> str: ...
    @overload
    def generate(self, prompts: Prompts, constraint: Constraint | None = None,
                 **options: Unpack[GenerateOptions]) -> list[str]: ...
    @overload
    def generate(self, prompts: Prompt | Prompts, constraint: object,
                 **options: Unpack[GenerateOptions]) -> Any: ...
    @overload
    def generate(self, prompts: Prompt | Prompts, constraint: object = None,
                 *, return_exceptions: bool, **options: Unpack[GenerateOptions]) -> Any: ...
    # fmt: on

    def generate(self, prompts: Prompt | Prompts, constraint: object = None, **options: Any) -> Any:
        """Write output that satisfies `constraint`, or free text without one.

        A prompt is a string or a list of chat messages. One prompt gives one result, and any other
        iterable a list. A type gives an instance, a dict the data, `Tools` a `Reply`, `Reasoning` a
        `Reasoned`, and all else text. A list of constraints has one for each prompt.

        Output that reaches `max_tokens` raises `IncompleteOutputError`. All prompts run before an
        error is raised, and its `outputs` has the good results.
        """
        settings = read_settings("generate", options, _GENERATE)
        return Generate(self._engine, prompts, constraint, settings).run()

    # fmt: off
    @overload
    async def agenerate(self, prompts: Prompt | Prompts, constraint: JsonSchema,
                        **options: Unpack[GenerateOptions]) -> Any: ...
    @overload
    async def agenerate(self, prompts: Prompt, constraint: type[Result] | Gives[Result],
                        **options: Unpack[GenerateOptions]) -> Result: ...
    @overload
    async def agenerate(self, prompts: Prompts, constraint: type[Result] | Gives[Result],
                        **options: Unpack[GenerateOptions]) -> list[Result]: ...
    @overload
    async def agenerate(self, prompts: Prompt, constraint: Constraint | None = None,
                        **options: Unpack[GenerateOptions]) -> str: ...
    @overload
    async def agenerate(self, prompts: Prompts, constraint: Constraint | None = None,
                        **options: Unpack[GenerateOptions]) -> list[str]: ...
    @overload
    async def agenerate(self, prompts: Prompt | Prompts, constraint: object,
                        **options: Unpack[GenerateOptions]) -> Any: ...
    @overload
    async def agenerate(self, prompts: Prompt | Prompts, constraint: object = None,
                        *, return_exceptions: bool, **options: Unpack[GenerateOptions]) -> Any: ...
    # fmt: on

    async def agenerate(
        self, prompts: Prompt | Prompts, constraint: object = None, **options: Any
    ) -> Any:
        """As `generate`. Cancelling it frees its place in the batch."""
        settings = read_settings("agenerate", options, _GENERATE)
        return await self._run(Generate, prompts, constraint, settings)

    # fmt: off
    @overload
    def stream(self, prompt: Prompt, constraint: JsonSchema,
               **options: Unpack[StreamOptions]) -> Generator[Any, None, None]: ...
    @overload
    def stream(self, prompt: Prompt, constraint: type[Result],
               **options: Unpack[StreamOptions]) -> Generator[Result | Any, None, None]: ...
    @overload
    def stream(self, prompt: Prompt, constraint: Gives[Result],
               **options: Unpack[StreamOptions]) -> Generator[Result, None, None]: ...
    @overload
    def stream(self, prompt: Prompt, constraint: Constraint | None = None,
               **options: Unpack[StreamOptions]) -> Generator[str, None, None]: ...
    @overload
    def stream(self, prompt: Prompt | Prompts, constraint: object = None,
               **options: Unpack[StreamOptions]) -> Generator[Any, None, None]: ...
    # fmt: on

    def stream(
        self, prompt: Prompt | Prompts, constraint: object = None, **options: Any
    ) -> Generator[Any, None, None]:
        """Yield the result so far whenever it grows, and last what `generate` gives.

        Text grows as text. A type or a dict grows as plain data, which nothing has validated yet.
        Closing the iterator stops the model.
        """
        settings = read_settings("stream", options, _STREAM)
        return changes(results_so_far(Generate(self._engine, prompt, constraint, settings)))

    # fmt: off
    @overload
    def astream(self, prompt: Prompt, constraint: JsonSchema,
                **options: Unpack[StreamOptions]) -> AsyncGenerator[Any, None]: ...
    @overload
    def astream(self, prompt: Prompt, constraint: type[Result],
                **options: Unpack[StreamOptions]) -> AsyncGenerator[Result | Any, None]: ...
    @overload
    def astream(self, prompt: Prompt, constraint: Gives[Result],
                **options: Unpack[StreamOptions]) -> AsyncGenerator[Result, None]: ...
    @overload
    def astream(self, prompt: Prompt, constraint: Constraint | None = None,
                **options: Unpack[StreamOptions]) -> AsyncGenerator[str, None]: ...
    @overload
    def astream(self, prompt: Prompt | Prompts, constraint: object = None,
                **options: Unpack[StreamOptions]) -> AsyncGenerator[Any, None]: ...
    # fmt: on

    async def astream(
        self, prompt: Prompt | Prompts, constraint: object = None, **options: Any
    ) -> AsyncGenerator[Any, None]:
        """As `stream`."""
        settings = read_settings("astream", options, _STREAM)
        job = await self._worker.call(Generate, self._engine, prompt, constraint, settings)
        async with aclosing(self._worker.iterate(results_so_far(job))) as results:
            async for result in results:
                if result is not UNCHANGED:
                    yield result

    # fmt: off
    @overload
    def classify(self, prompts: Prompt, labels: Iterable[Label],
                 **options: Unpack[ClassifyOptions]) -> dict[Label, float]: ...
    @overload
    def classify(self, prompts: Prompts, labels: Iterable[Label],
                 **options: Unpack[ClassifyOptions]) -> list[dict[Label, float]]: ...
    @overload
    def classify(self, prompts: Prompt | Prompts, labels: object,
                 **options: Unpack[ClassifyOptions]) -> Any: ...
    @overload
    def classify(self, prompts: Prompt | Prompts, labels: object,
                 *, return_exceptions: bool, **options: Unpack[ClassifyOptions]) -> Any: ...
    # fmt: on

    def classify(self, prompts: Prompt | Prompts, labels: object, **options: Any) -> Any:
        """Give `{label: score}`, in the order of `labels`, or a list of them.

        `labels` are strings, whole numbers, an `Enum`, a `Literal`, or a mapping from each to its
        description. `None` among them stands for "none of these". The scores add up to 1 and rank
        the labels, but are not probabilities of being right. The model's bias between the labels
        is taken out, and the likeliest are also weighed by how well they explain the text.

        With `calibrate=False`, and for a raw, rendered or prefilled prompt or one with media, a
        score is in proportion to the chance that the model writes just that label. Among more than
        eight labels, those too unlikely to matter are estimated.
        """
        settings = read_settings("classify", options, _CLASSIFY)
        return Classify(self._engine, prompts, labels, settings).run()

    # fmt: off
    @overload
    async def aclassify(self, prompts: Prompt, labels: Iterable[Label],
                        **options: Unpack[ClassifyOptions]) -> dict[Label, float]: ...
    @overload
    async def aclassify(self, prompts: Prompts, labels: Iterable[Label],
                        **options: Unpack[ClassifyOptions]) -> list[dict[Label, float]]: ...
    @overload
    async def aclassify(self, prompts: Prompt | Prompts, labels: object,
                        **options: Unpack[ClassifyOptions]) -> Any: ...
    @overload
    async def aclassify(self, prompts: Prompt | Prompts, labels: object,
                        *, return_exceptions: bool, **options: Unpack[ClassifyOptions]) -> Any: ...
    # fmt: on

    async def aclassify(self, prompts: Prompt | Prompts, labels: object, **options: Any) -> Any:
        """As `classify`."""
        settings = read_settings("aclassify", options, _CLASSIFY)
        return await self._run(Classify, prompts, labels, settings)

    # fmt: off
    @overload
    def extract(self, texts: str, schema: type[Result],
                **options: Unpack[ExtractOptions]) -> Extraction[Result]: ...
    @overload
    def extract(self, texts: Iterable[str], schema: type[Result],
                **options: Unpack[ExtractOptions]) -> list[Extraction[Result]]: ...
    @overload
    def extract(self, texts: str, schema: object,
                **options: Unpack[ExtractOptions]) -> Extraction[Any]: ...
    @overload
    def extract(self, texts: Iterable[str], schema: object,
                **options: Unpack[ExtractOptions]) -> list[Extraction[Any]]: ...
    @overload
    def extract(self, texts: str | Iterable[str], schema: object,
                *, return_exceptions: bool, **options: Unpack[ExtractOptions]) -> Any: ...
    # fmt: on

    def extract(self, texts: str | Iterable[str], schema: object, **options: Any) -> Any:
        """Read a record from each text, with a confidence and a span for each of its values.

        `schema` is a type, a dict or a `JsonSchema`. An optional value or an item that the text
        does not support is left out of `.value`, and listed in `.dropped`. A long text is read in
        overlapping pieces.
        """
        settings = read_settings("extract", options, _EXTRACT)
        return Extract(self._engine, texts, schema, settings).run()

    # fmt: off
    @overload
    async def aextract(self, texts: str, schema: type[Result],
                       **options: Unpack[ExtractOptions]) -> Extraction[Result]: ...
    @overload
    async def aextract(self, texts: Iterable[str], schema: type[Result],
                       **options: Unpack[ExtractOptions]) -> list[Extraction[Result]]: ...
    @overload
    async def aextract(self, texts: str, schema: object,
                       **options: Unpack[ExtractOptions]) -> Extraction[Any]: ...
    @overload
    async def aextract(self, texts: Iterable[str], schema: object,
                       **options: Unpack[ExtractOptions]) -> list[Extraction[Any]]: ...
    @overload
    async def aextract(self, texts: str | Iterable[str], schema: object,
                       *, return_exceptions: bool, **options: Unpack[ExtractOptions]) -> Any: ...
    # fmt: on

    async def aextract(self, texts: str | Iterable[str], schema: object, **options: Any) -> Any:
        """As `extract`."""
        settings = read_settings("aextract", options, _EXTRACT)
        return await self._run(Extract, texts, schema, settings)

    def explain(
        self, prompt: Prompt, constraint: object, **options: Unpack[StreamOptions]
    ) -> Explanation:
        """Write one output as `generate` does, and say where the mask overruled the model."""
        settings = read_settings("explain", options, _STREAM)
        explanation: Explanation = Explain(self._engine, prompt, constraint, settings).run()
        return explanation

    async def _run(self, kind: type[Job], *arguments: object) -> Any:
        job = await self._worker.call(kind, self._engine, *arguments)
        if isinstance(
            job, Generate | Extract
        ):  # So that an engine's own loop stops between tokens too.
            job.call.is_streamed = True
        try:
            async with aclosing(self._worker.iterate(job.work())) as steps:
                async for _ in steps:
                    pass
        except BaseException as stop:
            job.attach_results(stop)
            raise
        return job.results(stacklevel=3)
