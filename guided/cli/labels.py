"""Reads labels and their descriptions, from flags or from a file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from guided.cli import files
from guided.cli.tables.cells import without_apostrophe
from guided.cli.tables.reading import find_name, listing, read_table, tidied
from guided.cli.terminal import write_status
from guided.errors import GuidedError, brief
from guided.util.json_text import parse_json
from guided.util.text import TextError

_LABEL_NAMES = ("label", "labels", "name", "category", "class")
_DESCRIPTION_NAMES = ("description", "definition", "meaning")
_BEFORE_DESCRIPTION = re.compile(r"\t|:\s|:$")


def read_labels(path: str | None, given: list[str] | None) -> dict[str, str]:
    """Each label's description, which may be empty. `given` are as the lines of a text file."""
    entries = _entries(path) if path is not None else (("--label", _split(x)) for x in given or ())
    labels: dict[str, str] = {}
    for place, entry in entries:
        label, description = _read_entry(place, entry)
        if label in labels:
            raise GuidedError(f"{place}: the label {brief(label)} comes twice")
        labels[label] = description
    if not labels:
        raise GuidedError(f"{path} has no labels")
    return labels


def _entries(path: str) -> Iterator[tuple[str, object]]:
    suffix = Path(path).suffix.lower()
    if files.separator_of(path):
        yield from _rows(path)
    elif suffix in (".jsonl", ".ndjson"):
        yield from files.read_json_lines(path).items()
    elif suffix == ".json":
        yield from ((path, each) for each in _document(path))
    else:
        for number, line in files.filled_lines(files.read_list(path)).items():
            if line.startswith(("{", "[")) and line.endswith(("{", "[", '"}', '"]')):
                raise GuidedError(f"{path} holds JSON: give it a name that ends in .json or .jsonl")
            if line.startswith("- "):
                raise GuidedError(f"{files.place_in(path, number)}: remove the dash before a label")
            yield files.place_in(path, number), _split(line)


def _split(line: str) -> dict[str, str]:
    return dict(zip(("label", "description"), _BEFORE_DESCRIPTION.split(line, 1), strict=False))


def _rows(path: str) -> Iterator[tuple[str, object]]:
    lack = "none is named 'label': begin the file with the row label,description"
    table = read_table(path, lambda names: find_name(names, *_LABEL_NAMES), lack)
    others = [name for name in table.names if name != table.column]
    if others and not find_name(others, *_DESCRIPTION_NAMES):
        write_status(
            f"guided: warning: {path} has no column 'description', "
            f"and nothing is read from {listing(others)}\n"
        )
    for row in table.rows:
        if row.fault is not None:
            raise GuidedError(f"{files.place_in(path, row.number)}: {row.fault}")
        cells = {name: without_apostrophe(cell) for name, cell in row.cells.items()}
        yield files.place_in(path, row.number), cells


def _document(path: str) -> list[object]:
    try:
        document = parse_json(files.read_list(path))
    except TextError as error:
        raise GuidedError(f"{path}: {error}").wrapping(error) from None
    if isinstance(document, dict):
        return [{"label": label, "description": each} for label, each in document.items()]
    return document if isinstance(document, list) else [document]


def _read_entry(place: str, entry: object) -> tuple[str, str]:
    fields = entry if isinstance(entry, dict) else {"label": entry}
    if (name := find_name(fields, *_LABEL_NAMES)) is None:
        raise GuidedError(f"{place}: it needs the key 'label' among {listing(list(fields))}")
    label, description = fields[name], fields.get(find_name(fields, *_DESCRIPTION_NAMES))
    if type(label) not in (str, int) or not tidied(str(label)):
        raise GuidedError(f"{place}: a label is some text or a whole number, not {brief(label)}")
    if not isinstance(description, str | None):
        raise GuidedError(f"{place}: a description is text, not {brief(description)}")
    return tidied(str(label)), tidied(description or "")
