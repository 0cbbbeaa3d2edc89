"""Fuzz the readers of patterns, grammars, schemas and structural tags, through to a few steps.

Any input must end in success or a GuidedError, under a cap on time and on memory. Each fault is
printed once for the place that raised it, with its seed. `--first SEED --count 1` runs it again,
and prints its source and its traceback. It needs a Unix.
"""

from __future__ import annotations

import argparse
import reprlib
import resource
import signal
import traceback
from collections import Counter
from random import Random
from typing import NoReturn

import guided
from fuzzing import trial
from guided.limits import MEGABYTE


class Hang(BaseException):
    """Not an `Exception`, so that nothing on the way can take it for a refusal."""


def _raise_hang(*_: object) -> NoReturn:
    raise Hang


def _place(error: BaseException) -> str:
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if "guided" in each.filename
    ]
    return " < ".join(f"{each.name}:{each.lineno}" for each in frames[:-5:-1])


def _show(kind: str, seed: int) -> None:
    printer = reprlib.Repr()
    printer.maxstring, printer.maxlevel, printer.maxdict = 2000, 8, 20
    try:
        print(
            printer.repr(trial.source_of(kind, Random(f"{kind} {seed}"))).encode(errors="replace")
        )
    except ValueError:
        print("The source has an integer that is too long to print.")


def fuzz(kind: str, seeds: range, seconds: float) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    places = set()
    for seed in seeds:
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            try:
                outcomes[trial.run(kind, seed)] += 1
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, Hang) as error:
            outcomes["faults"] += 1
            if (place := _place(error)) not in places:
                places.add(place)
                print(
                    f"{kind} {seed}: {type(error).__name__}: {error!s:.80} at {place}", flush=True
                )
            if len(seeds) == 1:
                traceback.print_exc(limit=-25)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/fuzz",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--kinds", nargs="+", choices=trial.KINDS, default=trial.KINDS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000, help="inputs of each kind")
    parser.add_argument("--limit", type=float, default=0.2, help="seconds for a compile or a step")
    parser.add_argument("--seconds", type=float, default=6, help="the cap for one input")
    parser.add_argument("--megabytes", type=int, default=2048, help="the cap for the process")
    options = parser.parse_args()
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (options.megabytes * MEGABYTE, hard))
    signal.signal(signal.SIGPROF, _raise_hang)
    guided.set_limits(guided.Limits(compile_seconds=options.limit, step_seconds=options.limit))
    faults = 0
    for kind in options.kinds:
        if options.count == 1:
            _show(kind, options.first)
        outcomes = fuzz(kind, range(options.first, options.first + options.count), options.seconds)
        faults += outcomes["faults"]
        names = ("walked", "refused", "limited", "faults")
        print(f"{kind}: " + ", ".join(f"{outcomes[name]:,} {name}" for name in names), flush=True)
    raise SystemExit(faults > 0)


if __name__ == "__main__":
    main()
