"""Loads a Hugging Face tokenizer and model, with one plain message for whatever goes wrong."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from guided.errors import GuidedError, first_line
from guided.packages import require


def import_transformers(quiet: bool) -> None:
    """Import transformers, and keep its chatter out of the way."""
    require("this command", "transformers", "torch", "transformers")
    try:
        transformers = importlib.import_module("transformers")
    except ImportError as error:
        raise GuidedError(
            f"this command needs transformers, which cannot be imported ({first_line(error)}): "
            "try 'pip install --force-reinstall transformers'"
        ) from error
    if quiet:
        transformers.logging.set_verbosity_error()
    if quiet or sys.stderr is None or not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()


def find_device(name: str | None) -> Any:
    """Give the named torch device, once it is seen to work. With no name, a GPU if there is one."""
    import torch

    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).item()
    except Exception as error:  # Each back end has its own way to say that it is missing.
        raise GuidedError(f"cannot use the device {name!r}: {first_line(error)}") from error
    return torch.device(name)


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    return _from_pretrained(AutoTokenizer, name)


def load_config(name: str) -> Any:
    from transformers import AutoConfig

    return _from_pretrained(AutoConfig, name)


def load_model(name: str, device: Any) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    has_encoder = load_config(name).is_encoder_decoder
    model = _from_pretrained(AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM, name)
    try:
        # Most CPUs only emulate 16-bit floats, which is several times slower.
        return model.float() if device.type == "cpu" else model.to(device)
    except RuntimeError as error:
        raise GuidedError(f"cannot put {name!r} on {device}: {first_line(error)}") from error


def _from_pretrained(loader: Any, name: str) -> Any:
    if os.path.isdir(name) and not any(Path(name).glob("*config.json")):
        raise GuidedError(f"cannot load the model {name!r}: the folder has no config.json")
    try:
        # Left unsaid, transformers would ask on standard output whether to run the model's code.
        return loader.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # The hub client and each file format have errors of their own.
        raise GuidedError(f"cannot load the model {name!r}: {first_line(error)}") from error
