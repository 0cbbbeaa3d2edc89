"""The numbers that a text may be read to have, in digits or in English words."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from decimal import Context, Decimal

from guided.text.tokens import Occurrence, Tokens

Reading = tuple[Decimal, Occurrence]

LONGEST = 60  # characters of a numeral. A longer one is compared as a string.
EXACT = Context(prec=4 * LONGEST)  # the caller's context may round

_CARDINALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy
    eighty ninety"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh
    twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
    thirtieth fortieth fiftieth sixtieth seventieth eightieth ninetieth"""
CARDINALS, ORDINALS = (
    dict(zip(names.split(), [*range(20), *range(20, 100, 10)], strict=True))
    for names in (_CARDINALS, _ORDINALS)
)
_SMALL = CARDINALS | ORDINALS
_IDIOMS = frozenset(["no one", "a second", "per second"])
_ALONE = {"twice": Decimal(2), "half": Decimal("0.5")}
_SCALE_WORDS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6}
_SCALE_WORDS |= {"crore": 10**7, "billion": 10**9, "trillion": 10**12}
_SCALES = _SCALE_WORDS | {"k": 10**3, "千": 10**3, "万": 10**4, "萬": 10**4, "만": 10**4}
_SCALES |= dict.fromkeys(["m", "mm", "mn", "mio", "millionen", "millones", "百万"], 10**6)
_SCALES |= dict.fromkeys(["b", "bn", "mrd", "milliard", "milliarden"], 10**9)
_SCALES |= {"千万": 10**7, "亿": 10**8, "億": 10**8, "억": 10**8, "tn": 10**12}

_CURRENCY = "[$€£¥₹₩₽₺₪₫฿]"
_MINUS = re.compile(rf"(?:(?<![a-z\d%).-])-(?:{_CURRENCY} ?)?|\b(?:minus|negative) {_CURRENCY}?)\Z")
_MONEY = re.compile(rf"(?:{_CURRENCY}|\b(?:usd|eur|gbp|chf|inr|rs)) ?\Z")
_OPEN, _CLOSE = re.compile(rf"\({_CURRENCY}? ?\Z"), re.compile(rf" ?(?:{_CURRENCY}|%)?\)")
_SUFFIX = re.compile(
    r"e(?P<power>[-+]?\d{1,3})(?![a-z\d])"
    r"| ?(?P<percent>%|per ?cent\b)"
    r"|[ -]?(?P<glyph>[¼-¾⅐-⅞])|[ -](?P<above>\d)/(?P<below>[1-9]\d?)(?![\d/])"
    r"|/(?P<over>[1-9]\d{0,2})(?![\d/])"
    r"|(?P<ordinal>st|nd|rd|th)\b"
    rf"|(?: a)? ?(?P<scale>{'|'.join(sorted(_SCALES, key=len, reverse=True))})(?:(?<=[a-z]{{4}})s)?"
    r"(?![a-z])"
)
# Numerals that are more than one token. In a table, the same digits may be cells.
_LOOSE = re.compile(
    r"(?<![\d.])(?<!\d,)(?:[1-9]\d{0,2}(?:(?: \d{3})+|(?:,\d{3})+)(?:[.,]\d+)?|\d+,\d+)(?![.,]?\d)"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:\.\d{3})+|(?:[ ']\d{3})+)")
_DECIMAL_COMMA = re.compile(r"\d,\d\d?(?![.,]?\d)")
_DATE_OR_TIME = re.compile(r"(?<!\d)(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?(?::\d\d)+)(?!\d)")
_PARTS = frozenset(["day", "month", "year", "hour", "minute", "minutes", "second", "seconds"])
_DEDUCTIONS = frozenset(["amount", "credit", "debit", "discount", "loss", "refund"])


def read_numbers(tokens: Tokens) -> Iterator[Reading]:
    plain, kinds = tokens.plain, tokens.kinds
    has_decimal_comma = bool(_DECIMAL_COMMA.search(plain))
    numerals = {
        (start, end): 0.0
        for start, end in zip(tokens.starts, tokens.ends, strict=True)
        if kinds[start] == "0"
    }
    bound: set[int] = (
        set()
    )  # groups that cannot be cells: $12 500, 12 000, or with a no-break space
    for found in _LOOSE.finditer(plain):
        numerals.setdefault(found.span(), 0.3)
        start, end = found.span()
        is_money = _MONEY.search(plain, max(start - 4, 0), start)
        if " " in found[0] and (is_money or " 0" in found[0] or " " not in tokens.text[start:end]):
            bound.update(range(*found.span()))
    parts = {at for found in _DATE_OR_TIME.finditer(plain) for at in range(*found.span())}

    for (start, end), cost in numerals.items():
        numeral = plain[start:end]
        if len(numeral) > LONGEST or (start in bound and " " not in numeral):
            continue
        if start in parts:
            for part in re.finditer(r"\d+", numeral):
                needs = _PARTS if len(part[0]) < 3 else frozenset()
                place = Occurrence(start + part.start(), start + part.end(), 2.0, needs)
                yield Decimal(part[0]), place
            continue
        if kinds.endswith("a", 0, start) and not plain.endswith("x", 0, start):
            if kinds.startswith("a", end) and not _SUFFIX.match(plain, end):
                continue  # in the middle of a code
            cost += 0.0 if _MONEY.search(plain, max(start - 4, 0), start) else 2.0
        if kinds.endswith(".", 0, start) and not kinds.endswith(("a.", "..", "!."), 0, start):
            start, numeral = start - 1, f"0.{numeral}"
        for number in _values(numeral, has_decimal_comma):
            for reading in _with_suffix(plain, number, Occurrence(start, end, cost)):
                yield from _with_sign(plain, *reading)
    for reading in _spelled(tokens):
        for each in _with_suffix(plain, *reading):
            yield from _with_sign(plain, *each)


def _values(numeral: str, has_decimal_comma: bool) -> Iterator[Decimal]:
    if numeral.isdecimal():
        yield Decimal(numeral)
        return
    if is_grouped := _GROUPED.fullmatch(numeral):
        yield Decimal(re.sub(r"\D", "", numeral))
    point = max(numeral.rfind("."), numeral.rfind(","))
    whole = numeral[:point]
    if point < 0 or numeral[point] in whole or not (whole.isdecimal() or _GROUPED.fullmatch(whole)):
        return
    # 12.500 may be either, but 12,500 is 12.5 only in a text that has decimal commas.
    if numeral[point + 1 :].isdecimal() and (
        not is_grouped or numeral[point] == "." or has_decimal_comma
    ):
        yield Decimal(re.sub(r"\D", "", whole) + "." + numeral[point + 1 :])


def _with_suffix(plain: str, number: Decimal, place: Occurrence) -> Iterator[Reading]:
    suffix = _SUFFIX.match(plain, place.end)
    if not suffix:
        yield number, place
        return
    whole = place._replace(end=suffix.end())
    if suffix["power"]:
        yield EXACT.scaleb(number, int(suffix["power"])), whole
    elif suffix["ordinal"]:
        yield number, whole._replace(cost=place.cost + 1)
    elif suffix["glyph"]:
        yield EXACT.add(number, Decimal(str(unicodedata.numeric(suffix["glyph"])))), whole
    elif name := suffix["scale"]:
        scale = _SCALES[name]
        # 5m may be metres and 4K a screen, but $5m is not 5 unless the key counts in millions.
        is_money = _MONEY.search(plain, max(place.start - 4, 0), place.start)
        may_be_unit = name in ("k", "m", "mm", "b") and not is_money
        if not may_be_unit or (name != "mm" and not suffix[0].startswith(" ")):
            yield EXACT.multiply(number, scale), whole
        names = [each for each in _SCALES if _SCALES[each] == scale]
        needs = frozenset([*names, *(f"{each}s" for each in names)])
        yield number, place if may_be_unit else place._replace(needs=needs)
    else:
        yield number, place
        if suffix["percent"]:
            yield EXACT.scaleb(number, -2), whole
        elif suffix["over"]:
            yield EXACT.divide(number, int(suffix["over"])), whole._replace(cost=place.cost + 1)
        else:
            yield EXACT.add(number, EXACT.divide(int(suffix["above"]), int(suffix["below"]))), whole


def _with_sign(plain: str, number: Decimal, place: Occurrence) -> Iterator[Reading]:
    near = max(place.start - 10, 0)
    if minus := _MINUS.search(plain, near, place.start):
        yield number.copy_negate(), place._replace(start=minus.start())
        # A sum taken off is often asked for without its sign. A temperature is not.
        if not _MONEY.search(plain, near, place.start):
            place = place._replace(needs=place.needs or _DEDUCTIONS)
        place = place._replace(cost=place.cost + 1)
    elif (close := _CLOSE.match(plain, place.end)) and (
        opening := _OPEN.search(plain, near, place.start)
    ):
        yield number.copy_negate(), place._replace(start=opening.start(), end=close.end())
    yield number, place


def _spelled(tokens: Tokens) -> Iterator[Reading]:
    """Each longest run of words that is one number, such as "two hundred and twenty-first"."""
    words, stop = tokens.words, 0
    for first, word in enumerate(words):
        if word in _ALONE:
            if first >= stop:
                yield _ALONE[word], Occurrence(tokens.starts[first], tokens.ends[first], 1.0)
        elif "¼" <= word <= "¾" or "⅐" <= word <= "⅞":
            if len(word) == 1 and not (first and words[first - 1].isdecimal()):
                place = Occurrence(tokens.starts[first], tokens.ends[first])
                yield Decimal(str(unicodedata.numeric(word))), place
        elif first >= stop and (word in _SMALL or word in _SCALE_WORDS):
            before = ["", "", *words[max(first - 2, 0) : first]]
            is_suffix = before[-1][:1].isdecimal() or before[-2:] == ["half", "a"]
            if (word in _SMALL or not is_suffix) and f"{before[-1]} {word}" not in _IDIOMS:
                number, length = _read_words(words[first : first + 32])
                stop = first + length
                yield number, Occurrence(tokens.starts[first], tokens.ends[stop - 1], 1.0)


def _read_words(words: list[str]) -> tuple[Decimal, int]:
    """The number that the words begin with, and how many of them it takes."""
    total = group = length = 0
    room, last_scale = 100, 10**15  # what may still be added, and multiplied by
    for at, word in enumerate(words):
        if word in _SMALL and _SMALL[word] < room and not (at and word == "second" and room > 10):
            group += _SMALL[word]
            room = 10 if _SMALL[word] >= 20 else 0
        elif (scale := _SCALE_WORDS.get(word, 0)) and scale < 1000 and group < 100:
            group, room = (group or 1) * scale, 100 * (scale == 100)
        elif 1000 <= scale < last_scale:
            total, group, room, last_scale = total + (group or 1) * scale, 0, 100, scale
        elif words[at : at + 3] == ["and", "a", "half"]:
            return Decimal(f"{total + group}.5"), at + 3
        elif word == "point" and at == length:
            digits = "".join(str(CARDINALS.get(each, " ")) for each in words[at + 1 :])
            if digits := digits.partition(" ")[0]:
                return Decimal(f"{total + group}.{digits}"), at + 1 + len(digits)
            break
        elif at == length and (word == "-" or (word == "and" and room == 100)):
            continue
        else:
            break
        length = at + 1
        if word in ORDINALS:
            break
    return Decimal(total + group), length
