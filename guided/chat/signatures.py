"""Reads the parameters of a function, a class or any other callable."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NamedTuple

from guided.chat.docstrings import read_docstring
from guided.errors import ConstraintError


class Parameter(NamedTuple):
    name: str
    hint: Any
    default: Any  # `...` if it is required, and `UNSHOWN` if the callable has no value to show
    description: str = ""


class Signature(NamedTuple):
    name: str
    description: str
    parameters: list[Parameter]


UNSHOWN = object()


def read_signature(function: Callable[..., Any]) -> Signature:
    """The parameters that a model fills in, which `function(**arguments)` must take."""
    inner, fixed = function, {}
    if isinstance(function, functools.partial):
        inner, fixed = function.func, function.keywords
    try:
        # `inspect` would look through a partial that has been given its function's attributes.
        given = getattr(function, "args", ()) if inner is not function else ()
        declared = inspect.signature(functools.partial(inner, *given, **fixed)).parameters
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"cannot read its signature: {error}") from None
    inner = inspect.unwrap(inner)
    parameters = [
        parameter
        for each in declared.values()
        if each.name not in fixed
        for parameter in _parameters(each, inner)
        if parameter.name not in fixed
    ]
    if declared and not parameters and not fixed:
        raise ConstraintError(
            "it takes only *args or **kwargs, which tell a model nothing: name its parameters, "
            "and use functools.wraps in any decorator"
        )
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    description, notes = _documentation(function, inner)
    described = [
        each._replace(description=_annotated_words(each.hint) or notes.get(each.name, ""))
        for each in parameters
    ]
    return Signature(name, description, described)


def _parameters(parameter: inspect.Parameter, owner: Any) -> Iterator[Parameter]:
    name, default = parameter.name, parameter.default
    if parameter.kind is parameter.POSITIONAL_ONLY:
        raise ConstraintError(f"{name!r} is positional-only, and a call's arguments have names")
    if name == "self" and parameter.annotation is parameter.empty:
        raise ConstraintError("it takes 'self': pass the method of an instance")
    if parameter.kind is parameter.VAR_KEYWORD:
        if "Unpack[" in str(parameter.annotation):
            yield from _keys(*typing.get_args(_resolved(parameter, owner)))
    elif parameter.kind is not parameter.VAR_POSITIONAL:
        yield Parameter(
            name, _resolved(parameter, owner), ... if default is parameter.empty else default
        )


def _keys(typed_dict: Any) -> Iterator[Parameter]:
    for name, hint in _hints(typed_dict, None, typed_dict.__name__).items():
        is_required = name in typed_dict.__required_keys__
        # `__required_keys__` misses these where annotations are strings.
        while (mark := getattr(typing.get_origin(hint), "_name", "")) in _QUALIFIERS:
            is_required = _QUALIFIERS[mark] or (is_required and mark == "ReadOnly")
            (hint,) = typing.get_args(hint)
        yield Parameter(name, hint, ... if is_required else UNSHOWN)


_QUALIFIERS = {"Required": True, "NotRequired": False, "ReadOnly": False}


def _resolved(parameter: inspect.Parameter, owner: Any) -> Any:
    """One hint at a time, since those that a model never fills in need not resolve."""
    if parameter.annotation is parameter.empty:
        return Any
    module = sys.modules.get(getattr(owner, "__module__", ""))
    names = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    names = names | {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    hint = _hints(holder, names, repr(parameter.name))[parameter.name]
    return hint.type if isinstance(hint, dataclasses.InitVar) else hint


def _hints(holder: Any, names: dict[str, Any] | None, what: str) -> dict[str, Any]:
    try:
        return typing.get_type_hints(holder, names, include_extras=True)
    except Exception as error:  # A hint in a string is the caller's code, and may raise anything.
        raise ConstraintError(f"cannot read the type of {what}: {error}") from None


def _annotated_words(hint: Any) -> str:
    """The text in `Annotated[type, "text"]`, which may be one member of a union."""
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        texts = [getattr(each, "documentation", each) for each in members[1:]]
        return " ".join(each for each in texts if isinstance(each, str))
    is_union = origin in (typing.Union, UnionType)
    return " ".join(filter(None, map(_annotated_words, members))) if is_union else ""


def _documentation(function: Any, inner: Any) -> tuple[str, dict[str, str]]:
    """A class, or a callable object, may have some in its own docstring and some in a method's."""
    owners = [function] if "__doc__" in getattr(function, "__dict__", ()) else []
    owners.append(inner)
    if not inspect.isroutine(inner):
        method = inner.__init__ if inspect.isclass(inner) else inner.__call__
        owners += [method] if inspect.isroutine(method) and hasattr(method, "__code__") else []
    description = ""
    notes: dict[str, str] = {}
    for owner in reversed(owners):
        # `getdoc` would give a class's method the docstring of `object`'s.
        text = inspect.getdoc(owner) if owner is inner else inspect.cleandoc(owner.__doc__ or "")
        words, more = read_docstring(text or "")
        is_made_up = inspect.isclass(owner) and words.startswith(f"{owner.__name__}(")
        description = description if is_made_up else words or description
        notes |= more
    return description, notes
