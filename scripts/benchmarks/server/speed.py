"""Time extraction through the built-in server and through llama-server, on one GGUF file.

Each product title becomes an object of eight required strings, greedily, through the OpenAI SDK.
guided has its default settings, and so describes the schema to the model. llama-server is sent the
same description in the user's message. The servers take turns on each kind of product, and each
time is for all of its requests. Each number of clients gets new servers, which have seen only one
tiny request. llama-server has a slot for each client.

CORPUS has the folder oa-mine, as docs/benchmarks.md describes.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import openai

import guided
from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.report import format_table
from benchmarks.jobs import workloads
from benchmarks.jobs.timing import MAX_TOKENS
from benchmarks.server.processes import NAME, built_in, serving
from guided.chat.descriptions import describe

_OWN, _PEER = "guided", "llama-server"


def extract(client: openai.OpenAI, schema: dict[str, Any], text: str) -> int:
    """Gives the number of tokens."""
    reply = client.chat.completions.create(
        model=NAME,
        messages=[{"role": "user", "content": text}],
        response_format={"type": "json_schema", "json_schema": {"name": "it", "schema": schema}},
        temperature=0,
        max_tokens=MAX_TOKENS,
    )
    (choice,) = reply.choices
    if choice.finish_reason == "stop":
        assert list(json.loads(choice.message.content or "")) == schema["required"]
    assert reply.usage is not None
    return reply.usage.completion_tokens


def race(commands: dict[str, list[str]], kinds: list[workloads.Titles], count: int) -> list[str]:
    seconds, tokens = dict.fromkeys(commands, 0.0), Counter[str]()
    with serving(commands[_OWN]) as own, serving(commands[_PEER]) as peer:
        urls = {_OWN: own.url, _PEER: peer.url}
        clients = {name: openai.OpenAI(base_url=url, api_key="none") for name, url in urls.items()}
        for client in clients.values():
            flag = {"properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
            extract(client, {"type": "object", **flag, "additionalProperties": False}, "Hello.")
        for texts, schema, _ in kinds:
            words = describe(guided.JsonSchema(schema))
            for name, client in clients.items():
                prompts = texts if name == _OWN else [f"{words}\n\n{text}" for text in texts]
                started = time.perf_counter()
                with ThreadPoolExecutor(count) as threads:
                    tokens[name] += sum(threads.map(partial(extract, client, schema), prompts))
                seconds[name] += time.perf_counter() - started
    times = [f"{each:.1f}" for each in seconds.values()]
    written = f"{tokens[_OWN]:,} and {tokens[_PEER]:,} tokens"
    return [str(count), *times, f"{seconds[_PEER] / seconds[_OWN]:.2f}", written]


def main(argv: list[str]) -> None:
    parser = make_parser("server", __doc__)
    add = parser.add_argument
    add("model", metavar="GGUF")
    add("corpus", metavar="CORPUS", type=Path)
    add("--llama-server", default=_PEER, metavar="PATH", help="default: the one on PATH")
    add("--clients", type=positive, nargs="+", default=[1, 8], help="default: 1 8")
    add("--requests", type=positive, default=16, help="for each kind of product (default: 16)")
    add("--threads", type=positive, default=1, help="default: 1")
    options = parser.parse_args(argv)
    kinds, threads = workloads.titles(options.corpus, options.requests), str(options.threads)
    rows = [["clients", f"{_OWN}, s", f"{_PEER}, s", "times as fast", "outputs"]]
    for count in options.clients:
        peer = [options.llama_server, "--model", options.model, "--threads", threads]
        peer += ["--parallel", str(count), "--ctx-size", "8192"]
        own = built_in(options.model, "--threads", threads)
        rows.append(race({_OWN: own, _PEER: peer}, kinds, count))
    print(format_table(rows))
