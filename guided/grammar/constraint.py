"""The `Grammar` constraint."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

from guided import limits
from guided.constraint import Constraint, Note
from guided.errors import ConstraintError
from guided.fsm.language import END, ParserState
from guided.grammar.earley import Earley
from guided.grammar.gbnf import looks_like_gbnf, read_gbnf
from guided.grammar.linking import Linked
from guided.grammar.rules import Rules
from guided.regex.lexers import text_lexer
from guided.regex.liveness import always_finishes_with
from guided.regex.terms import ANY_CHAR
from guided.util.memo import INSTALMENT
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK
from guided.util.work import COMPILE, metered

Syntax = Literal["lark", "gbnf"]


class Grammar(Constraint):
    """The texts of a context-free grammar, in Lark's syntax or in GBNF.

    `syntax` is detected when it is None. `start` names the first rule, if that is not `start`
    (Lark) or `root` (GBNF). For Lark, `terminals` binds terminal names to other constraints, and
    `import_paths` names the folders that `%import` may read besides Lark's own grammars.
    """

    @metered(COMPILE)
    def __init__(
        self,
        text: str,
        syntax: Syntax | None = None,
        *,
        start: str | None = None,
        terminals: Mapping[str, Constraint] | None = None,
        import_paths: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        if not isinstance(text, str):
            raise ConstraintError(f"Grammar takes the grammar's text, not {type(text).__name__}")
        if syntax not in (None, "lark", "gbnf"):
            raise ConstraintError(f'syntax must be "lark", "gbnf" or None, not {syntax!r}')
        if start is not None and not isinstance(start, str):
            raise ConstraintError(f"start takes a rule's name, not {type(start).__name__}")
        self.text = text
        limits.check_source_size(len(text), "the grammar")
        text = LINE_BREAK.sub("\n", text.removeprefix(BYTE_ORDER_MARK))
        self.syntax: Syntax = syntax or ("gbnf" if looks_like_gbnf(text) else "lark")
        self.start_rule = start
        self.terminals = _bindings(terminals)
        self.import_paths = _folders(import_paths)
        try:
            rules, self._reading_notes = self._read(text)
            linked = Linked(rules)
            # What follows the grammar may read any character, so it rules out fewer tokens.
            self._alone = Earley(linked.start, linked.after_letters())
            self._followed = Earley(
                linked.start, self._alone.after_letters and text_lexer(ANY_CHAR)
            )
        except RecursionError:
            problem = "grammar: its groups or terminals nest too deeply"
            raise limits.exceeded("nesting", problem) from None
        self._terms = tuple(linked.terms)
        self._embedded = [node.constraint for node in linked.embedded.values()]
        self.may_take_whole_tokens = any(each.may_take_whole_tokens for each in self._embedded)
        bound = sum(each.footprint for each in self.terminals.values())
        self.footprint = INSTALMENT + 300 * len(text) + bound

    def content(self) -> object:
        digests = sorted((str(name), each.digest or b"") for name, each in self.terminals.items())
        # The files in those folders may have changed since.
        if (self.import_paths and "%import" in self.text) or not all(d for _, d in digests):
            return None
        return self.text, self.syntax, self.start_rule, digests

    def _read(self, text: str) -> tuple[Rules, tuple[Note, ...]]:
        if self.syntax == "gbnf":
            if self.terminals:
                raise ConstraintError("terminals= is for Lark grammars, and this one is GBNF")
            return read_gbnf(text, self.start_rule), ()
        # Imported here because it loads the lark library.
        from guided.grammar.lark.reader import read_lark

        start = "start" if self.start_rule is None else self.start_rule
        return read_lark(text, start, self.terminals, self.import_paths)

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self._reading_notes, *[note for each in self._embedded for note in each.notes])

    def start(self, then: ParserState = END) -> ParserState:
        return (self._alone if then is END else self._followed).before(then)

    def required_tokens(self) -> Iterable[int | str]:
        return [token for each in self._embedded for token in each.required_tokens()]

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return all(always_finishes_with(term, single_bytes) for term in self._terms) and all(
            each.always_finishes_with(single_bytes) for each in self._embedded
        )

    def __repr__(self) -> str:
        return f"Grammar({self.text!r}, {self.syntax!r})"

    def __reduce__(self) -> tuple[partial[Grammar], tuple[str, Syntax]]:
        # Terms are interned, so another process has to build its own.
        rebuild = partial(
            type(self),
            start=self.start_rule,
            terminals=self.terminals,
            import_paths=self.import_paths,
        )
        return rebuild, (self.text, self.syntax)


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
