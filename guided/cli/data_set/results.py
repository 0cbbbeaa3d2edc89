"""Where the records of a data set go: standard output, or a file that one run has to itself."""

from __future__ import annotations

import contextlib
import heapq
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from guided.cli.data_set.records import ADDED, Format, Layout, Record
from guided.cli.exact_json import dumped
from guided.cli.terminal import write_result
from guided.errors import GuidedError
from guided.packages import require

UNUSED_SUFFIX = ".unused"


class Results:
    """Writes records to standard output, in order."""

    def __init__(self, format_: Format) -> None:
        self.records: dict[int, Record] = {}
        self._format, self._layout = format_, format_.lay_out([])
        self._waiting: list[tuple[int, str]] = []  # a heap
        self._head = list(self._layout.head)

    def add(self, record: Record) -> None:
        heapq.heappush(self._waiting, (record["line"], self._layout.write(record)))
        self.records[record["line"]] = record

    def settle(self, up_to: float) -> None:
        """No line up to that one is still to come."""
        while self._waiting and self._waiting[0][0] <= up_to:
            write_result(self._head.pop() if self._head else heapq.heappop(self._waiting)[1])

    def close(self) -> None:
        self.settle(float("inf"))


class ResultFile(Results):
    """Appends each record at once, and puts them in order at the end.

    The outputs that no line wants are kept in a second file. Neither is touched before `begin`.
    """

    def __init__(self, name: str, format_: Format) -> None:
        super().__init__(format_)
        self.name, self._path = name, Path(name).resolve()
        self.unused_path = self._path.with_name(self._path.name + UNUSED_SUFFIX)
        if self._path.exists() and not self._path.is_file():
            raise GuidedError(f"--output takes a plain file, and {name} is not one")
        self._has_grown = False
        with contextlib.ExitStack() as stack:
            stack.enter_context(_locked(self._path, name))
            self.stored = list(format_.read(name)) if self._path.exists() else []
            is_any_unused = self.unused_path.exists()
            unused = list(format_.read(str(self.unused_path))) if is_any_unused else []
            self._lock = stack.pop_all()
        # A run that was killed in `begin` leaves some in both files.
        texts = set(map(dumped, self.stored)) if unused else set()
        self.unused = [record for record in unused if dumped(record) not in texts]

    def begin(self, kept: Iterable[Record], set_aside: list[Record], unused: list[Record]) -> None:
        """`set_aside` leave this file for the other, where `unused` stay."""
        self.records = {record["line"]: record for record in kept}
        # In this order, every output is in one of the files at every moment.
        if set_aside:
            self._replace(self.unused_path, self.unused + set_aside)
        self._rewrite()
        if not unused and not set_aside:
            with _writing(self.unused_path):
                self.unused_path.unlink(missing_ok=True)
        elif len(unused) < len(self.unused):
            self._replace(self.unused_path, unused + set_aside)

    def add(self, record: Record) -> None:
        if added := self.records.get(record["line"], {}).get(ADDED):
            record = record | {ADDED: added}
        data = self._encoded(self._layout.write(record))
        self.records[record["line"]], self._has_grown = record, True
        with _writing(self._path), self._path.open("ab") as file:
            file.write(data)

    def close(self) -> None:
        with self._lock:
            if self._has_grown:
                self._rewrite()

    def _encoded(self, text: str) -> bytes:
        return (text + self._format.line_break).encode()

    def _rewrite(self) -> None:
        self._layout = self._replace(self._path, [each for _, each in sorted(self.records.items())])

    def _replace(self, path: Path, records: Sequence[Record]) -> Layout:
        """Whole or not at all, and readable by no more users than the results are."""
        draft, layout = path.with_name(f".{path.name}.new"), self._format.lay_out(records)
        with _writing(path):
            try:
                with draft.open("wb") as file:
                    if self._path.exists():
                        draft.chmod(self._path.stat().st_mode)
                    file.write(self._format.mark.encode())
                    texts = itertools.chain(layout.head, map(layout.write, records))
                    file.writelines(map(self._encoded, texts))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        return layout


@contextlib.contextmanager
def _locked(path: Path, name: str) -> Iterator[None]:
    """The lock is on a file of its own, since the result file is replaced."""
    require("this command", "transformers", "filelock")
    import filelock

    lock_path = path.with_name(f".{path.name}.lock")
    lock = filelock.FileLock(lock_path)
    with _writing(path):
        path.parent.stat()  # filelock would make a missing folder.
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise GuidedError(
                f"another run is writing {name}: wait for it to end, or choose another --output"
            ) from None
    try:
        yield
    finally:
        # While it is held. A run that has opened it meanwhile sees that it is gone.
        with contextlib.suppress(OSError):
            lock_path.unlink()
        lock.release()


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GuidedError(f"cannot write {str(path)!r}: {error.strerror}") from error
