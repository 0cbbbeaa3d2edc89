"""Random patterns and grammars, and damage to any text."""

from __future__ import annotations

from random import Random

_COUNTS = [0, 1, 1, 2, 2, 3, 5, 17, 64, 65, 300, 5000, 10**6, 2**31, 2**32 - 2, 10**19]
_ODD_CHARACTERS = "\0\r\n\t\x7f\x85\xa0é道🦊\ud800\udfff\ufeff\u2028İß²٣\U0010ffff"
_MARKS = "()[]{}|*+?\\^$.-,:=!<>\"'/%~#&0179 "
_REGEX_ATOMS = r"""a b c ab abc . \d \w \s \W \S [ab] [^a] [a-z] [^\n] [\w-] [^\W\d] \b \B ^ $ \A \Z
é 道 🦊 \x00 \u00e9 \U0001F98A \ud800 \N{DASH} \p{L} \P{Lu} \1 \0 \" , [\s\S] [^\s\S] \. () 0 1"""
_GROUPS = "( ( (?: (?: (?= (?! (?<= (?<! (?> (?i: (?s: (?m: (?u: (?x: (?-i: (?P<n> (?<n> (?#"
_GBNF_ATOMS = r""""a" "b" "ab" "" "(" ")" "\n" "\x41" "\u00e9" "\ud83e" "🦊" [a-z] [^a] [0-9] [] [^]
. <[97]> !<[97]> <[1-300]> <x> Token(98) ExcludeToken(98) Token() Regex("a+b?") Regex("(?!a).*")
Substring("a","bc") TagDispatch(("<",x),excludes=("b",)) TokenTagDispatch((97,y)) (="a")"""
_ATTRIBUTES = ["", "", "", "[lazy]", "[max_tokens=2]", "[max_chars=3]", '[capture="c"]']
_STOPS = ['[stop=";"]', '[suffix="ab"]', "[stop=/[ab]c?/]", '[suffix=";",max_tokens=1]']
_LLGUIDANCE_ATOMS = r""""a" "ab" "" "if"i "a".."z" /[0-9]*/ /a|ab/ /[[:alpha:]]+/ /(?s:.*)/ /\w+?/
%regex{"substring_chars":"abc"} %json{"type":"integer"} %lark{start:"a"+} <[97]> <[^1-99]> @g WS"""
_LARK_ATOMS = r""""a" "b" "ab" "" "(" ")" "\n" "if"i "é"i "\x41" "\u12" "a".."z" "z".."a" "".."a"
/[0-9]+/ /a|ab/ /".*?"/ /\w+/i /a\b/ /./s /\// A B WS NUMBER ESCAPED_STRING CNAME"""
_LARK_LINES = [
    *("%ignore WS", '%ignore " "', "%ignore /#[^\\n]*/", "%ignore A", "%ignore x", "%declare C"),
    *('%extend x: "q"', '%override y: "q"', '%extend A: "q"', "%override A: B", "%import x.y"),
    *("%import common.INT -> I", "%import python.atom", "%import .a.b", "%import common"),
    *("%import unicode (WS_INLINE)", "%import lark.rule", "?z.2: x -> alias", "u{p}: u{t{p}}"),
]


def count(rng: Random) -> int:
    return rng.choice(_COUNTS if rng.random() < 0.25 else _COUNTS[:7])


def _counts(rng: Random) -> list[int]:
    return sorted([count(rng), count(rng)])


def _quantifier(rng: Random) -> str:
    least, most = _counts(rng)
    return rng.choice(["*", "+", "?", f"{{{most}}}", f"{{{least},}}", f"{{{least},{most}}}"])


def regex(rng: Random, depth: int = 4) -> str:
    kind = rng.randrange(6) if depth else 0
    if kind == 0:
        return rng.choice(_REGEX_ATOMS.split()[: rng.choice([12, 100])])
    if kind < 4:
        return ("|" * (kind == 3)).join(regex(rng, depth - 1) for _ in range(rng.randint(2, 3)))
    if kind == 4:
        return f"{rng.choice(_GROUPS.split())}{regex(rng, depth - 1)})"
    return f"({regex(rng, depth - 1)}){_quantifier(rng)}{rng.choice(['', '', '', '?', '+'])}"


def _expression(rng: Random, atoms: list[str], is_lark: bool, depth: int = 3) -> str:
    kind = rng.randrange(6) if depth else 0
    if kind < 2:
        return rng.choice(atoms)
    parts = [_expression(rng, atoms, is_lark, depth - 1) for _ in range(rng.randint(1, 3))]
    body = rng.choice([" ", " | "]).join(parts)
    if kind < 5:
        return f"({body})"
    if not is_lark:
        return f"({body}){_quantifier(rng)}"
    least, most = _counts(rng)
    return f"({body})" + rng.choice(["*", "+", "?", f"~{most}", f"~{least}..{most}"])


def gbnf(rng: Random) -> str:
    names = ["root", "x", "y"]
    atoms = [*_GBNF_ATOMS.split()[:6], *rng.sample(_GBNF_ATOMS.split(), 3), *names, *names]
    return "\n".join(
        f"{name}{rng.choice(_ATTRIBUTES)} ::= {_expression(rng, atoms, False)}"
        + rng.choice(["", ' | "c"', " |"])
        for name in names
    )


def lark(rng: Random) -> str:
    words = [*_LARK_ATOMS.split()[:3], *rng.sample(_LARK_ATOMS.split(), 2), f"/{regex(rng, 2)}a/"]
    names = ["start", "x", "y"]
    atoms = [*words, *names, "A", "t{x}", 't{"a"}', "[x]"]
    lines = [f'{name}: {_expression(rng, atoms, True)} | "c"' for name in names]
    lines += [f'{name}: {_expression(rng, words, True, 2)} "d"' for name in "AB"]
    lines += ['t{p}: p ("," p)*', "%import common (WS, NUMBER, ESCAPED_STRING, CNAME)"]
    return "\n".join(lines + rng.sample(_LARK_LINES, rng.randrange(3)))


def llguidance(rng: Random) -> str:
    words = rng.sample(_LLGUIDANCE_ATOMS.split()[:11], 4)
    atoms = [*words, *rng.sample(_LLGUIDANCE_ATOMS.split(), 2), "start", "x", "y", "y", "A"]
    lines = [f'{name}: {_expression(rng, atoms, False)} | "c"' for name in ("start", "x")]
    lines += [f"y{rng.choice(_ATTRIBUTES + _STOPS)}: {_expression(rng, words, False, 2)}"]
    lines += [f"A: {_expression(rng, words, False, 2)} & {rng.choice('~ ')}{rng.choice(words)}"]
    return "\n".join([*lines, "%import common.WS", *rng.sample(_LARK_LINES[:4], rng.randrange(2))])


def damaged(rng: Random, text: str) -> str:
    """`text` with a few stretches dropped, replaced, repeated or nested."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        stop = start + rng.choice([0, 1, 1, 2, 5, 20])
        piece, times = text[start:stop], rng.choice([2, 2, 30, 99, 400, 3000])
        opener, closer = rng.choice(["()", "[]", ("(", ")*"), ("(", ")?"), ("(a|", "){2}")])
        piece = rng.choice(
            [
                "",
                rng.choice(_MARKS),
                rng.choice(_MARKS) * times,
                rng.choice(_ODD_CHARACTERS),
                piece * times,
                opener * times + piece + closer * times,
            ]
        )
        text = text[:start] + piece + text[stop:]
    return text
