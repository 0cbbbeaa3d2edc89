"""Reads a schema document into a graph of schemas, and refuses what it cannot enforce."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from guided import limits
from guided.errors import ConstraintError, GuidedError, LimitError, brief
from guided.regex import substring
from guided.regex.liveness import MANY_KEYWORDS
from guided.regex.lowering import FEW_WORDS
from guided.regex.substring import Substring
from guided.schema.algebra.conditions import shun_diagram
from guided.schema.algebra.constants import constant_schema
from guided.schema.algebra.discriminators import one_of_constants
from guided.schema.algebra.ir import (
    ALL_SHAPES,
    ANYTHING,
    BY_TYPE,
    NEVER,
    NO_NAMES,
    AnyOf,
    Arrays,
    Between,
    Combination,
    Conditional,
    KeyNames,
    Names,
    Objects,
    OneOf,
    Schema,
    Shape,
    Strings,
    all_of,
    any_of,
    keyword_schema,
    negation,
)
from guided.schema.pointers import Notes, Place, Refusal, error_at, pointer, refusal, unenforceable
from guided.schema.read import keywords as kinds
from guided.schema.read.formats import find_format
from guided.schema.read.keywords import (
    KeyOptions,
    Source,
    fill_array,
    fill_object,
    read_numbers,
    read_strings,
)
from guided.schema.read.misspellings import FAMILIAR, misspellings_in
from guided.schema.read.recognition import check_schema
from guided.schema.read.unevaluated import Unevaluated
from guided.schema.refs.resolver import SCOPE_KEYWORDS, Resolver, Scope
from guided.util.work import tick

# Each level takes more of Python's stack than `Limits.nesting` reckons with.
MAX_DEPTH = 64
_LONG_ENUM = 1000  # values

_ALL_TYPES = ("null", "boolean", "string", "number", "array", "object")
_FREE_TEXT_FORMATS = ("", "string", "text", "textarea", "html", "markdown")
_NOTABLE = kinds.ASSERTIONS | SCOPE_KEYWORDS
_PLAIN = FAMILIAR - _NOTABLE | {"type"}  # most schemas have no other keyword

Result = TypeVar("Result")


class _Loop(ConstraintError):
    """A schema applies to the very value that it is being read for."""


class DocumentReader:
    """Keywords that apply in place are read at once. Items and properties wait in a queue, so
    that a schema can refer to itself, and nest deeper than Python's stack."""

    def __init__(
        self,
        document: object,
        documents: Mapping[str, object] | None,
        options: KeyOptions,
        lenient: bool,
        too_costly: Mapping[tuple[str, str], str],
    ) -> None:
        """`too_costly` has the pointers and keywords that met a limit in earlier readings."""
        self.resolver = Resolver(document, documents)
        self.notes = Notes()
        # The combinations that may be costly or narrowed, each with its place and keyword.
        self.combinations: list[tuple[Schema, Place, str]] = []
        self.intricate_shapes: list[tuple[Shape, Place, str]] = []  # likewise
        self.has_long_parts = False  # a quotation, a long enum, or a search for many words
        self._document = document
        self._options = options
        self._lenient = lenient
        self._deepest = min(MAX_DEPTH, limits.current.nesting)
        self._too_costly = too_costly
        self._known: dict[tuple[int, Scope, bool], Schema] = {}
        self._open: set[tuple[int, Scope, bool]] = set()
        self._queue: list[tuple[Callable[[Source], None], Source, bool]] = []
        self._unique: list[Arrays] = []
        self._is_test = False  # while it reads the schema of an `if` or a `contains`

    def read_document(self) -> Schema:
        schema = self.read(self._document, self.resolver.root, None)
        for fill, source, is_test in self._queue:
            self._is_test = is_test
            self._attempt(fill, source)
        self._queue.clear()  # it refers back to this reader
        self.resolver.clear()
        # Only objects without a diagram are told apart by a key (`array_plan.identifying_key`).
        shun_diagram(*[items.rest for items in self._unique])
        return schema

    @property
    def schemas(self) -> list[Schema]:
        """One for each subschema that has been read."""
        return list(self._known.values())

    def read(self, raw: object, scope: Scope, place: Place) -> Schema:
        if not isinstance(raw, dict):
            return self._read_other(raw, place)
        if _PLAIN.issuperset(raw):
            if type(name := raw.get("type")) is str and name in BY_TYPE:
                return BY_TYPE[name]
        elif not FAMILIAR.issuperset(raw):
            for written, meant in misspellings_in(raw):
                self.notes.ignore(place, written, f"ignored: the keyword is spelt {meant!r}")
        if type(name := raw.get("type")) is str and len(_NOTABLE.intersection(raw)) == 1:
            schema = BY_TYPE.get(name)
            if schema is not None:
                return schema
        key = (id(raw), scope, self._is_test)
        schema = self._known.get(key)
        if schema is None:
            if key in self._open:
                raise error_at(place, "holds itself before any value is read", _Loop)
            if (depth := len(self._open)) >= self._deepest:
                problem = f"more than {depth} references and combinations apply to one value"
                return self._unreadable(place, f"{problem} (Limits.nesting)", LimitError)
            tick()
            self._open.add(key)
            try:
                schema = self._attempt(self._read_keywords, self.source(raw, scope, place))
            finally:
                self._open.remove(key)
            self._known[key] = schema
            if schema.origin is None and not schema.is_shared:
                schema.origin = (self.notes, place)
        return schema

    def _read_test(self, raw: object, scope: Scope, place: Place) -> Schema:
        was_test, self._is_test = self._is_test, not self._options.undeclared_keys
        try:
            return self.read(raw, scope, place)
        finally:
            self._is_test = was_test

    def _later(self, fill: Callable[[Source], None], source: Source) -> None:
        self._queue.append((fill, source, self._is_test))

    def _read_other(self, raw: object, place: Place) -> Schema:
        if isinstance(raw, Substring):
            return Schema((Strings(raw.term, raw.min_length, raw.most),))
        if isinstance(raw, bool):
            return ANYTHING if raw else NEVER
        problem = f"expected an object or a boolean, not {brief(raw)}"
        return self._unreadable(place, problem, ConstraintError)

    def _unreadable(self, place: Place, problem: str, kind: type[GuidedError]) -> Schema:
        if not self._lenient:
            raise error_at(place, problem, kind)
        self.notes.ignore(place, "schema", f"ignored: {problem}")
        return ANYTHING

    def source(self, raw: dict[str, Any], scope: Scope, place: Place) -> Source:
        if not SCOPE_KEYWORDS.isdisjoint(raw):
            scope = self.resolver.enter(scope, raw)
        if None in raw.values():  # as clients send the fields that they did not set
            if raw.get("type", "") is None:
                message = 'ignored: null counts as absent; the type is "null"'
                self.notes.ignore(place, "type", message)
            raw = {name: each for name, each in raw.items() if each is not None or name == "const"}
        source = Source(raw, scope, place)
        if "$ref" in raw and scope.draft is not None and scope.draft <= 7:
            ignored, why = kinds.ASSERTIONS.intersection(raw) - {"$ref"}, "beside $ref in"
        else:
            ignored, why = kinds.UNDEFINED[scope.draft].intersection(raw), "as unknown to"
        for keyword in sorted(ignored):
            message = f"ignored {why} the draft that $schema names"
            self.notes.add(place, keyword, message, is_ignored=keyword != "nullable")
        return source.without(ignored) if ignored else source

    def _attempt(self, step: Callable[[Source], Result], source: Source) -> Result:
        """In lenient mode, drop each keyword that is refused and try again."""
        while True:
            try:
                if self._too_costly:
                    self._refuse_costly(source)
                return step(source)
            except Refusal as error:
                is_here = error.keyword in source.keywords and error.place is source.place
                if not (self._lenient and is_here):
                    raise
                self.notes.ignore(source.place, error.keyword, f"ignored: it {error.problem}")
                others = _dependants(error.keyword).intersection(source.keywords)
                for other in sorted(others):
                    self.notes.ignore(source.place, other, f"ignored along with {error.keyword}")
                source = source.without(others | {error.keyword})

    def _refuse_costly(self, source: Source) -> None:
        here = pointer(source.place)
        for (place, keyword), problem in self._too_costly.items():
            if place == here and keyword in source.keywords:
                raise refusal(source.place, keyword, f"meets a limit: {problem}")

    def _read_keywords(self, source: Source) -> Schema:
        """Parts go in the order in which they are written, as that is the order of their keys."""
        parts: list[Schema] = []
        has_own = False
        for keyword in source.keywords:
            if keyword in kinds.TYPED:
                if not has_own and (keyword == "properties" or "properties" not in source.keywords):
                    has_own = True
                    parts.append(self._read_types(source))
            elif keyword in kinds.ASSERTIONS:
                parts += self._read_keyword(source, keyword)
        if len(parts) == 1:
            return parts[0]
        schema = all_of(*parts)
        if (
            has_own
            and len(parts) == 2
            and ("enum" in source.keywords or "format" in source.keywords)
        ):
            return schema  # the commonest case, and always cheap
        return self._watched(schema, source.place, source.widest_keyword())

    def _watched(self, schema: Schema, place: Place, keyword: str) -> Schema:
        self.combinations.append((schema, place, keyword))
        return schema

    def _read_types(self, source: Source) -> Schema:
        keywords = source.keywords
        names = keywords.get("type", _ALL_TYPES)
        names = names if isinstance(names, (list, tuple)) else (names,)
        if "nullable" in keywords and source.flag("nullable") and "null" not in names:
            names = [*names, "null"]
        if keywords.get("required") is True and "object" not in names:
            self.notes.ignore(source.place, "required", "ignored: only draft 3 has it as a flag")
        shapes: list[Shape] = []
        for name in names:
            if not isinstance(name, str) or name not in BY_TYPE:
                problem = f"must be among {', '.join(BY_TYPE)}, not {brief(name)}"
                raise refusal(source.place, "type", problem)
            if name == "object" and not kinds.OBJECT.isdisjoint(keywords):
                shapes.append(members := Objects())
                fill = partial(fill_object, members, read=self.read, options=self._options)
                self._later(partial(fill, is_test=self._is_test), source)
                if "patternProperties" in keywords:
                    self.intricate_shapes.append((members, source.place, "patternProperties"))
            elif name == "array" and not kinds.ARRAY.isdisjoint(keywords):
                shapes.append(items := Arrays())
                fill = partial(fill_array, items, read=self.read, read_test=self._read_test)
                self._later(fill, source)
                if keywords.get("uniqueItems") is True:
                    self._unique.append(items)
                if "contains" in keywords:
                    self.intricate_shapes.append((items, source.place, "contains"))
            elif name == "string" and not kinds.STRING.isdisjoint(keywords):
                shapes.append(read_strings(source))
                self.has_long_parts |= substring.KEYWORD in keywords or _has_many_words(source)
            elif name in ("number", "integer") and not kinds.NUMBER.isdisjoint(keywords):
                numbers = read_numbers(source, integral=name == "integer")
                shapes += [numbers] if numbers else []
            else:
                shapes += BY_TYPE[name].shapes or ()
        return ANYTHING if tuple(shapes) == ALL_SHAPES else Schema(tuple(shapes))

    def _read_keyword(self, source: Source, keyword: str) -> Iterator[Schema]:
        keywords, scope, place = source
        value = keywords[keyword]
        if keyword in kinds.REFERENCES:
            yield self._read_reference(source, keyword)
        elif keyword in ("enum", "const"):
            values = source.array(keyword) if keyword == "enum" else [value]
            self.has_long_parts |= len(values) > _LONG_ENUM
            yield constant_schema(values, place, keyword)
        elif keyword == "format":
            yield self._read_format(source)
        elif keyword in ("allOf", "anyOf", "oneOf"):
            entries = enumerate(source.array(keyword))
            options = [self.read(raw, scope, (place, keyword, number)) for number, raw in entries]
            if len(options) >= MANY_KEYWORDS:
                patterns = sum(map(_has_pattern, source.array(keyword)))
                self.has_long_parts |= patterns >= MANY_KEYWORDS
            if keyword == "allOf":
                yield from options
            elif keyword == "anyOf" or len(options) < 2:
                union = any_of(options)
                if union is ANYTHING and len(options) > 1 and not self._options.undeclared_keys:
                    union = AnyOf(tuple(options))  # the other options may name keys
                # A chain of unions is worked out from its far end, so that it never gets deep.
                is_chain = any(isinstance(option, AnyOf) for option in options)
                yield self._watched(union, place, keyword) if is_chain else union
            elif (constants := one_of_constants(options)) is not None:
                yield constants
            else:
                one_of = OneOf(tuple(options))
                one_of.origin = (self.notes, place)
                yield self._watched(one_of, place, keyword)
        elif keyword == "not":
            yield self._watched(negation(self.read(value, scope, (place, keyword))), place, keyword)
        elif keyword == "if":
            condition = self._read_test(value, scope, (place, keyword))
            then, otherwise = (
                self.read(keywords.get(name, True), scope, (place, name))
                for name in ("then", "else")
            )
            yield self._watched(_conditional(condition, then, otherwise), place, keyword)
            if isinstance(value, dict):
                tested = self.source(value, scope, (place, keyword)).keywords
                for names in map(tested.get, ("properties", "required")):
                    yield self._naming(names if isinstance(names, (dict, list, tuple)) else ())
        elif keyword in kinds.DEPENDENCIES:
            for key, raw in source.mapping(keyword).items():
                yield self._read_dependency(source, keyword, key, raw)
            yield self._naming(source.mapping(keyword))
        elif keyword == "propertyNames" or keyword in kinds.UNEVALUATED:
            node = KeyNames(()) if keyword == "propertyNames" else Between(())
            self._later(partial(self._fill_node, node, keyword), source)
            yield self._watched(node, place, keyword)
        elif keyword in kinds.DRAFT_3:
            raise refusal(place, keyword, "belongs to draft 3, which is not supported")

    def _naming(self, keys: Collection[object]) -> Schema:
        """A key that a condition asks about may come whether or not the condition holds."""
        if self._options.undeclared_keys or not keys:
            return ANYTHING
        names = Names(dict.fromkeys([key for key in keys if isinstance(key, str)]))
        return keyword_schema(Objects(names=names))

    def _read_reference(self, source: Source, keyword: str) -> Schema:
        keywords, scope, place = source
        target, scope, home = self.resolver.resolve(scope, keyword, keywords[keyword], place)
        if isinstance(home, str):  # the whole of another document
            try:
                check_schema(target)
            except ConstraintError as error:
                raise refusal(place, keyword, f"leads to {home!r}, and {error}") from None
        try:
            return self.read(target, scope, home)
        except _Loop:
            raise refusal(place, keyword, "leads back here before any value is read") from None

    def _read_format(self, source: Source) -> Schema:
        name = source.keywords["format"]
        try:
            known = find_format(name)
        except GuidedError as error:
            raise unenforceable(source.place, "format", error) from None
        if known is None:
            shown = repr(name) if isinstance(name, str) else brief(name)
            message = f"{shown} is unknown, and so an annotation"
            self.notes.add(source.place, "format", message, _restricts_strings(source))
            return ANYTHING
        schema = keyword_schema(Strings(known.term, 0, known.most))
        if known.loss is not None:
            self.notes.add(source.place, "format", f"{name!r} is narrowed: {known.loss}")
        if known.term is known.upper:
            return schema
        return Between((schema, keyword_schema(Strings(known.upper))))

    def _read_dependency(self, source: Source, keyword: str, key: str, raw: object) -> Schema:
        tick()
        if keyword == "dependentRequired" or (
            keyword == "dependencies" and isinstance(raw, (list, tuple))
        ):
            keys = dict.fromkeys(source.names(keyword, raw), False)
            names = NO_NAMES if self._options.undeclared_keys else Names(keys)
            then = keyword_schema(Objects(required=keys, names=names))
        else:
            then = self.read(raw, source.scope, (source.place, keyword, key))
        schema = _conditional(keyword_schema(Objects(properties={key: NEVER})), ANYTHING, then)
        if keyword != "dependencies" or source.scope.draft not in (2019, 2020):
            return schema
        # Validators differ on whether it still counts, so the output must suit both kinds.
        message = "narrowed: this draft dropped it, so it must hold, and is never a reason to fail"
        self.notes.add(source.place, keyword, message)
        return Between((schema, ANYTHING))

    def _fill_node(self, node: Combination, keyword: str, source: Source) -> None:
        if keyword not in source.keywords:  # dropped, in lenient mode
            node.parts = (ANYTHING, ANYTHING)
        elif isinstance(node, KeyNames):
            node.parts = (
                self.read(source.keywords[keyword], source.scope, (source.place, keyword)),
            )
        else:
            node.parts = (self._read_unevaluated(source, keyword),) * 2

    def _read_unevaluated(self, source: Source, keyword: str) -> Schema:
        try:
            return Unevaluated(self, source, keyword).schema()
        except Refusal as error:
            if not self._lenient or error.keyword == keyword:
                raise
            # What the refused keyword would have evaluated is unknown.
            problem = f"depends on {error.keyword!r} at {error.pointer}, which is ignored"
            raise refusal(source.place, keyword, problem) from None


def _has_many_words(source: Source) -> bool:
    pattern = source.keywords.get("pattern")
    if not isinstance(pattern, str):
        return False
    return pattern.count("|") >= FEW_WORDS or pattern.count("(?=") >= MANY_KEYWORDS


def _has_pattern(raw: object) -> bool:
    stated = raw.get("not", raw) if isinstance(raw, dict) else None
    return isinstance(stated, dict) and "pattern" in stated


def _restricts_strings(source: Source) -> bool:
    """Whether an unknown format asks for something, unlike `int32` or a hint for a form."""
    name, kind = source.keywords["format"], source.keywords.get("type", "string")
    return (
        "string" in (kind if isinstance(kind, (list, tuple)) else (kind,))
        and name not in _FREE_TEXT_FORMATS
        and source.keywords.keys().isdisjoint(["enum", "const", "pattern"])
    )


def _dependants(keyword: str) -> frozenset[str]:
    """The keywords that would apply to more members or items, were `keyword` dropped."""
    if keyword in ("properties", "patternProperties"):
        return frozenset(["additionalProperties", "unevaluatedProperties"])
    if keyword in ("prefixItems", "items", "contains"):
        return frozenset(["unevaluatedItems", *["items"] * (keyword == "prefixItems")])
    return kinds.UNEVALUATED if keyword in kinds.IN_PLACE else frozenset()


def _conditional(condition: Schema, then: Schema, otherwise: Schema) -> Schema:
    given = condition, then, otherwise
    if then is ANYTHING and otherwise is ANYTHING:
        return ANYTHING
    sides = any_of([all_of(condition, then), all_of(negation(condition), otherwise)])
    return Conditional(sides.parts) if isinstance(sides, AnyOf) and sides not in given else sides
