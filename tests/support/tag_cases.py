"""Short ways to write structural tags, and a vocabulary with the tokens that tool calls use."""

import functools
import re

import guided
from driving import masks_accept

MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
# Pieces of calls, and tokens that run from one part of a call into the next.
WORDS = [
    *MARKERS,
    *['{"name": ', '{"', '": ', '", "', "}}", '"}', "}\n", ">\n", "><", "\n\n", "\n</", ".<"],
    *["<parameter=", "</parameter>", "<function=", "</function>", "city>", "=a>", "a>", "aa", "é"],
]
TOKENS = [*(bytes([byte]) for byte in range(256)), *(word.encode() for word in WORDS)]
END = len(TOKENS)


@functools.cache
def vocabulary(special=False):
    """With `special`, the markers are special tokens and have no text."""
    named = {name: TOKENS.index(name.encode()) for name in MARKERS if special}
    tokens = [None if number in named.values() else text for number, text in enumerate(TOKENS)]
    return guided.Vocabulary([*tokens, None], [END], special_tokens=named)


def tokenise(text):
    """Markers first, as a tokenizer finds its added tokens, and then the longest each time."""
    tokens = []
    for piece in re.split(f"({'|'.join(MARKERS)})", text):
        data = piece.encode()
        while data:
            found = max((t for t in TOKENS[256:] if data.startswith(t)), key=len, default=data[:1])
            tokens.append(TOKENS.index(found))
            data = data[len(found) :]
    return tokens


def judge(tag, special=False, **options):
    """A function that says whether `tag` allows a text."""
    index = guided.compile(guided.StructuralTag(tag, **options), vocabulary(special))
    return lambda text: masks_accept(index, vocabulary(special), tokenise(text))


def form(kind, **fields):
    return {"type": kind, **fields}


def const(value):
    return form("const_string", value=value)


def token(name):
    return form("token", token=name)


def tag(begin, content, end):
    return form("tag", begin=begin, content=content, end=end)


def sequence(*elements):
    return form("sequence", elements=list(elements))


def triggered(triggers, tags, **fields):
    return form("triggered_tags", triggers=triggers, tags=tags, **fields)


def schema(json_schema, **fields):
    return form("json_schema", json_schema=json_schema, **fields)


ANY_TEXT = form("any_text")
