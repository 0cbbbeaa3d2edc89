"""URIs (RFC 3986), IRIs (RFC 3987) and URI templates (RFC 6570)."""

from __future__ import annotations

from guided.schema.read.formats.format import Format, exact, narrowed
from guided.schema.read.formats.hosts import ALPHANUMERIC, HEX, IPV4, dotted, ipv6_pattern
from guided.schema.read.formats.urls import NOT_A_NUMBER, PORT, WEB_SCHEMES, other_scheme

_ESCAPE = f"%{HEX}{HEX}"
# `unreserved` and `sub-delims`, which every part after the scheme allows.
_PLAIN = rf"{ALPHANUMERIC}\-._~!$&'()*+,;="
# `ucschar`, less the bidirectional formatting characters that section 4.1 forbids.
_INTERNATIONAL = (
    r"\xa0-\u200d\u2010-\u2029\u202f-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U000e1000-\U000efffd"
    + "".join(rf"\U{plane:04x}0000-\U{plane:04x}fffd" for plane in range(1, 14))
)
_BIDIRECTIONAL = r"\u200e\u200f\u202a-\u202e"
_PRIVATE = r"\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd"


def uri() -> Format:
    """Those that a browser, or Pydantic, takes too."""
    user, address = f"({_run(_PLAIN + ':')}@)?", rf"\[{ipv6_pattern()}\]"
    port, segments = f"(:{PORT}?)?", _run(_PLAIN + ":@/")
    domain = rf"([\w~!$&'()*+,;=-]+\.)*([A-Za-z_][\w-]*|{NOT_A_NUMBER})\.?"
    name = f"{_one(_PLAIN)}{_run(_PLAIN)}"
    path = f"{_one(_PLAIN + ':@')}{segments}"
    starts = [
        f"(?i:{'|'.join(WEB_SCHEMES)})://{user}({domain}|{IPV4}|{address}){port}(/{segments})?",
        f"(?i:file):(//({domain}|{IPV4})?(/{segments})?|/?{path})",
        f"{other_scheme()}:(//({user}({name}|{address}){port})?(/{segments})?|/?({path})?)",
    ]
    rest = _run(_PLAIN + ":@/?")
    return narrowed(
        rf"({'|'.join(starts)})(\?{rest})?(#{rest})?",
        _reference(_PLAIN, "", relative=False),
        "a port is at most 65535, and http, ws and ftp need a domain name or an IP address",
    )


def uri_reference() -> Format:
    return exact(_reference(_PLAIN, "", relative=True))


def iri() -> Format:
    return exact(_reference(_PLAIN + _INTERNATIONAL, _PRIVATE, relative=False))


def iri_reference() -> Format:
    return exact(_reference(_PLAIN + _INTERNATIONAL, _PRIVATE, relative=True))


def uri_template() -> Format:
    return narrowed(
        _template("+#./;?&"),
        _template("+#./;?&=,!@|"),
        "the operators reserved for future extensions (= , ! @ |) are left out",
    )


def _run(members: str) -> str:
    """Written to begin with a repeated class, whose scan every such state shares."""
    return f"[{members}]*({_ESCAPE}[{members}]*)*"


def _one(members: str) -> str:
    return f"([{members}]|{_ESCAPE})"


def _reference(plain: str, private: str, relative: bool) -> str:
    # An IPv4 address needs no rule: it is a registered name too.
    address = rf"\[({ipv6_pattern()}|[Vv]{HEX}+\.[{_PLAIN}:]+)\]"
    authority = rf"({_run(plain + ':')}@)?({address}|{_run(plain)})(:\d*)?"
    segments = _run(plain + ":@/")
    path = f"{_one(plain + ':@')}{segments}"
    rooted = f"//{authority}(/{segments})?|/({path})?"
    start = f"[A-Za-z][{ALPHANUMERIC}+.-]*:({rooted}|{path})?"
    if relative:
        # A colon in the first segment would make a scheme of it.
        start += f"|{rooted}|({_one(plain + '@')}{_run(plain + '@')}(/{segments})?)?"
    return rf"({start})(\?{_run(plain + private + ':@/?')})?(#{_run(plain + ':@/?')})?"


def _template(operators: str) -> str:
    literals = _run(rf"{_PLAIN}{_INTERNATIONAL}{_BIDIRECTIONAL}{_PRIVATE}:/?#\[\]@")
    variable = dotted(_one(ALPHANUMERIC + "_") + "+") + r"(\*|:[1-9]\d{0,3})?"
    return rf"{literals}(\{{[{operators}]?{variable}(,{variable})*\}}{literals})*"
