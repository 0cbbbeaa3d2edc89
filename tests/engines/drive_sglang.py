import contextlib
from concurrent.futures import ThreadPoolExecutor

from asks import Answer
from sglang_server import serve

FIELDS = {"json": "json_schema", "regex": "regex", "grammar": "ebnf", "tag": "structural_tag"}


class Driver:
    def __init__(self, server):
        self.server = server

    def run(self, asks):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self.ask, asks))

    def ask(self, ask, sampling=(), **fields):
        settings = {"temperature": 0, "max_new_tokens": ask.max_tokens, FIELDS[ask.kind]: ask.text}
        status, answer = self.server.call(
            "/generate", text=ask.prompt, sampling_params=settings | dict(sampling), **fields
        )
        if status != 200:
            return Answer(f"{status}: {answer}", "error")
        return Answer(answer["text"], answer["meta_info"]["finish_reason"]["type"])


@contextlib.contextmanager
def start():
    parsers = (
        "--tool-call-parser",
        "qwen",
        "--reasoning-parser",
        "qwen3",
        "--enable-strict-thinking",
    )
    with serve(*parsers) as server:
        yield Driver(server)
