"""The built-in server on loopback, in this process, and a model that says what it is told to."""

import contextlib
import functools
import threading
import time

import numpy as np
import openai
import uvicorn

from guided.jobs.engines import engine_of
from guided.server.app import Options, make_app
from guided.server.host import bind
from scripted_turns import _MARKER, END
from toy_backend import Toy, small_tokenizer

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|stop|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class Served:
    def __init__(self, port, backend):
        self.port, self.backend = port, backend
        self.url = f"http://127.0.0.1:{port}/v1"
        self.client = openai.OpenAI(base_url=self.url, api_key="key", max_retries=0, timeout=60)

    def chat(self, messages="Hello.", **fields):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        is_stream = fields.pop("stream", False)
        create = self.client.chat.completions.create
        return create(model="m", messages=messages, stream=is_stream, extra_body=fields)

    def complete(self, prompt, **fields):
        kinds = {"cast_to": object, "body": {"prompt": prompt, **fields}}
        return self.client.post("/completions", **kinds)

    def both(self, messages="Hello.", **fields):
        """The one choice as plain data, once a stream is seen to add up to the same."""
        (whole,) = self.chat(messages, **fields).choices
        chunks = [each.choices[0] for each in self.chat(messages, stream=True, **fields)]
        deltas = [each.delta.to_dict() for each in chunks]
        assert [each.get("role") for each in deltas] == ["assistant"] + [None] * (len(deltas) - 1)
        assert [each.finish_reason for each in chunks[:-1]] == [None] * (len(chunks) - 1)
        assert (chunks[-1].finish_reason, chunks[-1].stop_reason) == (
            whole.finish_reason,
            whole.stop_reason,
        )
        found = _summary([whole.message.to_dict()], [whole])
        assert _summary(deltas, chunks) == found
        return found | {"reason": whole.finish_reason, "stop_reason": whole.stop_reason}

    def queue(self):
        return self.client.get(f"http://127.0.0.1:{self.port}/health", cast_to=object)["queue"]


def _summary(messages, choices):
    calls = [call["function"] for each in messages for call in each.get("tool_calls", [])]
    return {
        "content": "".join(each.get("content") or "" for each in messages),
        "reasoning": "".join(each.get("reasoning", "") for each in messages),
        "calls": [(each["name"], each["arguments"]) for each in calls],
        "tokens": [t.token for each in choices if each.logprobs for t in each.logprobs.content],
    }


@contextlib.contextmanager
def serve(backend, tokenizer=None, **changes):
    engine = engine_of(
        backend, tokenizer or getattr(backend, "tokenizer", None) or small_tokenizer()
    )
    defaults = {"api_keys": [], "describe": True, "max_body_bytes": 1 << 20, "max_queue": 32}
    app = make_app(engine, Options(["m"], **defaults | changes))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with bind("127.0.0.1", 0) as listener:
        listener.listen()
        served = Served(listener.getsockname()[1], backend)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            with served.client:
                yield served
        finally:
            server.should_exit = True
            thread.join()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@functools.cache
def _bytewise(template):
    import tokenizers
    import transformers

    bytewise = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = {each: number for number, each in enumerate(sorted(bytewise.alphabet()))}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(alphabet, []))
    core.pre_tokenizer, core.decoder = bytewise, tokenizers.decoders.ByteLevel()
    core.add_special_tokens(sorted({*_MARKER.findall(template), "<think>", "</think>"}))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token=END, chat_template=template
    )


class Parrot(Toy):
    """After `opening` it writes one of its `turns`, a byte at a time. Off them, it tries to end."""

    def __init__(self, template=CHATML, opening="<|im_start|>assistant\n", **options):
        super().__init__(**options)
        self.tokenizer, self._opening = _bytewise(template), opening
        self.width, self.turns = len(self.tokenizer), []
        self._endings = [*self.tokenizer.encode('0]}"'), self.tokenizer.eos_token_id]

    def says(self, *turns):
        self.turns = [[*self.tokenizer.encode(each), self.tokenizer.eos_token_id] for each in turns]
        self.prompt = None

    def score(self, feeds):
        self.before(feeds)
        self.calls.append(feeds)
        rows = []
        for sequence, tokens, scored in feeds:
            before = self.sequences.get(sequence, [])
            self.sequences[sequence] = whole = before + tokens
            rows += [self._logits(whole[: len(before) + place + 1]) for place in scored]
        return np.array(rows, np.float32).reshape(-1, self.width)

    def _logits(self, tokens):
        opening = self.tokenizer.encode(self._opening)
        starts = (n for n in range(len(tokens) + 1) if tokens[n - len(opening) : n] == opening)
        written = tokens[next(starts, 0) :]
        self.prompt = self.prompt or self.tokenizer.decode(tokens)
        row = np.zeros(self.width, np.float32)
        row[self._endings] = range(1, 1 + len(self._endings))
        for turn in self.turns:
            if turn[: len(written)] == written and len(turn) > len(written):
                row[turn[len(written)]] = 20
                break
        return row
