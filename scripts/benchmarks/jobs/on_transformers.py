"""Beside `model.generate()`, free or under XGrammar."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import guided
from benchmarks.common.peers import PeerProcessor, load_xgrammar
from benchmarks.jobs import workloads
from benchmarks.jobs.timing import GUIDED, MAX_TOKENS, Race, prompt_ids, prose
from guided import pretrained
from guided.decoding.prefixes import common_length

WORKS = ("examples", "agent", "batches", "labels", "prose")
_PLAIN, _KEEPING = "XGrammar", "XGrammar, prefix kept"
_RESULT = {"status": "ok"}


class Peer:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._end = model, tokenizer.eos_token_id
        self._start = load_xgrammar(tokenizer, model.config.vocab_size)
        self._cache: Any = transformers.DynamicCache()
        self._cached: list[int] = []

    def race(self, race: Race, ids: list[int], schema: dict[str, Any]) -> None:
        race.tokens[_PLAIN] += len(race.time(_PLAIN, self._write, ids, schema))
        race.tokens[_KEEPING] += len(race.time(_KEEPING, self._write_after_prefix, ids, schema))

    def write_freely(self, rows: Sequence[Sequence[int]], length: int) -> int:
        width = max(map(len, rows))
        ids = torch.tensor([[self._end] * (width - len(row)) + [*row] for row in rows])
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows])
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        written = self._model.generate(ids, attention_mask=mask, do_sample=False, **lengths)
        return int(written[:, width:].numel())

    def _write(self, ids: list[int], schema: dict[str, Any], **options: Any) -> list[int]:
        options["logits_processor"] = [PeerProcessor([self._start(schema)], self._end)]
        options["attention_mask"] = torch.ones(1, len(ids), dtype=torch.long)
        rows = self._model.generate(
            torch.tensor([ids]), do_sample=False, max_new_tokens=MAX_TOKENS, **options
        )
        return list(rows[0, len(ids) :].tolist())

    def _write_after_prefix(self, ids: list[int], schema: dict[str, Any]) -> list[int]:
        if extra := len(self._cached) - common_length(self._cached, ids, len(ids) - 1):
            self._cache.crop(-extra)
        output = self._write(ids, schema, cache=self._cache)
        self._cached = ids + output[:-1]
        return output


def races(options: argparse.Namespace) -> Iterator[Race]:
    torch.set_num_threads(options.threads)
    pretrained.import_transformers(quiet=True)
    engine: Any = guided.load(options.model, dtype=options.dtype)._engine
    model, tokenizer = engine.model, engine.tokenizer
    print(f"{options.model} in {model.dtype}", file=sys.stderr)
    plain = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=model.dtype)
    peer, model = Peer(plain, tokenizer), plain if options.wrap else model
    guided.Model(model, tokenizer).generate("Hello.", bool)
    peer.race(Race(""), tokenizer.encode("Hello."), {"type": "boolean"})
    works = {"examples": _examples, "agent": _agent, "batches": _batches, "prose": _prose}
    for name in options.works:
        if name == "labels":
            yield _labels(options)
        else:  # Each starts with nothing learnt and nothing kept.
            yield works[name](guided.Model(model, tokenizer), peer, options)


def _examples(llm: guided.Model, peer: Peer, options: argparse.Namespace) -> Race:
    race = Race("five examples in the prompt")
    for texts, schema, examples in workloads.titles(options.corpus, options.requests, True):
        for text in texts:
            race.generate(llm, text, schema, examples=examples)
            peer.race(race, prompt_ids(llm, text, schema, examples=examples), schema)
    return race


def _agent(llm: guided.Model, peer: Peer, options: argparse.Namespace) -> Race:
    race = Race("an agent's five turns, ten tools")
    for functions, questions in workloads.errands(options.bfcl, max(options.requests // 4, 1)):
        chat: list[Any] = []
        calls = {"anyOf": [_call_of(each) for each in functions]}
        tools = race.time(
            GUIDED, guided.Tools, functions, "required", parallel=False, format="plain"
        )
        for question in questions:
            chat.append({"role": "user", "content": question})
            reply = race.generate(llm, chat, tools)
            peer.race(race, prompt_ids(llm, chat, tools), calls)
            if isinstance(reply, guided.Reply):
                chat += [reply, reply.calls[0].result(_RESULT)]
    return race


def _call_of(function: dict[str, Any]) -> dict[str, Any]:
    members = {"tool": {"const": function["name"]}, "arguments": function["parameters"]}
    return {"type": "object", "properties": members, "required": list(members)}


def _batches(llm: guided.Model, peer: Peer, options: argparse.Namespace) -> Race:
    race, method = Race("batches of 8"), "free generation"
    for texts, schema, _ in workloads.titles(options.corpus, 8):
        race.generate(llm, texts, schema)
        rows = [prompt_ids(llm, text, schema) for text in texts]
        race.tokens[method] += race.time(method, peer.write_freely, rows, max(race.lengths))
    return race


def _prose(llm: guided.Model, peer: Peer, options: argparse.Namespace) -> Race:
    return prose(llm, lambda ids, length: peer.write_freely([ids], length), options.requests)


def _labels(options: argparse.Namespace) -> Race:
    """Uncorrected, as the release is. In float32: 16 bits round by more than the tolerance."""
    race = Race("77 labels, calibrate=False")
    texts, labels = workloads.messages(options.corpus, options.requests)
    listing = f"Answer with one of these labels: {', '.join(labels)}."
    chats = [[{"role": "user", "content": f"{listing}\n\n{text}"}] for text in texts]
    llm = guided.load(options.model, dtype="float32")
    classify = partial(llm.classify, describe=False, calibrate=False)
    classify("Hello.", ["a", "b"])
    found = [race.time(GUIDED, classify, chat, labels) for chat in chats]
    given = json.dumps([options.model, options.threads, chats, labels])
    program = [sys.executable, str(Path(__file__).with_name("exact_labels.py"))]
    variables = os.environ | {"PYTHONPATH": str(options.released)}
    printed = subprocess.run(program, input=given, env=variables, text=True, stdout=-1, check=True)
    race.seconds["the released guided"], exact = json.loads(printed.stdout)
    errors = (abs(a[label] - b[label]) for a, b in zip(found, exact, strict=True) for label in a)
    race.note = f"at most {max(errors):.5f} apart"
    return race
