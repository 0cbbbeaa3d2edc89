"""IP addresses with a prefix length, as Python's `ipaddress` reads them."""

from __future__ import annotations

from guided.regex.kinds import Term
from guided.regex.lowering import pattern_term
from guided.regex.terms import either, literal, optional, repeat, sequence
from guided.schema.read.formats.hosts import HEX, IPV4, ipv6_pattern
from guided.schema.read.formats.ranges import whole_numbers

_GROUP = f"{HEX}{{1,4}}"
_ZERO = "0{1,4}"


def ipv4_address() -> Term:
    return pattern_term(IPV4)


def ipv6_address() -> Term:
    return pattern_term(ipv6_pattern() + r"(%[\w.-]{1,16})?")


def ipv4_interface() -> Term:
    return sequence(ipv4_address(), _prefix(0, 32))


def ipv6_interface() -> Term:
    return sequence(pattern_term(ipv6_pattern()), _prefix(0, 128))


def ipv4_network() -> Term:
    """No bit is set past the prefix, so the last octet but zeros decides how short that can be."""
    octet = sequence(whole_numbers(0, 255), literal("."))
    options = [literal("0.0.0.0/0")]
    for before in range(4):
        for spare in range(8):
            last = either(*[literal(str(value)) for value in range(0, 256, 2**spare)])
            ending = sequence(literal(".0" * (3 - before)), _prefix(8 * before + 8 - spare, 32))
            options.append(sequence(repeat(octet, before, before), last, ending))
    return either(*options)


def ipv6_network() -> Term:
    """Likewise by the last group but zeros, which may come before a `::` or after it."""
    group = pattern_term(f"{_GROUP}:")
    options = [sequence(literal("::"), _prefix(0, 128))]
    for before in range(8):
        after = 7 - before
        zeros = [f"(:{_ZERO}){{{after}}}"]
        zeros += [
            f"(:{_ZERO}){{{n}}}::" + f"({_ZERO}(:{_ZERO}){{0,{after - n - 2}}})?" * (after - n > 1)
            for n in range(after)
        ]
        options.append(sequence(repeat(group, before, before), _last(before, "|".join(zeros))))
        for n in range(before):
            start = sequence(repeat(group, n, n), literal(":" if n else "::"))
            options.append(
                sequence(start, repeat(group, 0, before - n - 1), _last(before, zeros[0]))
            )
    return either(*options)


def _last(before: int, zeros: str) -> Term:
    options = []
    ending = pattern_term(zeros)
    for spare in range(16):
        nibbles, bits = divmod(spare, 4)
        digits = "".join(f"{value:x}{value:X}" for value in range(0, 16, 2**bits))
        group = pattern_term(f"{HEX}{{0,{3 - nibbles}}}[{digits}]{'0' * nibbles}|{_ZERO}")
        options.append(sequence(group, ending, _prefix(16 * before + 16 - spare, 128)))
    return either(*options)


def _prefix(least: int, most: int) -> Term:
    """An address alone is a network of one."""
    return optional(sequence(literal("/"), whole_numbers(least, most)))
