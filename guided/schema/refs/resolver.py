"""Resolves `$ref`, `$dynamicRef` and `$recursiveRef`. Nothing is fetched and no file is opened."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias
from urllib.parse import unquote

from guided.errors import ConstraintError, brief
from guided.schema.pointers import Place, pointer, refusal
from guided.schema.refs.resources import (
    APPLICATORS,
    RECURSIVE_ANCHOR,
    SCHEMA_MAPS,
    SCOPE_KEYWORDS,
    Catalogue,
    Location,
    Resource,
)
from guided.schema.refs.uris import join

__all__ = ["SCOPE_KEYWORDS", "Resolver", "Scope"]

# For each dynamic anchor, the outermost resource on the way here that defines it. That is all a
# dynamic reference can see of the way, and unlike the way itself it has finitely many values.
_Bindings: TypeAlias = frozenset[tuple[str, Resource]]
_UNBOUND: _Bindings = frozenset()
_MAX_BINDINGS = 1000


class Scope:
    """What the meaning of a subschema depends on, besides its own text. Interned per resolver."""

    __slots__ = ("bindings", "draft", "resource", "targets")

    def __init__(self, resource: Resource, draft: int | None, bindings: _Bindings) -> None:
        self.resource = resource
        self.draft = draft
        self.bindings = bindings
        self.targets: dict[str, tuple[object, Scope, Place]] = {}


class _UnresolvedError(Exception):
    """Says why a reference leads nowhere, in a clause that follows it."""


class Resolver:
    def __init__(self, document: object, documents: Mapping[str, object] | None = None) -> None:
        if documents is not None and not (
            isinstance(documents, Mapping) and all(isinstance(uri, str) for uri in documents)
        ):
            raise ConstraintError(
                f"`documents` must map URIs to schemas, not be {brief(documents)}"
            )
        self._catalogue = Catalogue(document, documents or {})
        self._scopes: dict[tuple[Resource, int | None, _Bindings], Scope] = {}
        self._bindings: set[_Bindings] = set()
        root = self._catalogue.root
        self.root = self._scope(root, root.draft, _UNBOUND)

    def clear(self) -> None:
        """Break the cycles that references make, which would keep the document alive."""
        for scope in self._scopes.values():
            scope.targets.clear()

    def enter(self, scope: Scope, source: dict[str, Any]) -> Scope:
        """The scope inside `source`. Entering it a second time changes nothing."""
        resource, draft = self._catalogue.enter(scope.resource, scope.draft, source)
        return self._move(scope, resource, draft)

    def resolve(
        self, scope: Scope, keyword: str, reference: object, place: Place
    ) -> tuple[object, Scope, Place]:
        """The target of a reference, the scope inside the target, and its place."""
        if not isinstance(reference, str):
            raise refusal(place, keyword, f"must be a string, not {brief(reference)}")
        if keyword == "$ref" and (known := scope.targets.get(reference)):
            return known
        try:
            target = self._look_up(scope.resource, reference)
        except _UnresolvedError as cause:
            raise refusal(place, keyword, f"points to {reference!r}, {cause}") from None
        if keyword != "$ref":
            name = unquote(reference.partition("#")[2])
            if (name == RECURSIVE_ANCHOR) == (keyword == "$recursiveRef"):
                target = self._outermost(scope, name, target)
        result = target.source, self._move(scope, target.resource, target.draft), target.place
        if keyword == "$ref":
            scope.targets[reference] = result
        return result

    def _look_up(self, base: Resource, reference: str) -> Location:
        try:
            return self._look_up_from(base.firm, reference)
        except _UnresolvedError:
            if base.firm is base:
                raise
        return self._look_up_from(base, reference)

    def _look_up_from(self, resource: Resource, reference: str) -> Location:
        address, _, fragment = reference.partition("#")
        if address and (uri := join(resource.uri, address)) != resource.uri:
            # A caller may well list a document under the very name that the reference uses.
            found = self._catalogue.find(uri) or self._catalogue.find(join("", address))
            if not found:
                raise _UnresolvedError(
                    f"but the document {uri!r} was not given: nothing is fetched, "
                    "so pass it in `documents`"
                )
            resource = _only([resource.location for resource in found]).resource
        start = self._catalogue.locate(resource)
        fragment = unquote(fragment)
        if not fragment or fragment[0] == "/":
            return self._follow(start, fragment.split("/")[1:])
        self._catalogue.scan(resource)
        if fragment not in resource.anchors:
            raise _UnresolvedError(f"but no schema there has the anchor {fragment!r}")
        return _only(resource.anchors[fragment])

    def _follow(self, start: Location, steps: list[str]) -> Location:
        target, resource, draft, place = start
        at_schema = is_known = True
        for step in steps:
            if "~" in step:
                step = step.replace("~1", "/").replace("~0", "~")
            if isinstance(target, dict) and step in target:
                target = target[step]
            elif isinstance(target, (list, tuple)) and _is_index(step, len(target)):
                target = target[int(step)]
            else:
                raise _UnresolvedError("which does not exist")
            place = (place, step)
            if not at_schema:
                at_schema = True
            elif step in SCHEMA_MAPS or isinstance(target, (list, tuple)):
                at_schema = False
                is_known = is_known and (step in SCHEMA_MAPS or step in APPLICATORS)
            elif step not in APPLICATORS:
                is_known = False
            if at_schema and isinstance(target, dict) and not SCOPE_KEYWORDS.isdisjoint(target):
                if not is_known:
                    self._catalogue.doubt(target)
                resource, draft = self._catalogue.enter(resource, draft, target)
                if resource.source is target:
                    resource.place = place
        return Location(target, resource, draft, place)

    def _outermost(self, scope: Scope, name: str, target: Location) -> Location:
        """A reference is dynamic only if it first lands on a dynamic anchor of its own name."""
        self._catalogue.scan(target.resource)
        anchor = target.resource.firm.dynamic_anchors.get(name)
        if anchor is None or anchor.source is not target.source:
            return target
        root = self._catalogue.root
        self._catalogue.scan(root)
        owner = root if name in root.dynamic_anchors else dict(scope.bindings).get(name)
        return target if owner is None else owner.dynamic_anchors[name]

    def _move(self, scope: Scope, resource: Resource, draft: int | None) -> Scope:
        if resource is scope.resource and draft == scope.draft:
            return scope
        bindings = scope.bindings
        # The root is always outermost, so it needs no binding, and mostly no scan.
        if resource.firm is not self._catalogue.root and draft not in (4, 6, 7):
            bindings = self._bind(bindings, resource.firm)
        return self._scope(resource, draft, bindings)

    def _bind(self, bindings: _Bindings, resource: Resource) -> _Bindings:
        self._catalogue.locate(resource)
        self._catalogue.scan(resource)
        if not resource.dynamic_anchors:
            return bindings
        bound = {name for name, _ in bindings} | self._catalogue.root.dynamic_anchors.keys()
        bindings |= {(name, resource) for name in resource.dynamic_anchors if name not in bound}
        self._bindings.add(bindings)
        if len(self._bindings) > _MAX_BINDINGS:
            raise refusal(
                resource.place,
                "$dynamicAnchor",
                f"combines with other dynamic anchors in more than {_MAX_BINDINGS} ways",
            )
        return bindings

    def _scope(self, resource: Resource, draft: int | None, bindings: _Bindings) -> Scope:
        key = resource, draft, bindings
        scope = self._scopes.get(key)
        if scope is None:
            if draft == 3:
                raise refusal(
                    self._catalogue.locate(resource).place,
                    "$schema",
                    "names a draft older than 4, which is not supported",
                )
            scope = self._scopes[key] = Scope(*key)
        return scope


def _only(candidates: list[Location]) -> Location:
    first = candidates[0]
    for other in candidates[1:]:
        if other.source is not first.source and repr(other.source) != repr(first.source):
            raise _UnresolvedError(
                f"which names both {pointer(first.place)} and {pointer(other.place)}"
            )
    return first


def _is_index(step: str, length: int) -> bool:
    return step.isascii() and step.isdecimal() and len(step) < 20 and int(step) < length
