"""Decides which stored records belong to which lines of the input."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from guided.cli.data_set.lines import Line
from guided.cli.data_set.records import ADDED, ID_NAMES, Record
from guided.cli.data_set.results import ResultFile
from guided.cli.data_set.task import Task
from guided.cli.data_set.version_1 import Version1
from guided.cli.tables.cells import cell_of
from guided.cli.terminal import write_status
from guided.errors import GuidedError
from guided.jobs.settings import DEFAULT_MAX_TOKENS

_PLACE = ("line", *ID_NAMES)


def resume(file: ResultFile, task: Task, lines: Sequence[Line]) -> None:
    """Give each line its stored record. A file from another task is refused, and left alone."""
    outputs = [record for record in file.stored if "output" in record]
    _check_task(file, task, outputs)
    faulty = [line for line in lines if line.fault is not None]
    lines = [line for line in lines if line.fault is None]
    stamps = {line.number: task.stamp(line) for line in lines}
    keys = {number: [stamp["key"]] for number, stamp in stamps.items()}
    tasks = {each["task"] for each in (*stamps.values(), *outputs) if "task" in each}
    spare = [each for each in file.unused if "output" in each and each.get("task") in tasks]
    if any(map(_is_version_1, file.stored + file.unused)):
        if not task.takes_requests:
            raise _refusal(file, "outputs of `generate`")
        old = Version1(task)
        for line in lines:
            keys[line.number] += old.keys(line)
        if any(old.is_stale(record["output"]) for record in filter(_is_version_1, outputs)):
            raise _refusal(file, "outputs from another constraint")
        spare += [r for r in file.unused if _is_version_1(r) and not old.is_stale(r.get("output"))]

    wanted = {key for each in keys.values() for key in each}
    # A lone output may be that of a line which was mended.
    if len(outputs) > 1 and not any(each.get("key") in wanted for each in file.stored + spare):
        raise _refusal(file, f"{len(outputs)} outputs for another input, or from another command")

    # Lines with one prompt keep their own outputs, so the closest likeness is tried first.
    pairs = _Pairs(task, lines, keys)
    pairs.add([record for record in outputs if ADDED in record], ("line", "input"), ("input",))
    pairs.add(outputs, _PLACE, ID_NAMES)
    pairs.add(spare, ID_NAMES)
    pairs.add(outputs, ())
    # An error stays until its line has been tried again.
    pairs.add([record for record in file.stored if {"error", "key"} <= record.keys()], ID_NAMES)
    kept = list(pairs.records())
    _check_sampling(file, kept, stamps)

    # What the user has added to a failed row is worth as much as an output.
    left = pairs.leftovers(file.stored)
    noted, lost = _match_notes(faulty, [r for r in left if "error" in r and ADDED in r])
    kept, set_aside = kept + noted, [record for record in left if "output" in record] + lost
    file.begin(kept, set_aside, pairs.leftovers(file.unused))
    if set_aside:
        write_status(
            f"guided: warning: {len(set_aside)} outputs no longer belong to any line, "
            f"and are now kept in {file.unused_path}\n"
        )


def _is_version_1(record: Record) -> bool:
    return "key" in record and "version" not in record


def _check_task(file: ResultFile, task: Task, outputs: Sequence[Record]) -> None:
    made = [record["task"].split(".") for record in outputs if "task" in record]
    for place, change in enumerate(task.changes):
        if count := sum(each[place : place + 1] != [task.digests[place]] for each in made):
            raise _refusal(file, f"{count} outputs {change}")


def _check_sampling(file: ResultFile, kept: Sequence[Record], stamps: dict[int, Record]) -> None:
    """Other sampling flags are allowed only as the way to get a failed line through."""
    known = [record for record in kept if "task" in record]
    others = [r for r in known if "output" in r and r["task"] != stamps[r["line"]]["task"]]
    contents = f"{len(others)} outputs made with other sampling flags"
    # Any other record is an error, or an output from such a second try.
    if others and len(others) == len(known):
        raise _refusal(file, contents)
    if others:
        write_status(f"guided: warning: keeping {contents}\n")


def _match_notes(
    faulty: Sequence[Line], records: Sequence[Record]
) -> tuple[list[Record], list[Record]]:
    """Those whose rows still cannot be read, and the others."""
    waiting, by_number = defaultdict(list), {line.number: line for line in faulty}
    for record in reversed(records):
        line, cells = by_number.get(record["line"]), _filled(record["input"])
        if line and (typed := _typed_in(record, line)):
            record, cells = record | {ADDED: typed | record[ADDED]}, _filled(line.columns)
        if record[ADDED]:
            waiting[cells].append(record)
    kept = [
        line.fields | {"error": line.fault, ADDED: alike.pop()[ADDED]}
        for line in faulty
        if (alike := waiting.get(_filled(line.columns)))
    ]
    return kept, [record for alike in waiting.values() for record in alike]


def _filled(columns: Record) -> frozenset[tuple[str, str]]:
    return frozenset((name, cell) for name, each in columns.items() if (cell := cell_of(each)))


def _refusal(file: ResultFile, contents: str) -> GuidedError:
    return GuidedError(
        f"{file.name} has {contents}: resume it with the command that wrote it, "
        "or choose another --output"
    )


class _Pairs:
    """Each line gets at most one record, and each record at most one line."""

    def __init__(self, task: Task, lines: Sequence[Line], keys: dict[int, list[str]]) -> None:
        self._task, self._lines, self._keys = task, lines, keys
        self._found: dict[int, Record] = {}

    def add(self, records: Sequence[Record], *likenesses: Sequence[str]) -> None:
        for names in likenesses:
            waiting: dict[object, deque[Record]] = defaultdict(deque)
            for record in self.leftovers(records):
                # A seeded sample is for the one line that drew it.
                waiting[record["key"], record.get("draw") or _values(record, names)].append(record)
            for line in self._lines if waiting else ():
                if line.number not in self._found:
                    marks = line.draw, _values(line.fields, names)
                    self._take(
                        line, (waiting[k, m] for k in self._keys[line.number] for m in marks)
                    )

    def _take(self, line: Line, queues: Iterable[deque[Record]]) -> None:
        for queue in queues:
            if record := next((each for each in queue if self._has_limit(each, line)), None):
                queue.remove(record)
                self._found[line.number] = record
                return

    def _has_limit(self, record: Record, line: Line) -> bool:
        """An output that a budget shaped is good for that budget alone."""
        if "max_tokens" not in record:
            return True
        limit = self._task.flags_for(line).get("max_tokens", DEFAULT_MAX_TOKENS)
        return bool(self._task.arguments.budget and record["max_tokens"] == limit)

    def leftovers(self, records: Iterable[Record]) -> list[Record]:
        taken = set(map(id, self._found.values()))
        return [record for record in records if id(record) not in taken]

    def records(self) -> Iterable[Record]:
        """With the numbers, ids and columns that their lines have now."""
        for line in self._lines:
            if record := self._found.get(line.number):
                fields = line.place if _is_version_1(record) else line.fields
                own = {k: v for k, v in record.items() if k not in (*_PLACE, "input")}
                typed = {ADDED: _typed_in(record, line) | own[ADDED]} if ADDED in own else {}
                yield fields | own | typed


def _typed_in(record: Record, line: Line) -> Record:
    """The cells that are filled in a table of results, where the same input row has blanks."""
    changed = dict(_filled(record["input"]) - _filled(line.columns))
    typed = {name: cell for name, cell in changed.items() if not cell_of(line.columns.get(name))}
    has_its_id = any(line.ids.values()) and _values(record, ID_NAMES) == _values(line.ids, ID_NAMES)
    return typed if has_its_id or typed == changed else {}


def _values(record: Record, names: Sequence[str]) -> str:
    """As a table holds them, which does not tell 7 from "7"."""
    cells = sorted(_filled(record.get("input", {}))) if "input" in names else []
    return repr((cells, [cell_of(record.get(name)) for name in names if name != "input"]))
