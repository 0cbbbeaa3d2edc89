"""Score extraction with no examples and with five, by F1 over fields.

Each kind of text has a schema of optional strings, with the keys that its examples have. A value is
right if it equals the label, but for case. An empty value, or an output that fails, counts as none.
The texts are the last of each kind. CORPUS has the folders snips and oa-mine.
"""

from __future__ import annotations

from pathlib import Path

import guided
from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.report import format_table
from benchmarks.jobs.command import MODEL
from benchmarks.jobs.workloads import read_by_kind


def f1_of(llm: guided.Model, folder: Path, count: int, shown: int) -> float:
    right = total = 0
    known = read_by_kind(folder / "examples.jsonl")
    for kind, rows in read_by_kind(folder / "test.jsonl").items():
        members = {key: {"type": "string"} for each in known[kind] for key in each["fields"]}
        results = llm.generate(
            [each["text"] for each in rows[-count:]],
            {"type": "object", "properties": members},
            examples=[(each["text"], each["fields"]) for each in known[kind][:shown]],
            max_tokens=200,
            return_exceptions=True,
        )
        for row, result in zip(rows[-count:], results, strict=True):
            written = {k: v for k, v in result.items() if v} if isinstance(result, dict) else {}
            right += sum(v.lower() == row["fields"].get(k, "").lower() for k, v in written.items())
            total += len(written) + len(row["fields"])
    return 200 * right / total


def main(argv: list[str]) -> None:
    parser = make_parser("examples", __doc__)
    parser.add_argument("corpus", metavar="CORPUS", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--texts", type=positive, default=6, help="of each kind (default: 6)")
    options = parser.parse_args(argv)
    llm, rows = guided.load(options.model), [["F1", "no examples", "five"]]
    for name in "snips", "oa-mine":
        scores = (f1_of(llm, options.corpus / name, options.texts, shown) for shown in (0, 5))
        rows.append([name, *(f"{each:.0f}" for each in scores)])
    print(format_table(rows))
