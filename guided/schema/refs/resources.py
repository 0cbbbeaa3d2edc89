"""The resources of a schema document: the parts that have a URI, and the anchors in them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from guided.errors import ConstraintError
from guided.schema.pointers import Place
from guided.schema.refs.uris import join

# Keywords whose value is a schema or an array of them, and those that map names to schemas.
# An id anywhere else, such as in an `enum`, is data.
APPLICATORS = frozenset(["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"])
APPLICATORS |= {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
APPLICATORS |= {"additionalProperties", "unevaluatedProperties", "propertyNames"}
SCHEMA_MAPS = frozenset(
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"]
)
SCOPE_KEYWORDS = frozenset(["$id", "id", "$schema"])
# `$recursiveAnchor` acts as a dynamic anchor with a name that no other can have.
RECURSIVE_ANCHOR = ""

_NAMING_KEYWORDS = SCOPE_KEYWORDS | {"$anchor", "$dynamicAnchor"}
_DRAFT = re.compile(r"json-schema\.org/draft[-/]0?([0-7]|2019|2020)(?!\d)")
# Draft 5 changed only the wording of draft 4, and drafts 0 to 2 are as foreign as draft 3.
_SAME_AS = {0: 3, 1: 3, 2: 3, 5: 4}
# A dict that contains itself can take a new relative URI at every level.
_MAX_URIS_OF_ONE_SCHEMA = 100


class Location(NamedTuple):
    source: object
    resource: Resource
    draft: int | None
    place: Place


class Resource:
    """A document, or a subschema with an id.

    An id is *doubtful* where validators disregard it but its author may have meant it: `id` in a
    document with no `$schema`, or an id below an unknown keyword. References then go by `firm`,
    the nearest resource that is not, and by the doubtful id only if that leads nowhere.
    """

    def __init__(
        self, source: object, uri: str, draft: int | None, parent: Resource | None, doubtful: bool
    ) -> None:
        self.source = source
        self.uri = uri
        self.draft = draft
        self.parent = parent
        self._firm = parent.firm if parent and doubtful else None  # not itself, which is a cycle
        self.place: Place = uri  # until a scan finds it in its document
        self.is_scanned = False
        self.anchors: dict[str, list[Location]] = {}
        self.dynamic_anchors: dict[str, Location] = {}
        self.children: list[Resource] = []

    @property
    def firm(self) -> Resource:
        return self._firm or self

    @property
    def location(self) -> Location:
        return Location(self.source, self, self.draft, self.place)


class Catalogue:
    """Finds resources by URI. A resource is scanned only when a reference needs it."""

    def __init__(self, document: object, documents: Mapping[str, object]) -> None:
        self._documents = documents
        self._embedded: dict[int, dict[str, Resource]] = {}
        self._below_unknown_keywords: set[int] = set()
        self.root = _document(document, "", None)
        self.root.place = None
        self._own: dict[str, list[Resource]] | None = None
        self._given: dict[str, Resource] | None = None
        self._inside_given: dict[str, list[Resource]] | None = None

    def enter(
        self, resource: Resource, draft: int | None, source: dict[str, Any]
    ) -> tuple[Resource, int | None]:
        """The resource and draft in force inside `source`, a subschema of `resource`."""
        if source is resource.source:
            return resource, resource.draft
        is_undeclared = draft is None or resource.firm is not resource
        draft = declared_draft(source, draft)
        keyword, identifier = _identifier(source, draft)
        address = identifier.partition("#")[0]
        if not address or (source.get("$ref") is not None and draft in (4, 6, 7)):
            return resource, draft
        doubtful = (keyword == "id" and is_undeclared) or id(source) in self._below_unknown_keywords
        uri = join((resource if doubtful else resource.firm).uri, address)
        if uri == resource.uri:
            return resource, draft
        known = self._embedded.setdefault(id(source), {})
        if uri not in known:
            if len(known) >= _MAX_URIS_OF_ONE_SCHEMA:
                raise ConstraintError(
                    f"the schema with the {keyword!r} {identifier!r} stands under more than "
                    f"{_MAX_URIS_OF_ONE_SCHEMA} base URIs: make it absolute"
                )
            known[uri] = Resource(source, uri, draft, resource, doubtful)
        return known[uri], draft

    def doubt(self, source: object) -> None:
        self._below_unknown_keywords.add(id(source))

    def find(self, uri: str) -> list[Resource]:
        """Every resource with this URI, from the nearest place that has one."""
        if uri == self.root.uri:
            return [self.root]
        if self._own is None:
            self._own = self._by_uri([self.root])
        if uri in self._own:
            return self._own[uri]
        if self._given is None:
            self._given = {}
            for name, document in self._documents.items():
                address = join("", name.partition("#")[0])
                self._given[address] = _document(document, address, self.root.draft)
        if uri in self._given:
            return [self._given[uri]]
        if self._inside_given is None:
            self._inside_given = self._by_uri(list(self._given.values()))
        return self._inside_given.get(uri, [])

    def locate(self, resource: Resource) -> Location:
        if resource.parent is not None:
            unscanned = []
            above: Resource | None = resource.parent
            while above is not None and not above.firm.is_scanned:
                unscanned.append(above)
                above = above.firm.parent
            for above in reversed(unscanned):
                self.scan(above)
        return resource.location

    def scan(self, resource: Resource) -> None:
        """Fills in the anchors and children of a resource, short of the firm ones inside it."""
        firm = resource.firm
        if firm.is_scanned or not isinstance(firm.source, dict):
            return
        firm.is_scanned = True
        if firm.source.get("$recursiveAnchor") is True:
            firm.dynamic_anchors[RECURSIVE_ANCHOR] = firm.location
        seen = set()
        queue = [(firm.source, firm, firm.draft, firm.place)]
        for source, owner, draft, place in queue:
            if id(source) in seen:
                continue
            seen.add(id(source))
            if not _NAMING_KEYWORDS.isdisjoint(source):
                outer = owner
                owner, draft = self.enter(outer, draft, source)
                if owner is not outer:
                    owner.place = place
                    firm.children.append(owner)
                    if owner.firm is not firm:
                        continue
                _add_anchors(source, Location(source, owner, draft, place))
            queue += [(child, owner, draft, at) for child, at in subschemas(source, place)]

    def _by_uri(self, resources: list[Resource]) -> dict[str, list[Resource]]:
        found: dict[str, list[Resource]] = {}
        seen = set()
        for resource in resources:
            if resource not in seen:
                seen.add(resource)
                found.setdefault(resource.uri, []).append(resource)
                self.scan(resource)
                resources += resource.children
        return {uri: [r for r in same if r.firm is r] or same for uri, same in found.items()}


def declared_draft(source: dict[str, Any], default: int | None) -> int | None:
    declared = source.get("$schema")
    if isinstance(declared, str) and (match := _DRAFT.search(declared)):
        number = int(match[1])
        return _SAME_AS.get(number, number)
    return default


def _document(source: object, uri: str, draft: int | None) -> Resource:
    own_uri = uri
    if isinstance(source, dict):
        draft = declared_draft(source, draft)
        if address := _identifier(source, draft)[1].partition("#")[0]:
            own_uri = join(uri, address)
    resource = Resource(source, own_uri, draft, None, doubtful=False)
    resource.place = uri
    return resource


def _identifier(source: dict[str, Any], draft: int | None) -> tuple[str, str]:
    keyword = "id" if draft in (3, 4) or (draft is None and "$id" not in source) else "$id"
    identifier = source.get(keyword)
    return keyword, identifier if isinstance(identifier, str) else ""


def _add_anchors(source: dict[str, Any], location: Location) -> None:
    names = [source.get("$anchor"), source.get("$dynamicAnchor")]
    if source.get("$ref") is None or location.draft not in (4, 6, 7):
        names.append(unquote(_identifier(source, location.draft)[1].partition("#")[2]))
    for resource in {location.resource, location.resource.firm}:
        for name in names:
            if name and isinstance(name, str):
                resource.anchors.setdefault(name, []).append(location)
                if name == source.get("$dynamicAnchor"):
                    resource.dynamic_anchors.setdefault(name, location)


def subschemas(source: dict[str, Any], place: Place) -> Iterator[tuple[dict[str, Any], Place]]:
    for keyword, value in source.items():
        if keyword in APPLICATORS:
            if isinstance(value, dict):
                yield value, (place, keyword)
            elif isinstance(value, (list, tuple)):
                for number, entry in enumerate(value):
                    if isinstance(entry, dict):
                        yield entry, (place, keyword, number)
        elif keyword in SCHEMA_MAPS and isinstance(value, dict):
            for name, entry in value.items():
                if isinstance(entry, dict):
                    yield entry, (place, keyword, name)
