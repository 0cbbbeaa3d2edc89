"""Compiled kernels on disk. The cache only ever saves time: none of its failures is an error.

There is no lock, so none can be left behind. Builders that race each do their own work, which takes
seconds, and publish by renaming a finished file. An entry carries its checksum, because the driver
is not told an image's length and would read past the end of a truncated one.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import uuid
from pathlib import Path

_logger = logging.getLogger(__name__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path | None:
    """Return the folder, which need not exist, or None for a user who has no home."""
    if chosen := os.environ.get("GUIDED_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):  # The XDG specification says to ignore a relative path.
        base = os.path.expanduser("~/.cache")
    return Path(base, "guided") if os.path.isabs(base) else None


def load(name: str) -> bytes | None:
    """Return what was stored under `name`, or None if it is missing or damaged."""
    folder = cache_folder()
    if folder is None:
        return None
    try:
        entry = (folder / name).read_bytes()
    except OSError:
        return None
    checksum, image = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _checksum(name, image):
        _logger.info("%s is damaged, and will be built again", folder / name)
        return None
    return image


def store(name: str, image: bytes) -> None:
    """Keep `image` for later processes, if the folder can be written."""
    folder = cache_folder()
    if folder is None:
        return
    # Not `tempfile`, whose private mode would hide a cache warmed by root from the server's user.
    draft = folder / f"{name}.{uuid.uuid4().hex}.part"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(name, image) + image)
        draft.replace(folder / name)
    except OSError as error:
        _logger.info("The kernel is not cached (%s): set GUIDED_CACHE_DIR to keep it", error)
        with contextlib.suppress(OSError):
            draft.unlink()


def _checksum(name: str, image: bytes) -> bytes:
    return hashlib.sha256(name.encode() + image).digest()
