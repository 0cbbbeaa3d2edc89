"""URLs that the WHATWG standard's parsers take, Pydantic's among them.

They ask more than RFC 3986 does of a host and a port, above all under the schemes of the web.
"""

from __future__ import annotations

import re
import string

from guided.regex.kinds import Term
from guided.regex.lowering import pattern_term
from guided.schema.read.formats.hosts import HEX, IPV4, ipv6_pattern, unicode_label

WEB_SCHEMES = ("http", "https", "ws", "wss", "ftp")
PORT = r"(\d{1,4}|[0-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
# A last label that looks like a number, such as 7 or 0x7, makes an IPv4 address of the whole name.
NOT_A_NUMBER = r"\d+[A-WYZa-wyz_-][\w-]*"

# Whether a label that starts with `xn--` is valid depends on what its Punycode decodes to.
_WORD = r"([A-WYZa-wyz_][\w-]*|[Xx]([A-MO-Za-mo-z0-9_-][\w-]*|[Nn](-?\w[\w-]*|-)?)?)"


def other_scheme() -> str:
    """Any scheme but `file` and those of the web."""
    return _other_than({*WEB_SCHEMES, "file"}, string.ascii_lowercase)


def _other_than(words: set[str], firsts: str) -> str:
    """Spelt as a trie, since a term with a lookahead needs a search to show that it is live."""
    heads = sorted({word[0] for word in words if word})
    free = "".join(char for char in firsts if char not in heads)
    options = [f"[{re.escape(free + free.upper())}][A-Za-z0-9+.-]*"]
    for head in heads:
        tails = {word[1:] for word in words if word.startswith(head)}
        rest = _other_than(tails, string.ascii_lowercase + string.digits + "+.-")
        options.append(f"[{head}{head.upper()}]{rest}{'' if '' in tails else '?'}")
    return f"({'|'.join(options)})"


def url(
    schemes: tuple[str, ...] | None,
    needs_host: bool,
    several_hosts: bool,
    spelling: str,
    is_strict: bool = False,
) -> Term:
    """`spelling` is "unicode", "ascii", or "normal" for a URL that parsing makes no longer.

    A strict parser takes no character that it would have to forgive.
    """
    label, last = rf"({_WORD}|[\d-][\w-]*)", f"({_WORD}|{NOT_A_NUMBER})"
    user, address = r"([\w.~!$&'()*+;=%:-]+@)?", rf"{IPV4}|\[{ipv6_pattern()}\]"
    members, start = r"!#-;=?-\[\]-~", "[/?#]"
    if is_strict or spelling == "normal":
        members, start = r"\w.~!$&()*+,;=:@/?\-" + "'" * (spelling != "normal"), "[/?]"
    if spelling == "unicode":
        label, last = f"({label}|{unicode_label()})", f"({last}|{unicode_label(digits='')})"
        members += r"\xa1-\ud7ff\uf900-\ufdcf\U0001f000-\U0001fffd"
    text = f"[{members}]*"
    if "#" not in start:
        run = f"{text}(%{HEX}{HEX}{text})*"
        text = f"{run}(#{run})?"
    tail = f"({start}{text})?"
    if is_strict:
        user = rf"(([\w.~!$&'()*+;=:-]|%{HEX}{HEX})+@)?"
    if spelling == "normal":
        user, address, tail = r"([\w.~-]+(:[\w.~-]+)?@)?", IPV4, f"/{text}"

    def servers(name: str) -> str:
        server = f"{user}({name}|{address})(:{PORT})?"
        return f"//{server}(,{server})*{tail}" if several_hosts else f"//{server}{tail}"

    domain = rf"({label}\.)*{last}\.?"
    other = servers(r"[\w.~-]+" if is_strict else r"[\w.%~-]+")
    endings = dict.fromkeys(WEB_SCHEMES, servers(domain))
    if not needs_host and not several_hosts:
        endings["file"] = f"///{text}" if is_strict else f"//({domain})?/{text}"
        other += rf"|(///|/?[\w+~.-]){text}"
    if schemes is None:
        options = [f"{scheme}:{ending}" for scheme, ending in endings.items()]
        return pattern_term("|".join([*options, f"{other_scheme()}:({other})"]))
    by_ending: dict[str, list[str]] = {}
    for scheme in schemes:
        if scheme == scheme.lower() and (scheme != "file" or scheme in endings):
            by_ending.setdefault(endings.get(scheme, other), []).append(re.escape(scheme))
    options = [f"({'|'.join(names)}):({ending})" for ending, names in by_ending.items()]
    return pattern_term("|".join(options) or r"[^\s\S]")
