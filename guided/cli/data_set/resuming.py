"""Decides which stored records belong to which lines of the input."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from guided.cli.data_set.lines import Line
from guided.cli.data_set.records import ID_NAMES, Record
from guided.cli.data_set.results import ResultFile
from guided.cli.data_set.task import Task
from guided.cli.data_set.version_1 import Version1
from guided.cli.terminal import write_status
from guided.errors import GuidedError
from guided.jobs.settings import DEFAULT_MAX_TOKENS

# For each digest in a record's task, but the last, which is of the sampling flags.
_CHANGES = (
    "from another model",
    "from another constraint",
    "made with another --system, --describe or --raw",
)
_PLACE = ("line", *ID_NAMES)


def resume(file: ResultFile, task: Task, lines: Sequence[Line]) -> None:
    """Give each line its stored record. A file from another task is refused, and left alone."""
    outputs = [record for record in file.stored if "output" in record]
    _check_task(file, task, outputs)
    lines = [line for line in lines if line.fault is None]
    stamps = {line.number: task.stamp(line) for line in lines}
    keys = {number: [stamp["key"]] for number, stamp in stamps.items()}
    tasks = {each["task"] for each in (*stamps.values(), *outputs) if "task" in each}
    spare = [record for record in file.unused if record.get("task") in tasks]
    if any(map(_is_version_1, file.stored + file.unused)):
        old = Version1(task)
        for line in lines:
            keys[line.number] += old.keys(line)
        _check_version_1(file, old, outputs, {key for each in keys.values() for key in each})
        spare += [r for r in file.unused if _is_version_1(r) and not old.is_stale(r.get("output"))]

    # Lines with one prompt keep their own outputs, so the closest likeness is tried first.
    pairs = _Pairs(task, lines, keys)
    pairs.add(outputs, _PLACE, ID_NAMES)
    pairs.add(spare, ID_NAMES)
    pairs.add(outputs, ())
    # An error stays until its line has been tried again.
    pairs.add([record for record in file.stored if {"error", "key"} <= record.keys()], ID_NAMES)
    kept = list(pairs.records())
    _check_sampling(file, kept, stamps)

    set_aside = pairs.leftovers(outputs)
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
    for place, change in enumerate(_CHANGES):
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


def _check_version_1(
    file: ResultFile, old: Version1, outputs: Sequence[Record], keys: set[str]
) -> None:
    """All of a file's outputs are from one task, so one that is recognised vouches for the rest."""
    olds = list(filter(_is_version_1, outputs))
    is_known = any(record["key"] in keys for record in filter(_is_version_1, file.stored))
    # A lone output may be that of a line which was mended.
    if len(olds) > 1 and len(olds) == len(outputs) and not is_known:
        raise _refusal(file, f"{len(olds)} outputs for other prompts, or from another command")
    if any(old.is_stale(record["output"]) for record in olds):
        raise _refusal(file, "outputs from another constraint")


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
        """With the numbers and ids that their lines have now."""
        for line in self._lines:
            if record := self._found.get(line.number):
                yield line.fields | {k: v for k, v in record.items() if k not in _PLACE}


def _values(record: Record, names: Sequence[str]) -> str:
    return repr([record.get(name) for name in names])
