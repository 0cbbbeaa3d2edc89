"""Time whole jobs on one engine, beside the fastest other way to do them there.

Decoding is greedy. Each time is for a whole call: the prompt, the constraint, the prefill and the
output. A peer gets the same model file, threads and prompt tokens, and the methods take turns.
Only loading, and one tiny call that reads the vocabulary, are left out.

CORPUS has the folders oa-mine and banking77, as docs/benchmarks.md describes. The agent needs
--bfcl, as in `scripts/bench answers`, and the labels need --released.
"""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.report import format_table

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def main(argv: list[str]) -> None:
    parser = make_parser("jobs", __doc__)
    add = parser.add_argument
    add("engine", choices=["llama.cpp", "transformers", "mlx"])
    add("corpus", metavar="CORPUS", type=Path)
    add("--model", default=MODEL, help="for llama.cpp, a GGUF file")
    add("--works", nargs="+", help="default: all that the engine has")
    add("--requests", type=positive, default=8, help="for each kind of product (default: 8)")
    add("--threads", type=positive, default=1, help="not for MLX (default: 1)")
    add("--dtype", help="default: what guided.load picks")
    add("--wrap", action="store_true", help="use guided.Model on the peer's model, and not load")
    add("--bfcl", type=Path)
    add("--released", type=Path, help="a checkout of the release to compare classify with")
    options = parser.parse_args(argv)
    module = importlib.import_module(f"benchmarks.jobs.on_{options.engine.replace('.', '_')}")
    lacking = {"agent": options.bfcl is None, "labels": options.released is None}
    possible = [each for each in module.WORKS if not lacking.get(each)]
    options.works = options.works or possible
    if others := [each for each in options.works if each not in possible]:
        parser.error(f"with these arguments, --works takes {', '.join(possible)}, not {others[0]}")
    rows = [["work", "against", "guided, s", "it, s", "times as fast", "outputs"]]
    try:
        for race in module.races(options):
            rows += race.rows()
            print(*rows[-1], sep=" | ", file=sys.stderr)
    except OSError as error:
        sys.exit(f"cannot open {error.filename}: {error.strerror}")
    print(format_table(rows))
