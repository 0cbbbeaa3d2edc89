"""The attributes of a rule, as in `thought[max_tokens=200]`, in GBNF and in llguidance's syntax."""

from __future__ import annotations

from collections.abc import Mapping

from guided.constraint import Note
from guided.grammar.rules import Expression, Limited
from guided.grammar.words import Word

_CAPS = ("max_tokens", "max_chars")


def limited(
    body: Expression, rule: Word, attributes: Mapping[str, Word], notes: list[Note]
) -> Limited:
    """An attribute without a value is given as its own name."""
    for name, value in attributes.items():
        if name in _CAPS:
            if not (value.text.isascii() and value.text.isdigit()) or len(value.text) > 10:
                raise value.location.error(f"{name} takes a whole number, not {value.text!r:.40}")
        elif name == "temperature":
            advice = "ignored: a mask cannot change it, so set it on the request"
            notes.append(rule.location.note(name, advice, is_ignored=True))
        elif name == "lazy":
            if value.text != name:
                raise value.location.error("lazy takes no value")
        # Captures name parts of the output, and change none of it.
        elif name not in ("capture", "stop_capture") and not name.startswith("capture_hidden_"):
            raise value.location.error(f"there is no attribute {name!r:.40}")
    caps = {name: int(attributes[name].text) for name in _CAPS if name in attributes}
    return Limited(body, rule.location, "lazy" in attributes, **caps)  # type: ignore[arg-type]
