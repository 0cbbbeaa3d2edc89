"""Lists the keys of a schema in words, a line each."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Any

from guided.chat.kinds import kind_of, own_words, words_of
from guided.chat.schema_views import View

# A small model does best with each object's keys in place. Past this, a repeat is only named.
_MOST_REPEATED_KEYS = 100
_ROOT = "the whole answer"
_NESTING = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
    *("items", "prefixItems", "additionalItems", "contains", "anyOf", "oneOf"),
    *("then", "else", "dependentSchemas", "dependencies", "required"),
)

# Lines, and in place of a recursive call the iterator that it would run. So any depth will do.
Steps = Iterator[Any]


def key_lines(view: View, indent: str = "") -> Iterator[str]:
    stack = [_Lister().steps(view, "", indent, frozenset())]
    while stack:
        step = next(stack[-1], None)
        if step is None:
            stack.pop()
        elif isinstance(step, str):
            yield step
        else:
            stack.append(step)


class _Lister:
    def __init__(self) -> None:
        self._paths: dict[object, str] = {}  # where each schema was first listed
        self._open: set[object] = set()
        self._with_keys: set[object] = set()
        self._keys = self._repeats = 0

    def steps(
        self, view: View, path: str, indent: str, required: Set[str], is_option: bool = False
    ) -> Steps:
        if getattr(embedded := view.get("format"), "name", None) == "Json":
            yield self.steps(View.of(embedded.arguments[0]), path, indent, frozenset())
        if not (identity := view.identity(*_NESTING)):
            return
        if identity in self._paths:
            self._repeats += len(view.get("properties", ())) or 1
            if identity in self._open or self._repeats > _MOST_REPEATED_KEYS:
                if identity in self._with_keys or view.get("properties"):
                    yield f"{indent}with the same keys as {self._paths[identity] or _ROOT}"
                return
        self._paths.setdefault(identity, path)
        self._open.add(identity)
        before, required = self._keys, required | view.required
        members = _members(view, is_option)
        for key, member in members.items():
            self._keys += 1
            words, optional = words_of(member), "" if key in required else ", optional"
            yield f"{indent}- {key} ({kind_of(member)}{optional}){': ' if words else ''}{words}"
            yield self.steps(member, f"{path}.{key}" if path else key, indent + "  ", frozenset())
        contents = view.contents[: -1 if view.get("properties") and view.values else None]
        yield self._groups(contents, ("first", "then"), path, indent, None)
        yield self._groups(view.options, ("either", "or"), path, indent, required)
        sides = [view.one("then"), view.one("else")]
        for side in filter(
            None, [*sides, *view.named("dependentSchemas", "dependencies").values()]
        ):
            yield from [f"{indent}and in some cases:"] if side.get("properties") else ()
            yield self.steps(side, path, indent, required, is_option=True)
        self._open.remove(identity)
        if self._keys > before:
            self._with_keys.add(identity)

    def _groups(
        self,
        views: list[View],
        words: tuple[str, str],
        path: str,
        indent: str,
        required: Set[str] | None,
    ) -> Steps:
        """Several objects each get a heading."""
        headed = list(filter(_has_keys, views))
        for view in views:
            if len(headed) > 1 and view in headed:
                yield f"{indent}{words[view is not headed[0]]}: {own_words(view)}".rstrip()
            yield self.steps(view, path, indent, required or frozenset(), required is not None)


def _members(view: View, is_option: bool) -> dict[str, View]:
    members = view.named("properties")
    # An option requires keys of the object around it, and an object those of its options.
    if not (is_option or view.options):
        undeclared = sorted(view.required - members.keys())
        members |= dict.fromkeys(undeclared, view.values or view.anything)
    members |= {f"any key matching {k}": v for k, v in view.named("patternProperties").items()}
    return members | (
        {"any other key": view.values} if view.get("properties") and view.values else {}
    )


def _has_keys(view: View) -> bool:
    return any(each.get("properties") for each in [view, *view.contents, *view.options])
