"""Send mixed requests to the built-in server from many clients, and check every answer.

There are schemas, patterns, choices, tools and free text, whole and streamed, with costly
constraints, bad requests and hang-ups among them. jsonschema and re judge each output that is
called complete. Meanwhile /health is asked twenty times a second, and the server's memory is read.
Any other flag goes to the server.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import multiprocessing
import random
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.report import format_table
from benchmarks.server.mix import Case, Json, random_case
from benchmarks.server.processes import built_in, serving

FAULT = "FAULT"


def send(port: int, case: Case) -> str:
    """Gives what came of it."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=case.hangs_up_after)
    with contextlib.closing(connection):
        try:
            connection.request("POST", f"/v1/{case.path}", case.data)
            response, started = connection.getresponse(), time.monotonic()
            lines = []
            for line in response:
                lines.append(line)
                if time.monotonic() - started > (case.hangs_up_after or np.inf):
                    raise TimeoutError
        except TimeoutError:
            return "hung up"
    texts = [line.removeprefix(b"data: ").strip() for line in lines]
    bodies = [json.loads(text) for text in texts if text not in (b"", b"[DONE]")]
    if error := bodies[-1].get("error"):
        is_due = case.is_valid is None or "(Limits." in error["message"]
        is_due = is_due and error["type"] == "invalid_request_error"
        return "refused" if is_due else f"{FAULT}: {response.status} {error['message']}"
    if case.is_valid is None:
        return f"{FAULT}: served {case.data[:200]!r}"
    choices = _choices_in(bodies)
    for reason, text, calls in choices:
        if reason is None or (reason != "length" and not case.is_valid(text, calls)):
            return f"{FAULT}: {reason} for {text!r} {calls} in {case.data[:400]!r}"
    return "cut off" if any(reason == "length" for reason, *_ in choices) else "valid"


def _choices_in(bodies: list[Json]) -> list[list[Any]]:
    """Each has its finish reason, its text and its calls."""
    choices: dict[int, list[Any]] = defaultdict(lambda: [None, "", []])
    for given in (choice for body in bodies for choice in body["choices"]):
        own, message = choices[given["index"]], given.get("delta") or given.get("message") or {}
        own[0] = given["finish_reason"]
        own[1] += given.get("text") or message.get("content") or ""
        own[2] += message.get("tool_calls", [])
    return list(choices.values())


def health(port: int) -> Json:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return dict(json.load(connection.getresponse()))


def _watch(port: int, is_over: Connection) -> list[float]:
    """The milliseconds that each answer of /health took."""
    waits = []
    while not is_over.poll(0.05):
        asked = time.perf_counter()
        health(port)
        waits.append(1000 * (time.perf_counter() - asked))
    return waits


def _megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def main(argv: list[str]) -> int:
    parser = make_parser("soak", __doc__)
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("--requests", type=positive, default=2000, help="default: 2000")
    add("--clients", type=positive, default=16, help="default: 16")
    add("--seed", type=int, default=0)
    options, flags = parser.parse_known_args(argv)
    draw = random.Random(options.seed)
    cases = [random_case(draw) for _ in range(options.requests)]
    counts, memory = Counter[tuple[str, str]](), list[str]()
    is_over, end = multiprocessing.Pipe(duplex=False)
    with serving(built_in(options.model, *flags)) as server:
        # In a thread it would wait for the interpreter's lock while the clients judge outputs.
        with ProcessPoolExecutor(1) as watcher, ThreadPoolExecutor(options.clients) as clients:
            started, watching = time.perf_counter(), watcher.submit(_watch, server.port, is_over)
            try:
                outcomes = clients.map(lambda case: send(server.port, case), cases)
                for number, (case, outcome) in enumerate(zip(cases, outcomes, strict=True), 1):
                    counts[case.kind, outcome.partition(":")[0]] += 1
                    if outcome.startswith(FAULT):
                        print(outcome, file=sys.stderr)
                    if not number % max(len(cases) // 10, 1):
                        memory.append(f"{_megabytes(server.pid):,.0f}")
            finally:
                end.send(None)
            waits = watching.result()
        seconds = time.perf_counter() - started
        time.sleep(1)
        left = health(server.port)["queue"]
    names = ["valid", "cut off", "refused", "hung up", FAULT]
    kinds = sorted({kind for kind, _ in counts})
    print(format_table([["", *names], *([k, *(str(counts[k, n]) for n in names)] for k in kinds)]))
    median, tail, worst = np.percentile(waits, [50, 99, 100])
    print(f"\n{len(cases):,} requests in {seconds:.0f} s, and {left} left in the queue")
    print(f"/health, ms: median {median:.1f}, p99 {tail:.1f}, worst {worst:.1f} of {len(waits):,}")
    print(f"resident MB after each tenth: {', '.join(memory)}")
    return int(left > 0 or any(name == FAULT for _, name in counts))
