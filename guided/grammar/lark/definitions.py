"""Gathers a grammar's definitions through `%import`, `%override` and `%extend`.

Lark's own builder is not used: it forgets where a name was written, and it opens files in the
working directory.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lark import Token

from guided.errors import ConstraintError
from guided.grammar.lark.source import Node, Source, parse, symbols
from guided.util.text import LINE_BREAK, TextError, decode
from guided.util.work import tick


@dataclass(eq=False)
class Scope:
    """One reading of one file. `rename` gives the name that the whole grammar knows a word by."""

    source: Source
    rename: Callable[[str], str] = str
    folder: Path | None = None
    importers: tuple[str, ...] = ()
    definitions: dict[str, Definition] = field(default_factory=dict)
    ignored: list[Definition] = field(default_factory=list)


class Body(NamedTuple):
    options: Node
    scope: Scope


@dataclass(eq=False)
class Definition:
    word: Token
    scope: Scope
    is_terminal: bool
    bodies: list[Body]  # none after %declare; each %extend puts one in front
    parameters: tuple[str, ...] = ()

    def uses(self) -> Iterator[tuple[Token, Scope]]:
        for options, scope in self.bodies:
            yield from ((word, scope) for word in symbols(options) if word not in self.parameters)


class _Import(NamedTuple):
    word: Token
    is_relative: bool
    aliases: dict[str, str]


def read_definitions(text: str, folders: Sequence[Path], bound: Collection[str]) -> Scope:
    """The grammar's own scope, in which every name that is used is defined or `bound`."""
    scope = Scope(Source())
    _fill(scope, parse(text, scope.source), folders)
    for name, definition in scope.definitions.items():
        if not definition.bodies and name not in bound:
            raise definition.scope.source.error(definition.word, _undeclarable(name))
    unused = dict.fromkeys(name for name in bound if name not in scope.definitions)
    for definition in (*scope.definitions.values(), *scope.ignored):
        for word, home in definition.uses():
            tick()
            name = home.rename(word)
            unused.pop(name, None)
            # A terminal is put together within its own file, and a rule in the whole grammar.
            known = home.definitions if definition.is_terminal else scope.definitions
            if name not in known and name not in bound:
                kind = "terminal" if word.type == "TERMINAL" else "rule"
                raise home.source.error(word, f"the {kind} {word.value!r} is not defined")
    for name in bound:
        if name in unused or not isinstance(name, str) or not name.isupper():
            raise ConstraintError(f"terminals= binds {name!r}, which is no terminal of the grammar")
    return scope


def _undeclarable(name: str) -> str:
    if name.strip("_").endswith(("INDENT", "DEDENT")):
        cause = "indentation needs a post-lexer, so it cannot be enforced"
    else:
        cause = "it has no pattern to enforce"
    return f"%declare {name}: {cause}; define it, or bind it to a constraint with terminals="


def _fill(scope: Scope, statements: Sequence[Node], folders: Sequence[Path]) -> None:
    for path, request in _imports(statements).items():
        _import(scope, path, request, folders)
    for statement in statements:
        kind = statement.data
        if kind in ("rule", "term"):
            _define(scope, _definition(statement, scope))
        elif kind == "declare":
            for word in symbols(statement):
                _define(scope, Definition(word, scope, word.type == "TERMINAL", []))
        elif kind in ("override", "extend"):
            _amend(scope, kind, _definition(statement.children[0], scope))
        elif kind == "ignore":
            keyword, options = statement.children
            scope.ignored.append(Definition(keyword, scope, True, [Body(options, scope)]))


def _definition(statement: Node, scope: Scope) -> Definition:
    bodies = [Body(statement.children[-1], scope)]
    if statement.data == "term":
        return Definition(statement.children[0], scope, True, bodies)
    _, word, parameters, _, _ = statement.children
    for place, parameter in enumerate(parameters.children):
        tick()
        if parameter in parameters.children[:place]:
            raise scope.source.error(parameter, f"the parameter {parameter.value!r} comes twice")
    return Definition(word, scope, False, bodies, tuple(map(str, parameters.children)))


def _define(scope: Scope, definition: Definition) -> None:
    tick()
    word = definition.word
    known = scope.definitions.setdefault(scope.rename(word), definition)
    if known is not definition:
        where = f"defined on line {known.word.line}" if known.scope is scope else "imported"
        raise scope.source.error(word, f"{word.value!r} is already {where}: use %override")


def _amend(scope: Scope, directive: str, definition: Definition) -> None:
    word = definition.word
    known = scope.definitions.get(scope.rename(word))
    if known is None or (directive == "extend" and not known.bodies):
        raise scope.source.error(word, f"%{directive}: {word.value!r} is not defined before this")
    if directive == "override":
        scope.definitions[scope.rename(word)] = definition
    elif definition.parameters == known.parameters:
        known.bodies[:0] = definition.bodies
    else:
        raise scope.source.error(word, f"%extend: {word.value!r} has other parameters")


def _imports(statements: Sequence[Node]) -> Mapping[tuple[str, ...], _Import]:
    """What is asked of each file, which is read once for all of it."""
    imports: dict[tuple[str, ...], _Import] = {}
    for statement in statements:
        if statement.data != "import":
            continue
        dotted, *rest = statement.children
        path = dotted.children
        if rest and not isinstance(rest[0], Token):
            aliases = {str(name): str(name) for name in rest[0].children}
        else:
            *path, name = path
            aliases = {str(name): str(rest[0] if rest else name)}
        request = _Import(dotted.children[0], dotted.data == "import_rel", {})
        imports.setdefault(tuple(map(str, path)), request).aliases.update(aliases)
    return imports


def _import(scope: Scope, path: tuple[str, ...], request: _Import, folders: Sequence[Path]) -> None:
    def rename(name: str) -> str:
        hidden = "_" * name.startswith("_") + "__".join((*path, name.removeprefix("_")))
        return scope.rename(request.aliases.get(name, hidden))

    if not path:
        raise scope.source.error(request.word, "%import takes a file and a name, as in common.INT")
    source = Source("/".join(path) + ".lark", scope.source.location(request.word))
    file, statements = _find(source, scope, request, folders)
    identity = str(file or source.name)
    if identity in scope.importers:
        raise scope.source.error(request.word, f"{source.name} imports itself")
    inner = Scope(source, rename, file.parent if file else None, (*scope.importers, identity))
    _fill(inner, statements, folders)

    wanted = [rename(name) for name in request.aliases]
    for name in wanted:
        definition = inner.definitions.get(name)
        if definition is None or scope.definitions.get(name) is definition:
            continue
        if scope.definitions.setdefault(name, definition) is not definition:
            raise scope.source.error(request.word, f"{name!r} is already imported")
        if not definition.is_terminal:
            wanted += [home.rename(word) for word, home in definition.uses()]


def _find(
    source: Source, importer: Scope, request: _Import, folders: Sequence[Path]
) -> tuple[Path | None, Sequence[Node]]:
    """The file, or None for one of Lark's own, and its statements."""
    beside = [importer.folder] if request.is_relative and importer.folder else []
    for folder in (*folders, *beside):
        file = folder / source.name
        try:
            text = decode(file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, TextError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            problem = f"cannot read {source.name}: {cause}"
            raise importer.source.error(request.word, problem) from None
        return file, parse(LINE_BREAK.sub("\n", text), source)
    if not request.is_relative:
        with suppress(OSError):
            return None, _bundled(source.name)
    raise importer.source.error(
        request.word,
        f"cannot find {source.name}: %import reads only Lark's own grammars, such as common, "
        "and the folders in import_paths=",
    )


@cache
def _bundled(name: str) -> Sequence[Node]:
    return parse((pkgutil.get_data("lark", f"grammars/{name}") or b"").decode(), Source())
