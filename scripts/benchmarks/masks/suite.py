"""The official JSON Schema Test Suite: its required groups, and each engine's score on them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from benchmarks.common.corpus import Case, make_case
from benchmarks.common.report import format_table
from benchmarks.common.results import EngineResult, Outcome

_DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
# The suite's remote documents all have this authority in their URIs. Nothing is fetched.
_REMOTE = "localhost:1234"
# These require that `format`, or a whole vocabulary, is not enforced.
_UNSCORED_FILES = ("format.json", "vocabulary.json")


class Group(NamedTuple):
    draft: str
    is_scored: bool
    case: Case


def load_suite(folder: Path) -> list[Group]:
    tests = folder / "tests" if (folder / "tests").is_dir() else folder
    groups = []
    for draft, uri in _DRAFTS.items():
        for path in sorted((tests / draft).glob("*.json")):
            for number, group in enumerate(json.loads(path.read_bytes())):
                schema = group["schema"]
                if isinstance(schema, dict):
                    schema = {"$schema": uri, **schema}
                name = f"{draft}/{path.name} {number} ({group['description']})"
                case = make_case(name, schema, group["tests"])
                is_scored = (
                    path.name not in _UNSCORED_FILES
                    and _REMOTE not in case.schema_json
                    and any(text.valid for text in case.texts)
                )
                groups.append(Group(draft, is_scored, case))
    return groups


def format_suite(groups: list[Group], results: list[EngineResult]) -> str:
    rows = [["engine", "draft", "scored groups", "passed", "%", "all groups", "invalid accepted"]]
    rows[0].append("crashed or timed out")
    for result in results:
        passed = result.passed()
        for draft in dict.fromkeys(group.draft for group in groups):
            own = [group for group in groups if group.draft == draft]
            scored = {group.case.name for group in own if group.is_scored}
            schemas = [result.schemas[group.case.name] for group in own]
            broken = [s for s in schemas if s.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT)]
            rows.append(
                [
                    f"{result.engine} {result.version}",
                    draft.removeprefix("draft"),
                    str(len(scored)),
                    str(len(scored & passed)),
                    f"{100 * len(scored & passed) / max(len(scored), 1):.1f}",
                    str(len(own)),
                    str(sum(schema.invalid_accepted for schema in schemas)),
                    str(len(broken)),
                ]
            )
    return f"JSON Schema Test Suite, required groups:\n\n{format_table(rows)}"


def scored_failures(groups: list[Group], result: EngineResult) -> EngineResult:
    """Without the unscored groups whose only fault is to be too strict."""
    excused = (Outcome.REFUSED, Outcome.VALID_REJECTED)
    schemas = {
        group.case.name: result.schemas[group.case.name]
        for group in groups
        if group.is_scored or result.schemas[group.case.name].outcome not in excused
    }
    return EngineResult(result.engine, result.version, result.run, result.vocabulary_ns, schemas)
