"""Random grammars in two dialects, each with its short texts, worked out from sets alone."""

import itertools
from typing import NamedTuple

import guided
from driving import allowed

LETTERS = "abc"
LONGEST = 5
ALL = {"".join(each) for n in range(LONGEST + 1) for each in itertools.product(LETTERS, repeat=n)}
TOKENS = sorted(sorted(text.encode() for text in ALL if 0 < len(text) <= 3), key=len)
OTHER_BYTES = [bytes([byte]) for byte in range(256) if chr(byte) not in LETTERS]
END = len(TOKENS) + len(OTHER_BYTES)
VOCABULARY = guided.Vocabulary([*TOKENS, *OTHER_BYTES, None], [END])


class Piece(NamedTuple):
    source: str
    texts: set


def joined(first, second):
    return {a + b for a in first for b in second if len(a + b) <= LONGEST}


def repeated(texts, least, most):
    found, rounds = set(), {""}
    for count in range(min(most, least + LONGEST) + 1):
        found |= rounds if count >= least else set()
        rounds = joined(rounds, texts)
    return found


def earliest(texts):
    return {text for text in texts if not any(text[:cut] in texts for cut in range(len(text)))}


def runs_of(chunks):
    runs = {"".join(chunks[a:b]) for a in range(len(chunks) + 1) for b in range(len(chunks) + 1)}
    return {run for run in runs if len(run) <= LONGEST}


def word(rng):
    return "".join(rng.choices(LETTERS, k=rng.randint(1, 2)))


def combined(rng, leaf, depth):
    """Sequences, options and repeats, which both dialects spell alike."""
    kind = rng.choice(["leaf", "sequence", "sequence", "options", "repeat"]) if depth else "leaf"
    if kind == "leaf":
        return leaf()
    first = combined(rng, leaf, depth - 1)
    if kind == "repeat":
        counts = {"?": (0, 1), "*": (0, 99), "+": (1, 99), "{2}": (2, 2), "{1,3}": (1, 3)}
        sign = rng.choice(list(counts))
        return Piece(f"({first.source}){sign}", repeated(first.texts, *counts[sign]))
    second = combined(rng, leaf, depth - 1)
    if kind == "options":
        return Piece(f"({first.source} | {second.source})", first.texts | second.texts)
    return Piece(f"{first.source} {second.source}", joined(first.texts, second.texts))


PATTERNS = {
    "[ab]+": repeated({"a", "b"}, 1, 99),
    "a|ab": {"a", "ab"},
    "[a-c]*": ALL,
    "(?:bc)?": {"", "bc"},
    "[a-c]{1,2}c": joined(repeated(set(LETTERS), 1, 2), {"c"}),
}


def llguidance_grammar(rng):
    """Also says whether a lazy terminal may take texts from its rivals."""
    lines, lazy = [], []

    def literal():
        kind, text = rng.choice(["string", "string", "regex", "regex", "substring"]), word(rng)
        if kind == "regex":
            pattern = rng.choice(list(PATTERNS))
            return Piece(f"/{pattern}/", PATTERNS[pattern])
        if kind == "string":
            return Piece(f'"{text}"', {text})
        chunks = [word(rng) for _ in range(3)]
        listed = str(chunks).replace("'", '"')
        return Piece(f'%regex {{"substring_chunks": {listed}}}', runs_of(chunks))

    def named():
        kind = rng.choice(["literal", "terminal", "both", "lazy", "suffix", "nested"])
        if kind == "literal":
            return literal()
        body, other, name = combined(rng, literal, 1), literal(), f"t-{len(lines)}"
        if kind == "nested":
            return Piece(f"%lark {{\nstart: {body.source}\n}}", body.texts)
        if kind == "terminal":
            lines.append(f"{name.upper()}: {body.source}")
            return Piece(name.upper(), body.texts)
        if kind == "both":
            lines.append(f"{name.upper()}: {body.source} & ~{other.source}")
            return Piece(name.upper(), body.texts - other.texts)
        # llguidance reads past a lazy match of one byte, if a greedy terminal comes before it.
        end = "".join(rng.choices(LETTERS, k=2))
        lazy.append(name)
        if kind == "lazy":
            lines.append(f'{name}[lazy]: ({body.source}) "{end}"')
        else:
            lines.append(f'{name}[suffix="{end}", capture]: {body.source}')
        return Piece(name, earliest(joined(body.texts, {end})))

    start = combined(rng, named, 2)
    return Piece("\n".join([f"start: {start.source}", *lines]), start.texts), bool(lazy)


def dispatched(trigger, body, exclude, loops):
    free = {text for text in ALL if trigger not in text and exclude not in text}
    opened = {text for text in ALL if text.endswith(trigger) and text[:-1] in free}
    call = joined(opened, body)
    return joined(repeated(call, 0, 99), free) if loops else free | call


def xgrammar_grammar(rng):
    lines = []

    def literal():
        kind, text = rng.choice(["string", "string", "regex", "substring"]), word(rng)
        if kind == "regex":
            pattern = rng.choice(list(PATTERNS))
            return Piece(f'Regex("{pattern}")', PATTERNS[pattern])
        if kind == "string":
            return Piece(f'"{text}"', {text})
        chunks = [word(rng) for _ in range(3)]
        return Piece(f"Substring({str(chunks)[1:-1]})".replace("'", '"'), runs_of(chunks))

    def named():
        kind = rng.choice(["literal", "literal", "capture", "lazy", "short", "dispatch"])
        if kind == "literal":
            return literal()
        body, name = combined(rng, literal, 1), f"r{len(lines)}"
        if kind == "capture":
            lines.append(f'{name}[capture="x"] ::= {body.source}')
            return Piece(name, body.texts)
        if kind == "lazy":
            end = word(rng)
            lines.append(f'{name}[lazy] ::= Regex("[a-c]*{end}")')
            return Piece(name, earliest(joined(ALL, {end})))
        if kind == "short":
            lines.append(f"{name}[max_chars=2] ::= [ab]*")
            return Piece(name, repeated({"a", "b"}, 0, 2))
        loops = rng.random() < 0.5
        options = f'excludes=("cc",), loop_after_dispatch={str(loops).lower()}'
        lines.append(
            f'{name} ::= TagDispatch(("ab", {name}-body), {options})\n{name}-body ::= {body.source}'
        )
        return Piece(name, dispatched("ab", body.texts, "cc", loops))

    start = combined(rng, named, 2)
    return Piece("\n".join([f"root ::= {start.source}", *lines]), start.texts)


def short_texts(index):
    """Those that the masks let through, a letter at a time."""
    found, pending = set(), [("", index.matcher())]
    for text, matcher in pending:
        tokens = allowed(matcher, VOCABULARY)
        assert tokens, f"dead end after {text!r}"
        found |= {text} if END in tokens else set()
        for token in tokens & {0, 1, 2} if len(text) < LONGEST else ():
            pending.append((text + LETTERS[token], fork := matcher.fork()))
            assert fork.advance(token)
    return found


def walk_beside(index, their_mask, their_advance, rng):
    """Yield the text so far with both masks, over tokens of the letters that both allow."""
    matcher, text, own = index.matcher(), "", {*range(len(TOKENS)), END}
    for _ in range(6):
        ours, theirs = allowed(matcher, VOCABULARY) & own, their_mask() & own
        yield text, ours, theirs
        if not (choices := sorted(ours & theirs - {END})):
            return
        token = rng.choice(choices)
        assert matcher.advance(token) and their_advance(token)
        text += TOKENS[token].decode()
