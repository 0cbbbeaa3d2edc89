"""Score `classify` on a bank's messages, with its correction and without.

The messages are the first of each label in BANKING77's test.csv. No examples are shown, and the
settings are the defaults. A time is for one call with all the messages, on a model that has kept
nothing, so it includes measuring the bias. ECE is the mean gap between the top figure and the share
that is right, in ten bins. AUROC is how well that figure ranks right answers above wrong ones.

transformers' pipeline("decision") takes 26 labels at most. So it gets every third label, and the
messages of those, and `classify` gets the same. CORPUS has the folder banking77.
"""

from __future__ import annotations

import string
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import guided
from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.report import format_table
from benchmarks.jobs.command import MODEL
from benchmarks.jobs.workloads import messages_by_label

Method = Callable[[list[str], list[str]], list[dict[str, float]]]
_WORKS = ("corrected", "uncorrected", "decision")
_BINS = 10


def calibration_error(figures: Sequence[float], are_right: Sequence[bool]) -> float:
    bins = np.minimum(np.multiply(figures, _BINS).astype(int), _BINS - 1)
    gaps = np.bincount(bins, np.subtract(figures, are_right))
    return float(np.abs(gaps).sum() / len(figures))


def auroc(figures: Sequence[float], are_right: Sequence[bool]) -> float:
    scores, mask = np.array(figures), np.array(are_right)
    signs = np.sign(np.subtract.outer(scores[mask], scores[~mask]))
    return float(signs.mean() + 1) / 2 if signs.size else float("nan")


def measure(name: str, method: Method, messages: dict[str, list[str]], count: int) -> list[str]:
    pairs = [(text, label) for label, texts in messages.items() for text in texts[:count]]
    started, processor = time.perf_counter(), time.process_time()
    results = method([text for text, _ in pairs], list(messages))
    seconds = time.perf_counter() - started, time.process_time() - processor
    figures = [max(each.values()) for each in results]
    are_right = [max(r, key=r.__getitem__) == p[1] for r, p in zip(results, pairs, strict=True)]
    row = [name, str(len(messages)), str(len(pairs)), f"{np.mean(are_right):.1%}"]
    row += [f"{each(figures, are_right):.2f}" for each in (calibration_error, auroc)]
    row += [f"{each / len(pairs):.2f}" for each in seconds]
    print(*row, sep=" | ", file=sys.stderr)
    return row


def decide(pipeline: Any, texts: list[str], labels: list[str]) -> list[dict[str, float]]:
    question = {
        "type": "choice",
        "instructions": "What is this message about?",
        "criteria": dict.fromkeys(labels),
    }
    answers = (pipeline({"state": text, "questions": {"label": question}}) for text in texts)
    return [each["label"]["probabilities"] for each in answers]


def main(argv: list[str]) -> None:
    parser = make_parser("labels", __doc__)
    parser.add_argument("corpus", metavar="CORPUS", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--texts", type=positive, default=4, help="of each label (default: 4)")
    parser.add_argument("--works", nargs="+", choices=_WORKS, default=_WORKS)
    options = parser.parse_args(argv)
    try:
        messages = messages_by_label(options.corpus)
    except OSError as error:
        sys.exit(f"cannot open {error.filename}: {error.strerror}")
    engine: Any = guided.load(options.model, engine="transformers")._engine

    def classify(texts: list[str], labels: list[str], **more: Any) -> list[dict[str, float]]:
        return list(guided.Model(engine.model, engine.tokenizer).classify(texts, labels, **more))

    runs: list[tuple[str, Method, dict[str, list[str]]]] = []
    if "corrected" in options.works:
        runs.append(("classify", classify, messages))
    if "uncorrected" in options.works:
        runs.append(("calibrate=False", partial(classify, calibrate=False), messages))
    if "decision" in options.works:
        import transformers

        fewer = dict(list(messages.items())[::3][: len(string.ascii_uppercase)])
        make: Any = transformers.pipeline
        pipeline = make("decision", model=engine.model, tokenizer=engine.tokenizer)
        runs += [
            ("classify", classify, fewer),
            ('pipeline("decision")', partial(decide, pipeline), fewer),
        ]
    heads = ["", "labels", "messages", "right", "ECE", "AUROC", "s each", "processor s each"]
    print(format_table([heads, *(measure(*run, options.texts) for run in runs)]))
