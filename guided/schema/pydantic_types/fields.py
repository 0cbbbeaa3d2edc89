"""The keys under which Pydantic looks for the fields of a model, a dataclass or a `TypedDict`."""

from __future__ import annotations

from typing import NamedTuple

from guided.schema.pydantic_types.descriptions import Core, Json, Unenforceable, noted

Path = list[str | int]


class _Entry(NamedTuple):
    path: Path
    schema: Json
    is_required: bool


def place_fields(schema: Json, fields: dict[str, Core], config: Core) -> Json:
    """`schema` has the fields under their names. Give each the one key or path that it is read by.

    Its other aliases are barred, or an object that is open could get an unchecked value into it.
    """
    properties, required = schema["properties"], schema.get("required", ())
    paths = {name: paths_of(name, field, config) for name, field in fields.items()}
    entries = [_Entry(paths[name][0], each, name in required) for name, each in properties.items()]
    heads = {entry.path[0] for entry in entries}
    barred = {}
    for name, choices in paths.items():
        for path in choices[name in properties :]:
            if path[0] not in heads:
                barred[path[0]] = False
            elif name in properties and len(path) == 1:
                entries.append(_Entry(path, properties[name], False))
    placed = {**schema, **_container(entries)}
    placed["properties"].update(barred)
    for name, field in fields.items():
        is_optional = field["schema"]["type"] == "default" or field.get("required") is False
        if name not in properties and not is_optional:
            loss = f"{name!r} is left out of the schema, so a validator has to supply it"
            placed = noted(placed, "fields", loss)
    return placed


def named_fields(core: Core) -> dict[str, Core]:
    fields = core["fields"]
    return {each["name"]: each for each in fields} if isinstance(fields, list) else fields


def paths_of(name: str, field: Core, config: Core) -> list[Path]:
    """A plain key comes first, if there is one."""
    alias = field.get("validation_alias")
    paths: list[Path]
    if alias is None or config.get("validate_by_alias") is False:
        return [[name]]
    paths = (
        [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
    )
    if config.get("validate_by_name") or config.get("populate_by_name"):
        paths = [*paths, [name]]
    return sorted(paths, key=lambda path: len(path) > 1)


def _container(entries: list[_Entry]) -> Json:
    """The object or array in which each path's first step leads to its schema."""
    steps = dict.fromkeys(entry.path[0] for entry in entries)
    members = {step: _member([each for each in entries if each.path[0] == step]) for step in steps}
    required = list(dict.fromkeys(entry.path[0] for entry in entries if entry.is_required))
    indexes = [step for step in steps if isinstance(step, int)]
    if not indexes:
        return {"type": "object", "properties": members, "required": required}
    if len(indexes) < len(steps):
        raise Unenforceable("its alias paths read one value both as an object and as an array")
    size = max(max(indexes) + 1, 0) - min(min(indexes), 0)
    items = [members.get(n, members.get(n - size, {})) for n in range(size)]
    least = size if min(indexes) < 0 else max([min(indexes), *map(int, required)]) + 1
    return {"type": "array", "prefixItems": items, "minItems": least, "maxItems": size}


def _member(entries: list[_Entry]) -> Json:
    parts = [entry.schema for entry in entries if len(entry.path) == 1]
    if deeper := [each._replace(path=each.path[1:]) for each in entries if len(each.path) > 1]:
        # A key that leads to no field counts as an extra one.
        parts.append({**_container(deeper), "minProperties": 1, "additionalProperties": False})
    return parts[0] if len(parts) == 1 else {"allOf": parts}
