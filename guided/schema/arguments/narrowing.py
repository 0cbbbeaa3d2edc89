"""Narrows a schema to what can be written, before it is planned, so that no key is a dead end."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from guided.regex import charset, terms
from guided.regex.finite import one_of_texts
from guided.regex.kinds import ANY_TEXT, NOTHING, Term
from guided.regex.lowering import pattern_term
from guided.regex.quotations import Quotation
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.ir import (
    NEVER,
    NO_NAMES,
    Arrays,
    Constants,
    Derived,
    Objects,
    Schema,
    Shape,
    Strings,
)
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.arguments.styles import Style
from guided.schema.pointers import Notes

_SURROGATE = re.compile("[\ud800-\udfff]")
_LITERAL_KEY = re.compile(r"[^\\\x00-\x1f]*")

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
_VISIBLE_ASCII = charset.CharSet((ord("!"), ord("~") + 1))
_PRINTABLE = charset.CharSet((ord(" "), 0x7F, 0xA0, 0xD800, 0xE000, charset.CODE_POINTS))


@lru_cache(maxsize=64)
def without_texts(texts: tuple[str, ...]) -> Term:
    return terms.negation(terms.sequence(ANY_TEXT, one_of_texts(texts), ANY_TEXT))


class Narrowing:
    """Keeps `barred` out of every string and key, in JSON."""

    def __init__(self, barred: Sequence[str], notes: Notes) -> None:
        self._barred = barred
        self._texts = without_texts(tuple(barred))
        self._notes = notes
        self._known: dict[Schema, Schema] = {}

    def of(self, schema: Schema) -> Schema:
        if schema is not NEVER and schema not in self._known:
            self._known.setdefault(schema, Derived(partial(self._shapes, schema)))
        return self._known.get(schema, NEVER)

    def survey(self) -> None:
        """Narrow all that a text could reach, for the sake of the notes."""
        while unseen := [each for each in self._known.values() if each.shapes is None]:
            for schema in unseen:
                shapes_of(schema)

    def _shapes(self, schema: Schema) -> Iterator[Shape]:
        for shape in written_shapes(schema):
            if isinstance(shape, Constants):
                kept = [v for v in shape.values if not isinstance(v, str) or self._allows(v)]
                yield from [Constants(kept)] if kept else []
            elif isinstance(shape, Strings):
                term = shape.term
                is_clear = isinstance(term, Quotation) and not any(
                    each in term.source.text for each in self._barred
                )
                yield shape if is_clear else replace(shape, term=terms.both(term, self._texts))
            else:
                yield self._container(shape) if isinstance(shape, (Arrays, Objects)) else shape

    def _allows(self, text: str) -> bool:
        return not any(each in text for each in self._barred)

    def _container(self, shape: Arrays | Objects) -> Shape:
        if isinstance(shape, Objects):
            return self._object(shape, self._allows, self._texts)
        prefix = tuple(map(self.of, shape.prefix))
        return replace(shape, rest=self.of(shape.rest), prefix=prefix, plan=None)

    def _object(self, shape: Objects, is_key: Callable[[str], bool], others: Term) -> Objects:
        conditional = [key for each in shape.conditions for key in each.keys]
        properties = {
            key: self.of(shape.value(key)) if is_key(key) else NEVER
            for key in [*shape.properties, *shape.required, *conditional]
        }
        rules = [(term, self.of(schema)) for term, schema in shape.rules]
        if shape.rest is not NEVER:
            rules.append((terms.negation(others), NEVER))
        return replace(
            shape,
            rest=self.of(shape.rest),
            properties=properties,
            rules=tuple(rules),
            names=NO_NAMES,  # It is closed already.
            plan=None,
        )


class StyleNarrowing(Narrowing):
    """Keeps only what `style` can spell."""

    def __init__(self, style: Style, excludes: Sequence[str], notes: Notes) -> None:
        """`excludes` have been kept out already."""
        super().__init__([] if style.has_literals else [style.string_end], notes)
        self._style = style
        self._excluded = terms.negation(without_texts(tuple(excludes)))

    def members(self, shape: Objects) -> Objects:
        if shape.rest is NEVER:
            others = NOTHING
        elif self._style.has_any_keys:
            others = self._any_text_key()
        elif "{key}" not in self._style.closing:
            has_patterns = any(term is not self._excluded for term, _ in shape.rules)
            others = self._any_key() if has_patterns else pattern_term(_IDENTIFIER)
        else:
            others = NOTHING
            self._note("additionalProperties", "in this style, only declared keys are written")
        return self._object(shape, self._is_key, others)

    def _any_key(self) -> Term:
        style = self._style
        marks = ["<>", style.key_end, style.separator, *style.brackets, *style.escapes]
        plain = charset.difference(_VISIBLE_ASCII, charset.from_text("".join(marks)))
        return terms.repeat(terms.chars(plain), 1)

    def _any_text_key(self) -> Term:
        style = self._style
        marks = style.key_end + "\\" * style.has_literals
        if not style.opening:  # Nothing but its own characters sets such a key apart.
            marks += "".join(['<"', style.separator, *style.brackets])
        self._note("additionalProperties", f"an undeclared key cannot hold any of {marks}")
        chars = charset.difference(_PRINTABLE, charset.from_text(marks))
        first = charset.difference(chars, charset.from_text("" if style.opening else " '"))
        return terms.sequence(terms.chars(first), terms.repeat(terms.chars(chars)))

    def _allows(self, text: str) -> bool:
        if super()._allows(text) and not _SURROGATE.search(text):
            return True
        cause = "a lone surrogate" if _SURROGATE.search(text) else "its own end"
        self._note("enum", f"{text!r:.40} holds {cause}, which a bare string cannot")
        return False

    def _is_key(self, key: str) -> bool:
        style = self._style
        needs_escape = style.has_literals and style.opening and not _LITERAL_KEY.fullmatch(key)
        is_spelt = style.key_end not in style.spell(key) and not _SURROGATE.search(key)
        if key and is_spelt and not needs_escape:
            return True
        self._note("properties", f"{key!r} cannot name a parameter")
        return False

    def _container(self, shape: Arrays | Objects) -> Shape:
        if is_json(shape, self._style):
            return shape
        if isinstance(shape, Objects):
            return self.members(shape)
        if shape.unique and shape.most > 1 and not has_listed_items(shape):
            self._note("uniqueItems", "this style compares only constants, so one item may come")
            shape = replace(shape, most=1)
        return super()._container(shape)

    def _note(self, keyword: str, loss: str) -> None:
        self._notes.add(None, keyword, f"narrowed: {loss}")


def is_json(shape: Arrays | Objects, style: Style) -> bool:
    """Only JSON's states compare any two items. They serve if the style has room for JSON."""
    if style.item is None:
        return True
    is_unique = isinstance(shape, Arrays) and bool(shape.unique) and not has_listed_items(shape)
    return is_unique and ("" in style.types or style.has_literals)


def has_listed_items(shape: Arrays) -> bool:
    is_plain = not shape.prefix and not shape.contains
    return is_plain and all(isinstance(each, Constants) for each in shapes_of(shape.rest))
