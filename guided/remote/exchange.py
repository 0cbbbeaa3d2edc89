"""Gets one request's output from a server, and holds it to the constraint."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from guided.chat import chats
from guided.chat.answers import Answering
from guided.chat.memo import Once
from guided.chat.prompts import Encoded
from guided.chat.readers import without_start_of
from guided.chat.reasoning import THINK, OnlyReasoning
from guided.chat.requests import Request
from guided.chat.tools import Tools
from guided.composition import FreeText
from guided.decoding.outputs import Output, TokenLimit
from guided.errors import GuidedError, InvalidOutputError, ServerError, brief
from guided.fsm.language.threads import feed
from guided.jobs.engine import Call
from guided.jobs.outcomes import before_stop
from guided.remote.forms import Form, form_of
from guided.remote.prompts import END
from guided.remote.replies import Said, on_one_line, reading
from guided.remote.server import Body, Server

_OPENING = re.compile(r'\{"(\w+)":')  # of a value that is asked for as a member


class Exchange:
    """It is made in the caller's thread, where a constraint that cannot be sent is refused."""

    def __init__(
        self, server: Server, once: Once, request: Request, call: Call, output: Output
    ) -> None:
        self.request, self.output = request, output
        self._server, self._call = server, call
        self.prompt, constraint = request.prompt, request.reader.constraint
        self._is_reasoning = isinstance(request.reader, OnlyReasoning)
        self._cap: int | None = None
        self._closing, key = "", "answer"
        if type(constraint) is FreeText:
            self._cap = constraint.max_tokens
            constraint = FreeText(constraint.excluding) if constraint.excluding else None
        if call.has_logprobs and not server.is_known:  # `extract`, with its turn not begun
            constraint = request.reader.described
            if opening := _OPENING.fullmatch(self._prefill(self.prompt)):
                options = {k: v for k, v in self.prompt.options.items() if k not in chats.ENDINGS}
                self.prompt = self.prompt._replace(chat=self.prompt.chat[:-1], options=options)
                self._closing, key = "}", opening[1]
        tools = self.prompt.options.get("tools")
        self._tools = tools if isinstance(tools, Tools) else None
        self.form = Form({}, constraint)
        if constraint is not None and self._tools is None:
            self.form = once(form_of, constraint, server, key)
        self._answering = self._tools.answering("plain") if self._tools else None
        if self._tools and self._answering:
            answer = self._tools.answer_reader
            # As the prompt asks for it: without its frame, a number would get more digits.
            self._is_framed = server.kind not in ("guided", "openai") and self._answering.is_wrapped
            answer = self._answering.readers(None)[0] if self._is_framed else answer
            self._answer = once(form_of, answer.constraint, server, key)
        server.fields(self.prompt)  # It refuses what it has no field for.
        entropy = call.entropy(request)
        seed = int(np.random.default_rng(entropy).integers(2**31)) if entropy else None
        self._sampling = server.sampling(call.settings.sampling, seed)
        start = self.form.checked and self.form.checked.start()
        self._state = (start.expand(), start.can_end) if start else None
        self._shown = b""

    async def run(self, notify: Callable[[], None]) -> None:
        """`notify` is called when the text has grown."""

        def show(said: Said) -> None:
            stop, whole = self._call.settings.stop, self._text(said, False)
            sure = without_start_of([*stop, *THINK[:2]], before_stop(whole, stop))
            text = sure.rstrip("\ufffd").encode(errors="replace")  # It may be a cut character.
            # After a lost connection, it has yet to catch up.
            if not self._shown.startswith(text):
                self._extend(text)
                notify()

        with reading(self._server):
            if self._cap == 0:
                return self.output.token_ids.append(END)
            if self._answering is not None:
                return self.finish(*await self._calls_or_answer(self._answering))
            is_shown = self._call.is_shown
            said = await self.ask(self.prompt, self.form.fields, show if is_shown else None)
            self.finish(said, self._text(said, True))

    async def _calls_or_answer(self, answering: Answering) -> tuple[Said, str]:
        """Only guided's server takes a schema beside tools. Others are asked for it afterwards."""
        prompt, form, takes_both = self.prompt, self._answer, self._server.kind == "guided"
        said = await self.ask(prompt, form.fields if takes_both else {})
        if said.calls:
            return said, said.as_turn(True, has_words=False)
        if not takes_both:
            options = {name: each for name, each in prompt.options.items() if name != "tools"}
            said = await self.ask(prompt._replace(options=options), form.fields)
        text = form.text_in(said.content, True)
        text = on_one_line(text) if form.is_json else text
        return said, text if self._is_framed else answering.write(text)

    async def ask(
        self, prompt: Encoded, fields: Body, show: Callable[[Said], None] | None = None
    ) -> Said:
        server, output, stop = self._server, self.output, self._call.settings.stop
        fields = {**self._sampling, **({"stop": list(stop)} if stop else {}), **fields}
        most = min(output.limit.tokens, self._cap or output.limit.tokens)
        try:
            return await self._send(prompt, most, fields, show)
        except ServerError as error:
            if not (error.status == 400 and server.is_known and server.context):
                raise
            refusal = error
        # vLLM and SGLang refuse a limit that is more than the context has left.
        try:
            length = len(await server.token_ids(prompt))
        except ServerError:
            raise refusal from None
        if not 0 < (room := server.context - length - (server.kind == "sglang")) < most:
            refusal.is_too_long = room <= 0
            raise refusal
        output.limit = self._full(room)
        return await self._send(prompt, room, fields, show)

    def _full(self, room: int) -> TokenLimit:
        return TokenLimit(room, "the server's context is full, so shorten the prompt", True)

    async def _send(
        self, prompt: Encoded, most: int, fields: Body, show: Callable[[Said], None] | None
    ) -> Said:
        (path, body), said = self._server.request(prompt, most), Said()
        body |= fields

        async def read(events: Any) -> bool:
            nonlocal said
            said = Said()
            async for event in events:
                said.add(event)
                assert show is not None
                show(said)
            return said.finish is not None

        if show is not None:
            await self._server.connection.stream(path, body | {"stream": True}, read)
            return said
        said.add(reply := await self._server.connection.call(path, body))
        if not any(each.get("message") or "text" in each for each in reply["choices"]):
            raise self._server.connection.error("gave a reply with no message")
        if self._server.kind == "llama-server":  # It repeats the start of the turn.
            said.content = said.content.removeprefix(self._prefill(prompt))
        return said

    @staticmethod
    def _prefill(prompt: Encoded) -> str:
        return (prompt.chat and chats.prefill_of(prompt.chat, prompt.options)) or ""

    def _text(self, said: Said, is_whole: bool) -> str:
        if self._tools is not None:
            return said.as_turn(is_whole, self._tools.choice in ("auto", "none"))
        if self._is_reasoning:
            text = "\n\n".join(filter(None, [said.reasoning.rstrip(), said.content]))
            return text.replace(THINK.opening, "").replace(THINK.closing, "")
        if is_whole and said.finish == "length":
            return self.form.start_in(said.content)
        return self.form.text_in(said.content, is_whole)

    def _extend(self, text: bytes) -> None:
        """Nothing is shown that has not been checked."""
        if not text.startswith(self._shown):
            raise self._server.connection.error("broke off a stream, and then wrote another text")
        if (new := text[len(self._shown) :]) and self._state is not None:
            self._state = feed(self._state[0], new)
            if not any(self._state):
                raise self._invalid(text)
        self._shown = text
        self.output.token_ids += new

    def finish(self, said: Said, text: str) -> None:
        output, stop = self.output, self._call.settings.stop
        if said.finish not in ("stop", "length", "tool_calls", "eos", "eos_token"):
            raise self._server.connection.error(f"ended the output for the reason {said.finish!r}")
        if said.finish == "tool_calls" and not said.calls:
            raise self._server.connection.error("ended the output for a call, but gave none")
        # Calls are in guided's spelling, in which a stop string means nothing.
        whole, text = text, text if said.calls else before_stop(text, stop)
        is_cut = said.finish == "length" and text == whole
        data = text.encode(errors="replace")
        try:
            # A limit may fall within a character, or within what guided writes a call from.
            self._extend(data.removesuffix("\ufffd".encode()) if is_cut else data)
        except InvalidOutputError:
            if not (is_cut and (self._tools or self.form.is_wrapped)):
                raise
        is_valid = self._state is None or self._state[1]
        is_capped = self._cap is not None and self._cap <= output.limit.tokens
        if is_cut and not (is_capped and is_valid):
            output.is_at_limit = True
            if said.tokens and said.tokens < output.limit.tokens:
                output.limit = self._full(said.tokens)
        elif is_valid:
            output.token_ids += [*self._closing.encode(), END]
        elif stop:
            output.is_stopped = True
        else:
            raise self._invalid(self._shown)

    def _invalid(self, data: bytes) -> GuidedError:
        if not self._call.is_shown:  # A retry shows it to the model.
            self.output.token_ids[:] = data
        text = data.decode(errors="replace")
        error = InvalidOutputError(
            f"the output breaks the constraint, which the server did not enforce: {brief(text)}"
        )
        error.text, error.reason = text, "it is not in the form that was asked for"
        return error
