"""What kind of server it is, and the fields that this kind takes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from guided.chat import chats
from guided.chat.prompts import Encoded
from guided.chat.tools import Tools
from guided.composition.text import find_names
from guided.decoding.sampling import Sampling
from guided.errors import GuidedError, ServerError, brief
from guided.jobs.settings import Settings
from guided.remote.connection import OPENAI, Connection, wait
from guided.remote.times import with_local_times

Body = dict[str, Any]

KINDS = ("guided", "vllm", "sglang", "llama-server", "openai")
_BY_OWNER = {"guided": "guided", "vllm": "vllm", "sglang": "sglang", "llamacpp": "llama-server"}
_MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id")  # OpenAI's own
_ASKED = [{"role": "user", "content": "Hi"}]
ANSWER = "7"
ANSWERED = Encoded(None, "", [*_ASKED, {"role": "assistant", "content": ANSWER}, *_ASKED])
_TOOL = {
    "type": "function",
    "function": {
        "name": "f",
        "description": "A tool.",
        "parameters": {"type": "object", "properties": {}},
    },
}
# llama-server would apply the temperature last, and the samplers of its own flags too.
_LLAMA_SAMPLING = {
    "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],
    "repeat_last_n": -1,
    "mirostat": 0,
}


class Server:
    """Of the kind "openai", nothing is known but that it takes OpenAI's own fields."""

    def __init__(self, connection: Connection, model: str | None, kind: str | None) -> None:
        self.connection = connection
        cards = self._cards(is_needed=model is None)
        names = [each["id"] for each in cards]
        if model is None and len(names) != 1:
            raise GuidedError(f"the server has the models {brief(names)}: name one with model=")
        self.model = model or names[0]
        card = next((each for each in cards if each["id"] == self.model), None)
        owner = (card or next(iter(cards), {})).get("owned_by")
        self.kind = kind or _BY_OWNER.get(str(owner), "openai")
        self.is_known = self.kind != "openai"
        # These would answer with the model that they have. Others have aliases that are not listed.
        if card is None and cards and self.is_known:
            raise GuidedError(f"the server has no model {model!r}, but {brief(names)}")
        card = card or {}
        meta = card["meta"] if isinstance(card.get("meta"), dict) else {}
        context = card.get("max_model_len") or meta.get("n_ctx")
        self.context: int | None = context if type(context) is int and context > 1 else None
        self.identity = [self.model, card.get("root") or self.model]

    def _cards(self, is_needed: bool) -> list[Body]:
        try:
            reply = wait(self.connection.call("models", retries=1))
        except ServerError as error:
            if is_needed or error.status not in (404, 405):
                raise
            return []
        with contextlib.suppress(KeyError, TypeError, AttributeError):
            return [each for each in reply["data"] if isinstance(each.get("id"), str)]
        raise self.connection.error("gives no list of models: its URL most often ends in /v1")

    def check(self, settings: Settings) -> None:
        """A server answers all the same if it does not know a field."""
        if settings.budget:
            raise GuidedError("a request cannot ask a server for a budget: leave it out")
        unknown = [
            name
            for name in ("top_k", "min_p", "repetition_penalty")
            if getattr(settings.sampling, name) != getattr(Sampling(), name)
        ]
        if unknown and not self.is_known:
            raise self.refusal(unknown[0])

    def refusal(self, subject: str) -> GuidedError:
        return GuidedError(
            f"OpenAI's API has no field for {subject}, and the server is of no kind that guided "
            "knows: if it is vLLM, SGLang or llama-server behind a proxy, say so with server="
        )

    def request(self, prompt: Encoded, max_tokens: int) -> tuple[str, Body]:
        """The path, and the fields for the prompt."""
        # OpenAI has given up the name that all the others take.
        is_new = self.connection.url.startswith(f"{OPENAI}/") and prompt.token_ids is None
        limit = {"max_completion_tokens" if is_new else "max_tokens": int(max_tokens)}
        if prompt.token_ids is not None:
            return "completions", self.fields(prompt) | limit
        told = {"describe": False} if self.kind == "guided" else {}  # The prompt has the words.
        return "chat/completions", self.fields(prompt) | limit | told

    def fields(self, prompt: Encoded) -> Body:
        if prompt.token_ids is not None:
            return {"model": self.model, "prompt": bytes(prompt.token_ids).decode()}
        options, messages = dict(prompt.options), [dict(each) for each in prompt.chat]
        body: Body = {"model": self.model, "messages": messages}
        is_asking, is_begun = (options.pop(name, None) for name in chats.ENDINGS)
        if is_asking is False and not is_begun:
            raise GuidedError(
                "a server always begins the model's turn: leave out add_generation_prompt"
            )
        if isinstance(tools := options.get("tools"), Tools):
            body |= self._tool_fields(options.pop("tools"))
        elif tools:
            body["tools"] = options.pop("tools")
        if not self.is_known:
            if is_begun or options:
                raise self.refusal("a prefilled turn" if is_begun else "chat_template_kwargs")
            body["messages"] = [{k: m[k] for k in _MESSAGE_KEYS if k in m} for m in messages]
        elif is_begun:  # SGLang writes the opening of the turn first, and then its start.
            body |= {"continue_final_message": True, "add_generation_prompt": self.kind == "sglang"}
        return body | ({"chat_template_kwargs": options} if options else {})

    def _tool_fields(self, tools: Tools) -> Body:
        definitions = [each.definition for each in tools.tools]
        for each, tool in zip(definitions, tools.tools, strict=True):
            each["function"]["parameters"] = with_local_times(tool.parameters, tool.schema)
        for each in definitions if self.is_known else ():  # Otherwise "auto" gets no mask.
            each["function"]["strict"] = True
        fields: Body = {"tools": definitions, "tool_choice": tools.choice}
        is_named = tools.choice not in ("auto", "required", "none")
        if is_named:  # llama-server takes no name.
            own = [each for each in definitions if each["function"]["name"] == tools.choice]
            named = {"type": "function", "function": {"name": tools.choice}}
            is_llama = self.kind == "llama-server"
            fields = (
                {"tools": own, "tool_choice": "required"}
                if is_llama
                else fields | {"tool_choice": named}
            )
        return fields | {"parallel_tool_calls": tools.parallel and not is_named}

    def sampling(self, sampling: Sampling, seed: int | None) -> Body:
        """Each is stated, since a server has defaults of its own, or takes the model's."""
        body: Body = {"temperature": float(sampling.temperature)}  # It may be NumPy's.
        body["top_p"] = max(float(sampling.top_p), 1e-9)
        if sampling.temperature and seed is not None:
            body["seed"] = seed
        if bias := sampling.logit_bias:
            body["logit_bias"] = {
                str(token): max(float(each), -100) for token, each in bias.items()
            }
        if not self.is_known:
            return body
        body |= {"min_p": float(sampling.min_p), "frequency_penalty": 0, "presence_penalty": 0}
        body["top_k"] = int(sampling.top_k) or -(self.kind == "sglang")
        if self.kind == "llama-server":
            return body | _LLAMA_SAMPLING | {"repeat_penalty": float(sampling.repetition_penalty)}
        return body | {"repetition_penalty": float(sampling.repetition_penalty)}

    def grammar(self, gbnf: str) -> Body:
        name = {"sglang": "ebnf", "llama-server": "grammar"}.get(self.kind)
        return {name: gbnf} if name else {"structured_outputs": {"grammar": gbnf}}

    async def token_ids(self, prompt: Encoded, is_whole: bool = True) -> list[int]:
        """If it `is_whole`, a text gets what the tokenizer puts before one."""
        connection, body = self.connection, self.fields(prompt)
        if self.kind == "llama-server":
            if "messages" in body:
                body = await connection.call(f"{connection.root}/apply-template", body)
            body = {"model": self.model, "content": body["prompt"], "add_special": is_whole}
        elif "prompt" in body:
            body["add_special_tokens"] = is_whole
        elif self.kind == "sglang":  # With it, the turn would be closed.
            body.pop("add_generation_prompt", None)
        return list((await connection.call(f"{connection.root}/tokenize", body))["tokens"])

    @cached_property
    def markers(self) -> set[str]:
        """Those of its template that it would take a user's text for. guided's takes none."""
        if self.kind in ("openai", "guided"):
            return set()
        call, root = self.connection.call, self.connection.root
        try:
            body = {"model": self.model, "tokens": wait(self.token_ids(ANSWERED))}
            reply = wait(call(f"{root}/detokenize", body | {"skip_special_tokens": False}))
        except ServerError as error:
            if error.status in (404, 405):  # A proxy passes on only OpenAI's paths.
                return set()
            raise
        return {
            each[0]
            for each in find_names(reply.get("prompt") or reply.get("text") or reply["content"])
        }

    @cached_property
    def has_system_role(self) -> bool:
        chat = [{"role": "system", "content": "Hi"}, *_ASKED]
        return not self.is_known or bool(self._probe({"messages": chat}))

    @cached_property
    def takes_options(self) -> bool:
        """vLLM takes none for a Mistral model."""
        options = {"chat_template_kwargs": {"enable_thinking": False}}
        return self.is_known and bool(self._probe(options))

    @cached_property
    def serves_tools(self) -> bool:
        """Whether it shows tools to the model, and finds the calls in what that writes."""
        if self.kind in ("openai", "guided"):
            return True
        if self.kind == "sglang":  # Without a parser, it would give the calls as text.
            with contextlib.suppress(ServerError):
                info = wait(self.connection.call(f"{self.connection.root}/server_info"))
                if isinstance(info, dict) and not info.get("tool_call_parser"):
                    return False
        return self._probe({"tools": [_TOOL]}) > self._probe({})

    def _probe(self, fields: Mapping[str, Any]) -> int:
        """The tokens of a small chat with these fields, or 0 if the server refuses it."""
        body = {"model": self.model, "messages": _ASKED, "max_tokens": 1, **fields}
        try:
            reply = wait(self.connection.call("chat/completions", body))
        except ServerError as error:
            if error.is_down:
                raise
            return 0
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            return int(reply["usage"]["prompt_tokens"])
        return 1
