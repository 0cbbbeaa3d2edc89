"""Whether a schema's notes explain the loss of one valid document. It does not ask guided."""

import itertools
import re
from urllib.parse import unquote

IN_PLACE = ["not", "if", "then", "else"]
LISTS_IN_PLACE = ["allOf", "anyOf", "oneOf"]


def explains(note, schema, document):
    """Whether `document` has, where `note` points, a value of the kind that it says is lost."""
    found = re.fullmatch(r"#(.*?): (uniqueItems|oneOf|not): narrowed: (.*)", note)
    if not found:
        return False
    pointer, keyword, loss = found.groups()
    place = schema
    for step in unquote(pointer).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        place = place[int(key) if isinstance(place, list) else key]
    values = [value for each, value in reached(schema, document, schema) if each is place]
    if keyword == "uniqueItems":
        return any(isinstance(each, list) and is_lost(each, loss) for each in values)
    # The note does not say which ways to differ are kept, but only a container has so many.
    return any(isinstance(each, (list, dict)) for each in values)


def is_lost(items, loss):
    arrays, objects = ([each for each in items if type(each) is kind] for kind in (list, dict))
    if key := re.fullmatch("objects must differ in the value of one key, here '(.*)'", loss):
        values = [each.get(key[1], ...) for each in objects]
        return has_repeat(values) or sum(isinstance(each, (list, dict)) for each in values) > 1
    return {
        "at most one item is an array": len(arrays) > 1,
        "at most one item is an object": len(objects) > 1,
        "where it must fail, a repeated item is not the reason": has_repeat(items),
        "until 'contains' is met, an array or object that does not meet it may be left out": bool(
            arrays or objects
        ),
        "an array is left out, since its required items could run out of values": bool(items),
    }[loss]


def has_repeat(values):
    # In Python, True is 1.
    return any(type(a) is type(b) and a == b for a, b in itertools.combinations(values, 2))


def reached(schema, value, root):
    """Each subschema that may be asked about a part of `value`, with that part."""
    if not isinstance(schema, dict):
        return
    yield schema, value
    below = [(schema.get(keyword), value) for keyword in IN_PLACE]
    below += [(each, value) for keyword in LISTS_IN_PLACE for each in schema.get(keyword, ())]
    if "$ref" in schema:
        assert schema["$ref"] == "#"
        below.append((root, value))
    if isinstance(value, list):
        prefix = schema.get("prefixItems", [])
        below += zip(prefix, value, strict=False)
        for keyword in "items", "unevaluatedItems":
            below += [(schema.get(keyword), item) for item in value[len(prefix) :]]
        below += [(schema.get("contains"), item) for item in value]
    for key, member in value.items() if isinstance(value, dict) else ():
        patterns = schema.get("patternProperties", {})
        own = [each for pattern, each in patterns.items() if re.search(pattern, key)]
        own += [each for name, each in schema.get("properties", {}).items() if name == key]
        others = [schema.get("additionalProperties"), schema.get("unevaluatedProperties")]
        below += [(each, member) for each in own or others]
        below.append((schema.get("dependentSchemas", {}).get(key), value))
    for each, part in below:
        yield from reached(each, part, root)
