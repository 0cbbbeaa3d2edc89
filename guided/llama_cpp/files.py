"""Finds the GGUF file that a source names, on disk or on the Hub."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from guided.errors import GuidedError, cannot_load, first_line
from guided.packages import require

_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?:/(.+\.gguf))?")
# An encoder of images, or statistics for quantising
_NO_MODEL = re.compile(r"(^|[-_./])(mmproj|imatrix)[^/]*$", re.IGNORECASE)
# Of a repository's files. The first is llama.cpp's own default.
_PREFERRED = ("q4_k_m", "q8_0")
_CONVERT = 'convert it with llama.cpp\'s convert_hf_to_gguf.py, or pass engine="transformers"'


def find_file(source: str) -> str:
    """Its path, or that of its first part. It has been seen to begin as a GGUF file does."""
    name = _HUB_NAME.fullmatch(source)
    if os.path.isdir(source):
        path = os.path.join(source, _pick(source, os.listdir(source), ()))
    elif name and not os.path.exists(source) and not os.path.isdir(name[1]):
        path = _download(source, name[1], name[2])
    else:
        path = source
    for part in (parts := _parts(path)):
        _check(source, part)
    return parts[0]


def _parts(name: str) -> list[str]:
    if not (part := _PART.search(name)) or not int(part[1]):
        return [name]
    return [f"{name[: part.start()]}-{n + 1:05}-of-{part[1]}.gguf" for n in range(int(part[1]))]


def _pick(source: str, names: Iterable[str], preferred: Iterable[str]) -> str:
    files = (each for each in names if each.endswith(".gguf") and not _NO_MODEL.search(each))
    models = sorted({_parts(each)[0] for each in files})
    if not models:
        raise cannot_load(source, f"it has no model in a GGUF file, so {_CONVERT}")
    for kind in ("", *preferred):
        if len(fitting := [each for each in models if kind in each.lower()]) == 1:
            return fitting[0]
    example = f"{source.rstrip('/')}/{models[0]}"
    raise cannot_load(source, f"name one of its files, as in {example!r}: {', '.join(models)}")


def _download(source: str, repository: str, name: str | None) -> str:
    require("a model on the Hub", "llama-cpp", "huggingface_hub")
    import huggingface_hub as hub

    try:
        name = name or _pick(source, _names_on_hub(repository), _PREFERRED)
        paths = [hub.hf_hub_download(repository, part) for part in _parts(name)]
    except GuidedError:
        raise
    except Exception as error:  # The Hub's client, and the HTTP library below it, have their own.
        cause = f"there is no such path, and the Hub does not give it ({first_line(error)})"
        raise cannot_load(source, cause) from error
    return str(paths[0])


def _names_on_hub(repository: str) -> list[str]:
    import huggingface_hub as hub

    try:
        return list(hub.list_repo_files(repository))
    except Exception:  # Without a network, what has been downloaded will do.
        with contextlib.suppress(OSError):
            folder = Path(hub.snapshot_download(repository, local_files_only=True))
            if files := list(folder.rglob("*.gguf")):
                return [each.relative_to(folder).as_posix() for each in files]
        raise


def _check(source: str, path: str) -> None:
    subject = "it" if path == source else os.path.basename(path)
    try:
        with open(path, "rb") as file:
            start = file.read(64)
    except OSError as error:
        raise cannot_load(source, f"{subject} cannot be read ({error.strerror})") from error
    if start.startswith(b"version https://git-lfs"):
        raise cannot_load(source, f"{subject} is only a Git LFS pointer, so run 'git lfs pull'")
    if path.endswith((".safetensors", ".bin")) and not start.startswith(b"GGUF"):
        raise cannot_load(source, f"{subject} is not a GGUF file, so {_CONVERT} and its folder")
    if not start.startswith(b"GGUF"):
        raise cannot_load(source, f"{subject} is {'not a GGUF file' if start else 'empty'}")
