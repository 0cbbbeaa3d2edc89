"""Strings and bytes, and the types that Pydantic reads from one: URLs, addresses and sizes."""

from __future__ import annotations

import re
from typing import Any

from guided.fsm.language import UNBOUNDED
from guided.regex import charset, terms
from guided.regex.anchors import containing
from guided.regex.derivatives import closed
from guided.regex.kinds import ANY_TEXT
from guided.regex.lowering import Lowering, pattern_term
from guided.regex.parser import parse
from guided.regex.rust import WHITE_SPACE, rust_search_term
from guided.schema.pydantic_types.descriptions import (
    Core,
    Json,
    Unenforceable,
    any_of,
    noted,
    spelt,
    string,
    with_format,
)
from guided.schema.read.formats import encodings, mail, urls
from guided.schema.read.formats.format import Format, extension
from guided.schema.read.formats.hosts import UNICODE_LABEL_LOSS

# Each byte that is counted exactly is a state, with a mask of its own.
_MAX_COUNTED_BYTES = 256
_END_OF_CASES = 0x1F000
_ASCII = r"^[\x00-\x7f]*$"


def text(core: Core, config: Core) -> Json:
    def setting(name: str) -> Any:
        return core.get(name, config.get(f"str_{name}"))

    least = setting("min_length")
    schema = _sized({"type": "string"}, least, setting("max_length"))
    patterns = [core["pattern"]] if "pattern" in core else []
    for pattern in (*patterns, *core.get("more_patterns", ())):
        if core.get("regex_engine", config.get("regex_engine")) == "python-re":
            pattern = re.compile(pattern)
        source = (pattern,) if isinstance(pattern, str) else (pattern.pattern, pattern.flags)
        schema = with_format(schema, "pattern", _search, *source)
    # Pydantic strips before its checks, and changes case after them. A text `is_normal` if
    # something looks at it later still, and then it has to be one that neither step changes.
    is_normal = "is_normal" in core
    if setting("strip_whitespace") and (least or patterns or is_normal):
        schema = with_format(schema, "strip_whitespace", _stripped)
    for method in ("lower", "upper"):
        if is_normal and setting(f"to_{method}"):
            schema = with_format(schema, f"to_{method}", _unchanged_by, method)
    if core.get("ascii_only"):
        schema["pattern"] = _ASCII
    return schema


def binary(core: Core, config: Core) -> Json:
    least, most = _lengths(core)
    encoding = config.get("val_json_bytes", "utf8")
    if encoding == "hex":
        return spelt("hex", encodings.hexadecimal, least, most)
    if encoding == "base64":
        return spelt("base64url", encodings.base64, encodings.URL_SAFE, least, most)
    if (least, most) == (0, UNBOUNDED):
        return {"type": "string"}
    if (least if most == UNBOUNDED else most) <= _MAX_COUNTED_BYTES:
        return spelt("bytes", encodings.utf8, least, most)
    plain = _sized({"type": "string", "pattern": _ASCII}, least, most)
    other = _sized({"type": "string"}, least, most if most == UNBOUNDED else most // 4)
    return noted(any_of(plain, other), "bytes", "text beyond ASCII may be counted at its longest")


def encoded(is_url_safe: bool, is_text: bool, limits: Core) -> Json:
    """`limits` are those of what is decoded."""
    if others := sorted(limits.keys() - {"min_length", "max_length"}):
        raise Unenforceable(f"{others[0]} applies to the text once it is decoded")
    signs = encodings.URL_SAFE if is_url_safe else encodings.STANDARD
    least, most = _lengths(limits)
    if not is_text:
        return spelt("base64", encodings.base64, signs, least, most)
    schema = spelt("base64", encodings.base64_of_text, signs)
    if not limits:
        return schema
    sized = spelt("base64", encodings.base64, signs, max(4 * least - 3, 0), most)
    return noted(
        {"allOf": [schema, sized]}, "base64", "its length holds however wide a character is"
    )


def url(core: Core, config: Core) -> Json:
    schemes = core.get("allowed_schemes")
    defaults = [
        str(core[key]) for key in ("default_host", "default_port", "default_path") if key in core
    ]
    needs_host = bool(core.get("host_required") or defaults)
    several_hosts = core["type"] == "multi-host-url"
    most = core.get("max_length", UNBOUNDED)
    is_strict = bool(core.get("strict", config.get("strict")))

    def urls_in(spelling: str, most: int, several_hosts: bool = several_hosts) -> Json:
        arguments = (schemes and tuple(schemes), needs_host, several_hosts, spelling, is_strict)
        return _sized(spelt("URL", urls.url, *arguments), None, most)

    if "normal_length" in core:
        room = core["normal_length"] - sum(len(each) + 1 for each in defaults)
        schema = urls_in("normal", min(most, room), several_hosts=False)
        return noted(schema, "URL", "it is written as Pydantic would normalise it, with a path")
    if most == UNBOUNDED:
        schema = urls_in("unicode", most)
    else:  # the limit is in bytes
        schema = any_of(urls_in("ascii", most), urls_in("unicode", most // 4))
    return noted(schema, "URL", f"no label of a host starts with xn--, and {UNICODE_LABEL_LOSS}")


def email(name_signs: str | None, is_normal: bool) -> Json:
    schema = string("email", mail.deliverable, name_signs)
    return {**schema, "pattern": "@[^A-Z]*$"} if is_normal else schema  # the domain is lowercased


def byte_size(units: list[str]) -> Json:
    unit = "|".join(map(re.escape, units))
    return spelt("ByteSize", pattern_term, rf"\d{{1,20}}(\.\d{{1,20}})?( ?(?i:{unit}))?")


def _lengths(core: Core) -> tuple[int, int]:
    return core.get("min_length", 0), core.get("max_length", UNBOUNDED)


def _sized(schema: Json, least: int | None, most: int | None) -> Json:
    if least:
        schema["minLength"] = least
    if most is not None and most != UNBOUNDED:
        schema["maxLength"] = max(most, 0)
    return schema


def _search(pattern: str, flags: int | None = None) -> Format:
    """A pattern with flags is one that `re` has compiled."""
    if flags is None:
        return extension(rust_search_term(pattern))
    return extension(closed(containing(parse(pattern, flags), Lowering(pattern))))


def _unchanged_by(method: str) -> Format:
    change = getattr(str, method)
    changed = charset.from_text(
        char for char in map(chr, range(_END_OF_CASES)) if change(char) != char
    )
    return extension(terms.repeat(terms.chars(charset.complement(changed))))


def _stripped() -> Format:
    edge = terms.chars(charset.complement(WHITE_SPACE))
    rest = terms.optional(terms.sequence(ANY_TEXT, edge))
    return extension(terms.optional(terms.sequence(edge, rest)))
