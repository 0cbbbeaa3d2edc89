"""URI references, resolved as RFC 3986 says. `urljoin` gives up on `urn:` and unknown schemes."""

from __future__ import annotations

import re

_PARTS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*:)?(//[^/?]*)?([^?]*)(.*)", re.DOTALL)


def join(base: str, reference: str) -> str:
    """Neither argument has a fragment. The base may itself be relative, or empty."""
    scheme, authority, path, query = _split(reference)
    if not scheme:
        scheme, base_authority, base_path, base_query = _split(base)
        if not authority:
            authority = base_authority
            if not path:
                path, query = base_path, query or base_query
            elif not path.startswith("/"):
                folder = base_path[: base_path.rfind("/") + 1]
                path = (folder or ("/" if authority else "")) + path
    return scheme.lower() + authority.lower() + _without_dots(path) + query


def _split(uri: str) -> tuple[str, ...]:
    match = _PARTS.match(uri)
    assert match is not None  # every part is optional
    return match.groups("")


def _without_dots(path: str) -> str:
    if "./" not in path and not path.endswith("."):
        return path
    root = "/" if path.startswith("/") else ""
    segments = path.removeprefix("/").split("/")
    kept: list[str] = []
    for segment in segments:
        if segment == ".." and kept and kept[-1] != "..":
            kept.pop()
        # A relative path keeps the steps that lead out of it: they name another document.
        elif segment != "." and (segment != ".." or not root):
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return root + "/".join(kept)
