"""Random regular expressions over a few characters, and `re` as their judge."""

import itertools
import re
import sys
import warnings

ALPHABET = "abA \né"
# Earlier releases lack atomic groups, or get possessive repeats wrong.
RE_HAS_ATOMIC_GROUPS = sys.version_info >= (3, 11, 5)

CHARACTERS = [
    *"aaabbbA.é",
    *["É", "[ab]", "[^a]", "[]a-]", "[A-b]", r"[\W\D]", r"[^\Wb]", r"[\x00-é]", r"\ ", r"\n"],
    *[r"\w", r"\W", r"\s", r"\S", r"\D", r"\141", r"\u00e9", r"\N{SPACE}"],
]
ANCHORS = ["^", "$", r"\A", r"\Z", r"\b", r"\B"]
COUNTS = ["*", "*", "+", "?", "{2}", "{,2}", "{1,3}", "{2,}", "{2,3}", "{0}"]
GROUPS = ["(", "(?:", "(?i:", "(?-i:", "(?s:", "(?m:", "(?u:", "(?a:", "(?iu:", "(?x: ", "((?#c)"]
GLOBAL_FLAGS = ["", "", "", "(?i)", "(?s)", "(?m)", "(?ms)", "(?u)", "(?iu)", "(?x) "]
FRAGMENTS = [
    *"ab1078,-^$.*+?|(())[[]]{}\\\\ #\n:<>=!PNxuiAZBdwé",
    *["(?", "(?:", "(?#", "(?P<", "(?P<a>", "(?<=", "(?!", "(?x:", "(?i", "(?-", "{1", "{,", "2}"],
]


def random_pattern(rng, depth=3):
    return rng.choice(GLOBAL_FLAGS) + _expression(rng, depth)


def random_fragments(rng):
    """Mostly malformed, to find where two parsers part ways."""
    return rng.choice(GLOBAL_FLAGS) + "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 8)))


def _expression(rng, depth):
    return "|".join(
        "".join(_piece(rng, depth) for _ in range(rng.choice([1, 1, 2, 2, 3, 0])))
        for _ in range(rng.choice([1, 1, 2]))
    )


def _piece(rng, depth):
    kinds = ["character"] * 4 + ["anchor"]
    if depth:
        kinds += ["group", "group", "ahead", "behind"] + ["atomic"] * RE_HAS_ATOMIC_GROUPS
    kind = rng.choice(kinds)
    if kind == "anchor":
        return rng.choice(ANCHORS)
    if kind == "character":
        atom = rng.choice(CHARACTERS)
    elif kind == "behind":
        atom = rng.choice(["(?<=", "(?<!"]) + _fixed_width(rng, depth - 1) + ")"
    else:
        openings = {"group": GROUPS, "ahead": ["(?=", "(?!"], "atomic": ["(?>"]}[kind]
        atom = rng.choice(openings) + _expression(rng, depth - 1) + ")"
    if rng.choice([False, True]):
        return atom + rng.choice(COUNTS) + rng.choice(["", "", "?"] + ["+"] * RE_HAS_ATOMIC_GROUPS)
    return atom


def _fixed_width(rng, depth):
    width = rng.randint(0, 2)
    options = []
    for _ in range(rng.randint(1, 2)):
        parts = [rng.choice(CHARACTERS) for _ in range(width)]
        assertion = rng.choice(["", "", rng.choice(ANCHORS), f"(?={_expression(rng, depth)})"])
        parts.insert(rng.randint(0, width), assertion)
        options.append("".join(parts))
    return "|".join(options)


def compile_as_guided_reads(pattern):
    """The equivalent `re.Pattern`, or None if `re` rejects the pattern."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        warnings.simplefilter("error", DeprecationWarning)
        try:
            try:
                return re.compile(pattern, re.ASCII)
            except ValueError:  # the pattern says (?u)
                return re.compile(pattern)
        except (re.error, ValueError, OverflowError, DeprecationWarning):
            return None


def all_texts(alphabet, longest):
    lengths = range(longest + 1)
    return ["".join(chars) for n in lengths for chars in itertools.product(alphabet, repeat=n)]
