"""The `Grammar` constraint."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from guided import limits
from guided.constraint import Constraint, Note
from guided.errors import ConstraintError
from guided.fsm.language import END, ParserState
from guided.grammar.gbnf import looks_like_gbnf, read_gbnf
from guided.grammar.llguidance.reader import read_llguidance
from guided.grammar.parsed import Parsed
from guided.grammar.rules import Rules
from guided.schema.read.keywords import KeyOptions, PropertyOrder
from guided.util.memo import INSTALMENT
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK
from guided.util.work import COMPILE, metered

Syntax = Literal["lark", "llguidance", "gbnf"]


class Grammar(Constraint):
    """The texts of a context-free grammar, in Lark's syntax, llguidance's dialect of it, or GBNF.

    `syntax` is detected when it is None. `start` names the first rule, if that is not `start`
    (Lark) or `root` (GBNF). For Lark, `terminals` binds terminal names to other constraints, and
    `import_paths` names the folders that `%import` may read besides Lark's own grammars.
    `undeclared_keys` and `property_order` apply to each `%json`, as in `JsonSchema`.
    """

    # Without a `syntax`, the first of these that can read the text does.
    _dialects: tuple[Syntax, ...] = ("lark", "llguidance")

    @metered(COMPILE)
    def __init__(
        self,
        text: str,
        syntax: Syntax | None = None,
        *,
        start: str | None = None,
        terminals: Mapping[str, Constraint] | None = None,
        import_paths: Iterable[str | os.PathLike[str]] = (),
        undeclared_keys: bool = False,
        property_order: PropertyOrder = "required",
    ) -> None:
        if not isinstance(text, str):
            raise ConstraintError(f"Grammar takes the grammar's text, not {type(text).__name__}")
        if syntax is not None and syntax not in get_args(Syntax):
            raise ConstraintError(
                f'syntax must be "lark", "llguidance", "gbnf" or None, not {syntax!r}'
            )
        if start is not None and not isinstance(start, str):
            raise ConstraintError(f"start takes a rule's name, not {type(start).__name__}")
        self.text = text
        limits.check_source_size(len(text), "the grammar")
        text = LINE_BREAK.sub("\n", text.removeprefix(BYTE_ORDER_MARK))
        self._asked = syntax
        self.start_rule = start
        self.terminals = _bindings(terminals)
        self.import_paths = _folders(import_paths)
        self._options = KeyOptions(undeclared_keys, property_order)
        try:
            self.syntax, rules, self._reading_notes = self._read(text)
            self._parsed = Parsed(rules)
        except RecursionError:
            problem = "grammar: its groups or terminals nest too deeply"
            raise limits.exceeded("nesting", problem) from None
        self.root = self._parsed.root
        self.may_take_whole_tokens = self._parsed.may_take_whole_tokens
        self.footprint = INSTALMENT + 300 * len(text) + self._parsed.footprint

    def content(self) -> object:
        digests = sorted((str(name), each.digest or b"") for name, each in self.terminals.items())
        # The files in those folders may have changed since.
        if (self.import_paths and "%import" in self.text) or not all(d for _, d in digests):
            return None
        is_guess = self._asked is None and self.syntax == "lark" and bool(self._reading_notes)
        return self.text, self.syntax, is_guess, self.start_rule, digests, astuple(self._options)

    def _read(self, text: str) -> tuple[Syntax, Rules, tuple[Note, ...]]:
        syntax = self._asked or ("gbnf" if looks_like_gbnf(text) else None)
        errors = []
        for each in (syntax,) if syntax else self._dialects:
            try:
                return each, *self._read_as(each, text)
            except ConstraintError as error:
                errors.append(error)
        # The dialect that got further is likely to be the one that was meant.
        raise max(errors, key=lambda error: (error.line or math.inf, error.column or 0))

    def _read_as(self, syntax: Syntax, text: str) -> tuple[Rules, tuple[Note, ...]]:
        if syntax == "gbnf":
            if self.terminals:
                raise ConstraintError("terminals= is for Lark grammars, and this one is GBNF")
            return read_gbnf(text, self.start_rule)
        start = "start" if self.start_rule is None else self.start_rule
        if syntax == "llguidance":
            return read_llguidance(text, start, self.terminals, self._options)
        # Imported here because it loads the lark library.
        from guided.grammar.lark.reader import read_lark

        return read_lark(text, start, self.terminals, self.import_paths, self._asked is None)

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self._reading_notes, *self._parsed.notes)

    def start(self, then: ParserState = END) -> ParserState:
        return self._parsed.start(then)

    def required_tokens(self) -> Iterable[int | str]:
        return self._parsed.required_tokens()

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return self._parsed.always_finishes_with(single_bytes)

    def __repr__(self) -> str:
        return f"Grammar({self.text!r}, {self.syntax!r})"

    def __reduce__(self) -> tuple[partial[Grammar], tuple[str, Syntax | None]]:
        # Terms are interned, so another process has to build its own.
        rebuild = partial(
            type(self),
            start=self.start_rule,
            terminals=self.terminals,
            import_paths=self.import_paths,
            **asdict(self._options),
        )
        return rebuild, (self.text, self._asked)


class ServedGrammar(Grammar):
    """From a server's client, whose Lark is llguidance's unless only Lark's own can read it."""

    _dialects = ("llguidance", "lark")


def _bindings(terminals: object) -> dict[str, Constraint]:
    if terminals is None:
        return {}
    if not isinstance(terminals, Mapping):
        raise ConstraintError(f"terminals takes a mapping, not {type(terminals).__name__}")
    for name, constraint in terminals.items():
        if not isinstance(constraint, Constraint):
            raise ConstraintError(
                f"terminals[{name!r}] must be a constraint, such as guided.JsonSchema(...), "
                f"not {type(constraint).__name__}"
            )
    return dict(terminals)


def _folders(import_paths: Iterable[str | os.PathLike[str]]) -> tuple[Path, ...]:
    # A lone string would be read letter by letter, and "/" is a folder.
    if isinstance(import_paths, str | os.PathLike):
        import_paths = [import_paths]
    try:
        return tuple(Path(folder).resolve() for folder in import_paths)
    except (TypeError, ValueError, OSError) as error:
        raise ConstraintError(f"import_paths takes a list of folders: {error}") from None
