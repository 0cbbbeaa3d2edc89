"""Numbers: floats, decimals, fractions and complex numbers, as JSON numbers and in strings."""

from __future__ import annotations

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Any

from guided.regex.kinds import NOTHING, Term
from guided.regex.lowering import pattern_term
from guided.regex.terms import both, either, literal, sequence
from guided.schema.pydantic_types.descriptions import Core, Json, any_of, noted, string
from guided.schema.read.formats.format import Format, extension
from guided.schema.read.formats.ranges import MAX_DIGITS, Range, numerals

# Pydantic reads a JSON number through a double, which keeps this many digits.
_DOUBLE_DIGITS = 15
# It divides by a decimal's `multiple_of` in a context of 28 digits.
_QUOTIENT_DIGITS = 27
# It allows a float to miss a multiple by 1e-9. Below this, a double is never further off.
_MAX_INEXACT_MULTIPLE = 2**23 - 1
_MAX_DENOMINATOR = 128
_SPARE_ZEROS = 20
_UNSIGNED = r"\d{1,40}(\.\d{1,40})?([eE][+-]?\d{1,2})?"


def range_of(core: Core) -> Range:
    def exact(key: str) -> Fraction | None:
        value = core.get(key)
        if value is None or value in (math.inf, -math.inf):
            return None
        return Fraction(repr(value) if isinstance(value, float) else value)

    gt, ge, lt, le = map(exact, ("gt", "ge", "lt", "le"))
    low_open = gt is not None and (ge is None or gt >= ge)
    high_open = lt is not None and (le is None or lt <= le)
    low, high = gt if low_open else ge, lt if high_open else le
    return Range(low, high, exact("multiple_of"), low_open, high_open)


def limit_float(schema: Json, core: Core) -> Json:
    """`schema` is Pydantic's, which has the bounds and the step."""
    values = range_of(core)
    # Pydantic rounds an integer literal too, and 99999999999999999 would round to the bound 1e17.
    for key, keyword, inwards in ("gt", "minimum", math.inf), ("lt", "maximum", -math.inf):
        if 2**53 <= abs(core.get(key) or 0) < math.inf:
            bound = {keyword: math.nextafter(core[key], inwards)}
            schema = {**schema, "allOf": [*schema.get("allOf", ()), bound]}
    if not values.step:
        return schema
    is_exact = values.step == Fraction(float(values.step))
    most = 2**52 // values.step.denominator if is_exact else _MAX_INEXACT_MULTIPLE
    if values.low is not None and values.high is not None and max(-values.low, values.high) <= most:
        return schema
    limited = {**schema, "allOf": [*schema.get("allOf", ()), {"minimum": -most, "maximum": most}]}
    loss = f"it lies within ±{most:,}, past which Pydantic's arithmetic refuses true multiples"
    return limited if is_exact else noted(limited, "multiple_of", loss)


def numeric_key(core: Core) -> Json:
    values = range_of(core)
    if core["type"] == "int":
        return string("int", _integer_text, values)
    # The nearest double to a text within inclusive bounds is within them too.
    if values.low is not None and values.low_open:
        values = values._replace(low=Fraction(repr(math.nextafter(values.low, math.inf))))
    if values.high is not None and values.high_open:
        values = values._replace(high=Fraction(repr(math.nextafter(values.high, -math.inf))))
    digits = len(str(_MAX_INEXACT_MULTIPLE)) - 1 if values.step else MAX_DIGITS
    text = string("float", _decimal_text, values, ((digits, MAX_DIGITS),))
    if "is_counted" not in core:
        return text
    text |= {"pattern": r"^(?!-0\.0$)-?\d+\.(0|\d*[1-9])$", "maxLength": _DOUBLE_DIGITS + 1}
    return noted(text, "float", "a key is written as 2.0 or 2.5 is, in at most 16 characters")


def decimal(core: Core) -> Json:
    values, sizes = range_of(core), _sizes(core)
    text = string("Decimal", _decimal_text, values, sizes)
    if core.get("allow_inf_nan") and values == Range():
        return any_of(_number(values), text, {"enum": ["NaN", "Infinity", "-Infinity"]})
    if not values.step and sizes == ((MAX_DIGITS, MAX_DIGITS),):
        return any_of(_number(values), text)
    options = []
    for digits, places in sizes:
        step = _step(values, places)
        whole = min(digits, _DOUBLE_DIGITS - _places(step) if values.step else _DOUBLE_DIGITS)
        top = Decimal(10) ** whole
        size = {"exclusiveMinimum": -top, "exclusiveMaximum": top}
        # With no digit to spare before the point, the number 0 is refused, and "0.0" is not.
        halves = [{"exclusiveMinimum": 0}, {"exclusiveMaximum": 0}]
        for half in halves if digits == 0 and "decimal_places" in core else [{}]:
            multiple = {"multipleOf": _as_decimal(step)}
            options.append({**_number(values), "allOf": [{**size, **half, **multiple}]})
    return any_of(*options, text)


def fraction(core: Core) -> Json:
    values = range_of(core)
    text = string("Fraction", _fraction_text, values)
    return text if values.step else any_of(_number(values), text)


def complex_number(core: Core) -> Json:
    text = string("complex", _complex_text)
    return text if core.get("strict") else any_of({"type": "number"}, text)


def _sizes(core: Core) -> tuple[tuple[int, int], ...]:
    """The digits that may come before the point, each with those that may then come after it."""
    total, places = core.get("max_digits"), core.get("decimal_places")
    if total is None:
        sizes = [(MAX_DIGITS, MAX_DIGITS if places is None else places)]
    elif places is None:
        sizes = [(digits, total - digits) for digits in range(min(total, MAX_DIGITS) + 1)]
    else:
        sizes = [(max(total - places, 0), min(places, total))]
    step = range_of(core).step
    most = _QUOTIENT_DIGITS - _places(step) if step else MAX_DIGITS
    return tuple((max(min(digits, most), 0), min(after, MAX_DIGITS)) for digits, after in sizes)


def _places(step: Fraction) -> int:
    return next((n for n in range(MAX_DIGITS) if 10**n % step.denominator == 0), MAX_DIGITS)


def _step(values: Range, places: int) -> Fraction:
    return Fraction(values.times(10**places).integers(0)[2], 10**places)


def _as_decimal(value: Fraction, digits: int = 2 * MAX_DIGITS, rounding: Any = None) -> Decimal:
    return Context(digits, rounding).divide(value.numerator, value.denominator)


def _number(values: Range) -> Json:
    """The bounds move inwards to numbers that survive being read as a double."""
    schema: Json = {"type": "number"}
    if values.low is not None:
        keyword = "exclusiveMinimum" if values.low_open else "minimum"
        schema[keyword] = _as_decimal(values.low, _DOUBLE_DIGITS, ROUND_CEILING)
    if values.high is not None:
        keyword = "exclusiveMaximum" if values.high_open else "maximum"
        schema[keyword] = _as_decimal(values.high, _DOUBLE_DIGITS, ROUND_FLOOR)
    return schema


def _integer_text(values: Range) -> Format:
    return extension(numerals(values))


def _decimal_text(values: Range, sizes: tuple[tuple[int, int], ...]) -> Format:
    options = []
    for digits, places in sizes:
        plain = numerals(values, digits, places, _SPARE_ZEROS if places < MAX_DIGITS else 0)
        if digits == 0:
            plain = both(plain, pattern_term(r".*\..*"))
        options += [plain, _scientific(values, digits, places)]
    return extension(either(*options))


def _scientific(values: Range, digits: int, places: int) -> Term:
    """As `str` writes a decimal or a float that is large or small: 1E+3, 1.5e-07."""
    step = _step(values, places)
    if step.numerator != 1 or step != Fraction(1, 10 ** _places(step)):
        return NOTHING
    places = _places(step)
    exponents: dict[Term, list[str]] = {}
    for exponent in (*range(-places, -4), *range(1, digits)):
        scaled = values._replace(step=None).times(Fraction(10) ** -exponent)
        mantissa = numerals(scaled, 1, min(places + exponent, _DOUBLE_DIGITS + 2))
        sign = "-" if exponent < 0 else r"\+"
        exponents.setdefault(mantissa, []).append(f"{sign}0?{abs(exponent)}")
    return either(
        *[
            sequence(mantissa, pattern_term(f"[Ee]({'|'.join(spelt)})"))
            for mantissa, spelt in exponents.items()
        ]
    )


def _fraction_text(values: Range) -> Format:
    plain = numerals(values, MAX_DIGITS, 0 if values.step else MAX_DIGITS)
    if not any(values[:3]):  # at most the sign is set, which the denominator does not change
        ratio = sequence(numerals(values), pattern_term(r"/[1-9]\d{0,39}"))
        return extension(either(plain, ratio))
    denominators = [values.step.denominator] if values.step else []
    if values.step:
        denominators += [n for n in range(1, _MAX_DENOMINATOR) if denominators[0] % n == 0]
    ratios = [
        sequence(numerals(values.times(n)), literal(f"/{n}"))
        for n in denominators or range(1, _MAX_DENOMINATOR + 1)
    ]
    loss = None if values.step else f"a denominator is at most {_MAX_DENOMINATOR}"
    return extension(either(plain, *ratios), loss)


def _complex_text() -> Format:
    return extension(pattern_term(f"-?{_UNSIGNED}(j|[+-]{_UNSIGNED}j)?"))
