"""Random schemas and documents over a few keys and values."""

KEYS = ["a", "b", "ab", "é", ""]
SCALARS = [None, True, False, 0, 1, -1, 12, 1.5, "", "a", "ab", "abc", "é", '"\n', "🦊"]
PATTERNS = ["^a", "b", "^[ab]{1,2}(?![\\s\\S])", "^[a-z]{2}(?![\\s\\S])", "^(?!ab)", "é"]
BOUNDS = [-1, 0, 1, 1.5, 12]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_document(rng, depth=2):
    kind = rng.choice(["scalar", "scalar", "array", "object"]) if depth else "scalar"
    if kind == "array":
        return [random_document(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    if kind == "object":
        keys = [key for key in [*KEYS, "c"] if rng.random() < 0.3]
        return {key: random_document(rng, depth - 1) for key in keys}
    return rng.choice(SCALARS)


def random_schema(rng, depth=2, may_recurse=False):
    if rng.random() < 0.08:
        return rng.random() < 0.6

    def child():
        return random_schema(rng, depth - 1, may_recurse=True)

    def siblings():
        return [random_schema(rng, depth - 1, may_recurse) for _ in range(rng.randint(1, 3))]

    def some_keys():
        return [key for key in KEYS if rng.random() < 0.35]

    keywords = {
        "type": (0.6, lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 2), "object"])),
        "enum": (0.1, lambda: [random_document(rng, 1) for _ in range(rng.randint(1, 4))]),
        "const": (0.03, lambda: random_document(rng, 1)),
        "required": (0.2, some_keys),
        "minLength": (0.1, lambda: rng.randint(0, 3)),
        "maxLength": (0.2, lambda: rng.randint(0, 4)),
        "minItems": (0.1, lambda: rng.randint(0, 2)),
        "maxItems": (0.2, lambda: rng.randint(0, 3)),
        "pattern": (0.1, lambda: rng.choice(PATTERNS)),
        "minimum": (0.1, lambda: rng.choice(BOUNDS)),
        "maximum": (0.1, lambda: rng.choice(BOUNDS)),
        "exclusiveMinimum": (0.04, lambda: rng.choice(BOUNDS)),
        "multipleOf": (0.06, lambda: rng.choice([2, 3, 0.5])),
        "uniqueItems": (0.12, lambda: True),
        "minProperties": (0.08, lambda: rng.randint(0, 3)),
        "maxProperties": (0.08, lambda: rng.randint(0, 3)),
        "dependentRequired": (0.06, lambda: {rng.choice(KEYS): some_keys()}),
    }
    if may_recurse:
        keywords["$ref"] = (0.1, lambda: "#")
    if depth:
        keywords |= {
            "properties": (0.5, lambda: {key: child() for key in some_keys()}),
            "additionalProperties": (0.4, lambda: rng.choice([False, child()])),
            "items": (0.3, child),
            "prefixItems": (0.1, lambda: [child() for _ in range(rng.randint(1, 2))]),
            "anyOf": (0.12, siblings),
            "allOf": (0.1, siblings),
            "oneOf": (0.15, siblings),
            "not": (0.15, lambda: siblings()[0]),
            "if": (0.1, lambda: siblings()[0]),
            "then": (0.5, lambda: siblings()[0]),
            "else": (0.3, lambda: siblings()[0]),
            "dependentSchemas": (0.05, lambda: {rng.choice(KEYS): siblings()[0]}),
            "patternProperties": (0.12, lambda: {key: child() for key in rng.sample(PATTERNS, 2)}),
            "propertyNames": (0.08, lambda: random_schema(rng, 0)),
            "contains": (0.12, child),
            "minContains": (0.15, lambda: rng.randint(0, 2)),
            "maxContains": (0.15, lambda: rng.randint(0, 2)),
            "unevaluatedProperties": (0.08, lambda: rng.choice([False, child()])),
            "unevaluatedItems": (0.06, lambda: rng.choice([False, child()])),
        }
    return {name: make() for name, (chance, make) in keywords.items() if rng.random() < chance}
