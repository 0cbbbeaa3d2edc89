"""Turns a request's body into work for the engine. All that may be slow is done here."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from guided.chat.chats import has_chat_format
from guided.chat.prompts import Encoded, Target, too_long
from guided.chat.readers import Reader
from guided.chat.requests import Request, Requests
from guided.chat.served import ServedRequests
from guided.compiler import compile
from guided.constraint import Constraint
from guided.decoding.budgets import check_budget
from guided.errors import brief
from guided.fsm.index import Index
from guided.jobs.engine import Engine
from guided.jobs.settings import Settings, read_settings
from guided.server.bodies import Body, ChatBody, CompletionBody, TokenizeBody
from guided.server.errors import Refusal
from guided.server.logprobs import token_of
from guided.server.messages import chat_of
from guided.server.sampling import sampling_of
from guided.server.wanted import source_of, wanted_of
from guided.serving import settings as served

# For a model whose context has no stated end.
_DEFAULT_MAX_TOKENS = _MOST_ENCODED = 4096
# A template is code. The others are arguments of a tokenizer or a processor, and no variables.
_NOT_VARIABLES = (
    *("chat_template", "conversation", "messages", "tools"),
    *("tokenizer_kwargs", "processor_kwargs"),
)


@dataclass
class Plan:
    requests: list[Request]  # one for each choice
    prompts: list[Encoded]
    settings: Settings
    top_logprobs: int | None  # None if no logprobs are wanted
    notes: list[str]  # on any part of the constraint that is not enforced
    is_chat: bool
    starts_text: bool = True  # A completion goes on from its prompt, unless an encoder takes that.
    has_answer: bool = False  # A reply without calls is a constraint's text.
    ends_loops: bool = False  # The client has set no limit, and would wait for a full context.
    end_of_thinking: str = ""
    echoes: list[str] | None = None  # the text of each prompt, if it is wanted
    indexes: list[Index] = field(default_factory=list)  # While they are held, none is built again.


def plan_of(engine: Engine, body: Body, describe: bool) -> Plan:
    if isinstance(body, ChatBody):
        plan = _chat_plan(engine, body, describe)
    else:
        assert isinstance(body, CompletionBody)
        plan = _completion_plan(engine, body)
    # transformers' loop would take requests that share one prompt for the beams of a search.
    plan.requests = [replace(each, prompt=each.prompt._replace()) for each in plan.requests]
    for request in plan.requests[:: body.n]:
        plan.indexes += prepare(engine, request, plan.settings)
    return plan


def prepare(engine: Engine, request: Request, settings: Settings) -> list[Index]:
    """Compile here, and the loop's thread has only to look the index up."""
    if (constraint := request.reader.constraint) is None or not settings.max_tokens:
        return []
    index = compile(constraint, engine.target.vocabulary)
    if settings.budget:
        check_budget(engine.limit(request.prompt.length, 0, settings).tokens, "max_tokens", [index])
    return [index]


def token_ids_of(engine: Engine, body: TokenizeBody, describe: bool) -> list[int]:
    if (body.prompt is None) != bool(body.messages):
        raise Refusal("send either prompt or messages", "prompt")
    maker = ServedRequests(engine.target, describe=False, raw=True, memo=engine.memo)
    if body.prompt is None:
        prompt = _chat_plan(engine, body, describe).prompts[0]
    elif body.add_special_tokens:
        prompt = maker.make(0, "prompt", body.prompt, None).prompt
    else:
        return maker.raw_ids(body.prompt, "prompt")
    if prompt.token_ids is None:
        raise Refusal("a chat with an image has no ids by itself", "messages")
    return prompt.token_ids


def _target_of(engine: Engine) -> Target:
    """An encoder's memory grows with the square of its input, to which T5 sets no limit."""
    target = engine.target
    is_unbounded = target.has_encoder and target.longest_prompt is None
    return target._replace(longest_prompt=_MOST_ENCODED) if is_unbounded else target


def _chat_plan(engine: Engine, body: ChatBody, describe: bool) -> Plan:
    target = _target_of(engine)
    if not (has_chat_format(target.tokenizer) or has_chat_format(target.processor)):
        raise Refusal("this model has no chat template: use /v1/completions", "messages")
    if body.top_logprobs and not body.logprobs:
        raise Refusal("top_logprobs needs logprobs to be true", "top_logprobs")
    if len({body.max_tokens, body.max_completion_tokens} - {None}) > 1:
        raise Refusal("max_tokens and max_completion_tokens differ: send one", "max_tokens")
    wanted, options = wanted_of(body), _template_options(body)
    describe = describe if body.describe is None else body.describe
    maker = ServedRequests(target, None if describe else False, options=options, memo=engine.memo)
    request = maker.make(0, "messages", chat_of(body, target), wanted)
    source = source_of(body)
    is_free = source is None and (not body.tools or body.tool_choice == "none")
    return Plan(
        [replace(request, number=number) for number in range(body.n)],
        [request.prompt],
        _settings_of(engine, body, body.max_completion_tokens or body.max_tokens, is_free),
        body.top_logprobs if body.logprobs else None,
        _notes_on(maker.reader(wanted).constraint),
        is_chat=True,
        has_answer=source is not None,
        end_of_thinking=maker.end_of_thinking,
        ends_loops=not (body.max_completion_tokens or body.max_tokens),
    )


def _template_options(body: ChatBody) -> dict[str, Any]:
    given, name = body.chat_template_kwargs, "chat_template_kwargs"
    read_settings("a request", {name: given}, [name])
    if taken := [each for each in _NOT_VARIABLES if each in given]:
        raise Refusal(f"{name} cannot set {taken[0]}", name)
    options = dict[str, Any]()
    if body.continue_final_message:
        if body.add_generation_prompt or body.messages[-1].role != "assistant":
            raise Refusal(
                "continue_final_message needs a last message from the assistant, "
                "and no add_generation_prompt",
                "continue_final_message",
            )
    elif body.add_generation_prompt is False or body.messages[-1].role == "assistant":
        # guided would take a last message from the assistant for a prefill. OpenAI's API does not.
        options["add_generation_prompt"] = body.add_generation_prompt is not False
        options["continue_final_message"] = False
    if body.reasoning_effort == "none":
        options["enable_thinking"] = False
    elif body.reasoning_effort:
        options["reasoning_effort"] = body.reasoning_effort
    return options | given


def _completion_plan(engine: Engine, body: CompletionBody) -> Plan:
    if body.max_tokens == 0 and not body.echo:
        raise Refusal("max_tokens can be 0 only with echo", "max_tokens")
    reader = Reader((source := source_of(body)) and source.constraint())
    maker = Requests(target := _target_of(engine), describe=False, raw=True, memo=engine.memo)
    places = (
        ["prompt"] if len(body.prompt) == 1 else [f"prompt.{n}" for n in range(len(body.prompt))]
    )
    prompts = [
        maker.make(0, place, each, None).prompt
        if isinstance(each, str)
        else _from_ids(target, each, place)
        for place, each in zip(places, body.prompt, strict=True)
    ]
    vocabulary = target.vocabulary

    def text_of(prompt: str | list[int]) -> str:
        if isinstance(prompt, str):
            return prompt
        pieces = (token_of(vocabulary, each, None, 0, not n).data for n, each in enumerate(prompt))
        return b"".join(pieces).decode(errors="replace")

    return Plan(
        [Request(n, prompts[n // body.n], reader) for n in range(body.output_count)],
        prompts,
        _settings_of(engine, body, body.max_tokens, source is None),
        body.logprobs,
        _notes_on(reader.constraint),
        is_chat=False,
        starts_text=target.has_encoder,
        echoes=list(map(text_of, body.prompt)) if body.echo else None,
    )


def _from_ids(target: Target, token_ids: list[int], place: str) -> Encoded:
    most, size = target.longest_prompt, target.vocabulary.size
    if most is not None and len(token_ids) > most:
        raise too_long(place, f"{len(token_ids):,} tokens", most)
    if not token_ids or not 0 <= min(token_ids) <= max(token_ids) < size:
        raise Refusal(f"{place} must have ids from 0 to {size - 1}, not {brief(token_ids)}", place)
    return Encoded(token_ids, place)


def _settings_of(engine: Engine, body: Body, max_tokens: int | None, is_free: bool) -> Settings:
    context = engine.loop.backend.context
    return Settings(
        max_tokens=(context or _DEFAULT_MAX_TOKENS) if max_tokens is None else max_tokens,
        budget=served.read_settings().budget and not is_free,
        stop=tuple(body.stop),
        sampling=sampling_of(body),
        seed=None if body.seed is None else body.seed % 2**64,
    )


def _notes_on(constraint: Constraint | None) -> list[str]:
    notes = () if constraint is None else constraint.notes
    return list(dict.fromkeys(str(note) for note in notes if note.is_ignored))
