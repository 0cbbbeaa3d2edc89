"""An extraction as HTML, with no script and nothing to fetch."""

from __future__ import annotations

import html
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import NamedTuple

from guided.extraction.fields import Field, short

# Text takes the host's colour, and all else is translucent, so one style suits light and dark.
_STYLE = """
& {display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: flex-start; text-align: start;
  font: 14px/1.4 system-ui, sans-serif; --line: #8884}
& > div {flex: 1 1 32em; min-width: 0; box-sizing: border-box}
& .g-text, & .g-table, & .g-long {max-height: var(--guided-height, 36em); overflow: auto;
  scrollbar-width: thin; scrollbar-color: #8888 transparent}
& .g-long {max-height: 9em}
& .g-table + .g-table {margin-top: 1.5em; border: 1px dashed #888; border-radius: 8px}
& .g-text {padding: .8em 1.1em; border: 1px solid var(--line); border-radius: 8px; line-height: 2;
  white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: plaintext}
& details {unicode-bidi: plaintext}
& summary {cursor: pointer; opacity: .65; font-size: .9em; user-select: none}
& mark, & .g-key {color: inherit; background: hsl(var(--hue) 85% 55% / .22); border-radius: 3px}
& mark {padding: 0 0 6px; border-bottom: 2px solid hsl(var(--hue) 70% 50%)}
& mark.g-depth-1 {padding-bottom: 3px}
& mark.g-depth-0 {padding-bottom: 0}
& mark:not(.g-depth-0) {background: none; border-radius: 0}
& mark.g-other {background: none; border-bottom-style: dotted}
& mark.g-dropped {background: none; border-bottom: 2px dashed #888}
& [data-name] {scroll-margin: 5em}
& [data-name]::after {content: attr(data-name); display: inline-block; margin: 0 .25em;
  padding: 0 .45em; border-radius: 4px; font: 600 11px/1.5 system-ui, sans-serif;
  color: #fff; background: hsl(var(--hue) 60% 31%); direction: ltr; white-space: normal}
& [data-name].g-dropped::after {background: #666; text-decoration: line-through}
& [data-name]:target::after {outline: 3px solid hsl(var(--hue) 90% 55%)}
& table {width: 100%; margin: 0; border: 0; border-collapse: collapse; font: inherit;
  color: inherit; table-layout: auto}
& table caption {padding: .3em .6em; caption-side: top; text-align: start; font-weight: 600;
  color: inherit}
& table tbody tr:nth-child(n) {background: none}
& table tr > :is(th, td) {padding: .35em .6em; border: 0; border-bottom: 1px solid var(--line);
  text-align: start; vertical-align: top; white-space: normal; max-width: none}
& table th, & small {font-size: 12px; font-weight: 400; opacity: .75}
& .g-value {min-width: 8em; overflow-wrap: anywhere; white-space: pre-wrap}
& .g-key {display: inline-block; width: max-content; max-width: 16em; padding: .1em .35em;
  overflow-wrap: anywhere}
& .g-dropped .g-key {background: #8883}
& .g-key, & .g-data {font: 13px ui-monospace, monospace}
& a:link, & a:visited {color: inherit; text-decoration: underline dotted; white-space: nowrap}
& .g-figure {white-space: nowrap; font-variant-numeric: tabular-nums}
& .g-bar {display: inline-block; width: 3.5em; height: .5em; margin-inline-end: .5em;
  border-radius: 3px; background: linear-gradient(90deg, #3b82d6 var(--share), var(--line) 0)}
& .g-flag {padding: .05em .45em; border-radius: 4px; background: #f59e0b44; font-size: 12px;
  white-space: nowrap}
""".replace("&", ".guided-extraction")
_HUES = [210, 30, 140, 285, 350, 180, 55, 250, 95, 320]
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0e-\x1f\x7f\ud800-\udfff]")
_FOLDED = 3000  # characters with no span, beyond which the reader unfolds them
_CONTEXT = 300


class _Entry(NamedTuple):
    pointer: str
    field: Field
    hue: int
    kind: str  # "kept", "other" or "dropped"
    anchor: str

    def look(self, more: str = "") -> str:
        return f'class="g-{self.kind}{more}" style="--hue:{self.hue}"'


def document(body: str) -> str:
    return (
        '<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        "<title>Extraction</title>\n<style>:root {color-scheme: light dark}\n"
        "body {max-width: 90em; margin: auto; padding: 24px; --guided-height: 85vh}"
        f"</style>\n</head>\n<body>\n{body}\n</body>\n</html>\n"
    )


def fragment(text: str, fields: Mapping[str, Field], dropped: Mapping[str, Field]) -> str:
    # A notebook has many results on one page, and each links to its own text.
    name = f"guided-{zlib.crc32(ascii([text, fields, dropped]).encode()):x}"
    hues: dict[str, int] = {}
    tables: list[list[_Entry]] = [[], []]
    for entries, kind, listed in zip(tables, ("kept", "dropped"), (fields, dropped), strict=True):
        for pointer, field in listed.items():
            hue = hues.setdefault(re.sub(r"/\d+", "", pointer), _HUES[len(hues) % len(_HUES)])
            for rank, each in enumerate([field, *field.others]):
                anchor = f"{name}-{kind}-{len(entries)}"
                entries.append(_Entry(pointer, each, hue, "other" if rank else kind, anchor))
    kept, left_out = tables
    values = _table("Values", kept, text) if kept else "<p>No values were found.</p>"
    if left_out:
        values += _table("Dropped: the text does not support these", left_out, text)
    # The last two classes keep a notebook from reading "$5 or $6" as a formula.
    return (
        f'<div class="guided-extraction tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>'
        f'<div class="g-text">{"".join(_marked(text, kept + left_out))}</div>'
        f"<div>{values}</div></div>"
    )


def _escape(text: str) -> str:
    return html.escape(_UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text))


def _marked(text: str, entries: list[_Entry]) -> Iterator[str]:
    """The text, cut at every span's ends, since elements cannot overlap as spans can."""
    starting: dict[int, list[tuple[int, _Entry]]] = defaultdict(list)
    ending: dict[int, list[_Entry]] = defaultdict(list)
    for entry in entries:
        if (span := entry.field.span) and span[0] < span[1]:
            starting[span[0]].append((span[1], entry))
            ending[span[1]].append(entry)
    over: dict[str, _Entry] = {}  # the outermost first
    for start, end in pairwise(sorted({0, len(text), *starting, *ending})):
        for _, entry in sorted(starting.get(start, []), key=lambda each: -each[0]):
            over[entry.anchor] = entry
        shown = list(islice(reversed(over.values()), 3))  # more underlines would not fit
        piece = _escape(text[start:end]) if shown else _unmarked(text[start:end])
        for depth, entry in enumerate(shown):
            look = entry.look(f" g-depth-{depth}")
            piece = f'<mark {look} title="{_name(entry.pointer)}">{piece}</mark>'
        yield piece
        for entry in ending.get(end, []):
            del over[entry.anchor]
            # The name is drawn by the style, so that a search or a copy sees only the text.
            name = _name(entry.pointer)
            yield f'<span {entry.look()} id="{entry.anchor}" data-name="{name}"></span>'


def _name(pointer: str) -> str:
    name = pointer.removeprefix("/").replace("~1", "/").replace("~0", "~") or "value"
    return _escape(name if len(name) <= 60 else f"…{name[-59:]}")


def _unmarked(text: str) -> str:
    if len(text) <= _FOLDED:
        return _escape(text)
    start, end = (
        text.rfind("\n", at - 100, at) + 1 or text.rfind(" ", at - 100, at) + 1 or at
        for at in (_CONTEXT, len(text) - _CONTEXT)
    )
    return (
        f"{_escape(text[:start])}<details><summary>{end - start:,} more characters</summary>"
        f"{_escape(text[start:end])}</details>{_escape(text[end:])}"
    )


def _table(caption: str, entries: list[_Entry], text: str) -> str:
    heads = "".join(f"<th>{head}</th>" for head in ("Key", "Value", "In the text", "Confidence"))
    rows = "\n".join(_row(entry, text) for entry in entries)
    return (
        f'<div class="g-table"><table><caption>{caption}</caption><thead><tr>{heads}</tr></thead>'
        f"<tbody>{rows}</tbody></table></div>"
    )


def _row(entry: _Entry, text: str) -> str:
    field = entry.field
    key = f'<bdi class="g-key" dir="ltr">{_escape(entry.pointer or "value")}</bdi>'
    if entry.kind == "other":
        key = "<small>↳ also read as</small>"
    confidence = "unknown"
    if (share := field.confidence) is not None:
        bar = f'<span class="g-bar" style="--share:{share:.0%}"></span>'
        confidence = f'<span class="g-figure">{bar}{share:.2f}</span>'
    if field.was_forced:
        confidence += ' <span class="g-flag" title="The mask overruled the model">forced</span>'
    return (
        f"<tr {entry.look()}><td>{key}</td><td>{_value(field.value)}</td>"
        f"<td>{_source(field, entry.anchor, text)}</td><td>{confidence}</td></tr>"
    )


def _value(value: object) -> str:
    if isinstance(value, str) and value.strip():
        is_long = len(value) > 200 or value.count("\n") > 5
        return f'<div class="g-value{" g-long" * is_long}"><bdi>{_escape(value)}</bdi></div>'
    return f'<span class="g-data">{_escape(_written(value))}</span>'


def _written(value: object) -> str:
    if isinstance(value, bool | str | list | dict | None):
        return json.dumps(value, ensure_ascii=False, default=str)
    return short(value, 80) if isinstance(value, int) else str(value)


def _source(field: Field, anchor: str, text: str) -> str:
    if field.span is None:
        has_no_words = isinstance(field.value, bool | list | dict | None)
        return "<small>–</small>" if has_no_words else '<span class="g-flag">not found</span>'
    start, end = field.span
    link = f'<small><a href="#{anchor}">{start}–{end}</a></small>'
    quote = text[start : min(end, start + 60)]
    if text[start:end] in (field.value, _written(field.value)):
        return link
    return f"{link} <bdi>{_escape(quote)}{'…' * (end - start > 60)}</bdi>"
