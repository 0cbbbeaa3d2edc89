"""Random schemas and documents over a few keys and values."""

KEYS = ["a", "b", "ab", "é", ""]
SCALARS = [None, True, False, 0, 1, -1, 12, 1.5, "", "a", "ab", "abc", "é", '"\n', "🦊"]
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
    }
    if may_recurse:
        keywords["$ref"] = (0.1, lambda: "#")
    if depth:
        keywords |= {
            "properties": (0.5, lambda: {key: child() for key in some_keys()}),
            "additionalProperties": (0.4, lambda: rng.choice([False, child()])),
            "items": (0.3, child),
            "prefixItems": (0.1, lambda: [child() for _ in range(rng.randint(1, 2))]),
            "anyOf": (0.2, siblings),
        }
    return {name: make() for name, (chance, make) in keywords.items() if rng.random() < chance}
