"""Loads a Hugging Face tokenizer and model, with one plain message for whatever goes wrong."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from guided.errors import GuidedError, cannot_load, first_line
from guided.packages import require


def import_transformers(quiet: bool) -> None:
    """Import transformers, and keep its chatter out of the way."""
    require("this command", "transformers", "torch", "transformers")
    try:
        importlib.import_module("transformers")
    except ImportError as error:
        raise GuidedError(
            f"this command needs transformers, which cannot be imported ({first_line(error)}): "
            "try 'pip install --force-reinstall transformers'"
        ) from error
    quieten(quiet)


def quieten(quiet: bool) -> None:
    """This also holds for the bars of the hub's downloads."""
    transformers = importlib.import_module("transformers")
    if quiet:
        transformers.logging.set_verbosity_error()
    if quiet or sys.stderr is None or not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()


def load_text_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    return _from_pretrained(AutoTokenizer, name)


def load_tokenizer(name: str) -> Any:
    """For a model that reads images, its processor."""
    from transformers import AutoProcessor

    if _reads_images(load_config(name)):
        try:
            return _from_pretrained(AutoProcessor, name)
        except GuidedError as error:
            # Without Pillow or torchvision, it can still serve for text.
            if not isinstance(error.__cause__, ImportError):
                raise
    return load_text_tokenizer(name)


def load_config(name: str) -> Any:
    from transformers import AutoConfig

    return _from_pretrained(AutoConfig, name)


def load_model(name: str, device: Any, dtype: Any = None) -> Any:
    import transformers

    from guided.pretrained.devices import pick_dtype
    from guided.pretrained.prepacking import prepack

    config = load_config(name)
    loader: Any = transformers.AutoModelForCausalLM
    if _reads_images(config):
        loader = transformers.AutoModelForImageTextToText
    elif config.is_encoder_decoder:
        loader = transformers.AutoModelForSeq2SeqLM
    stored = config.dtype or config.get_text_config(decoder=True).dtype
    model = _from_pretrained(loader, name, dtype=dtype or pick_dtype(stored, device))
    try:
        model = model if model.device == device else model.to(device)
        prepack(model)
    except RuntimeError as error:
        raise GuidedError(f"cannot put {name!r} on {device}: {first_line(error)}") from error
    return model


def _reads_images(config: Any) -> bool:
    from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

    return type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def _from_pretrained(loader: Any, name: str, **options: Any) -> Any:
    if fault := fault_of(name):
        raise cannot_load(name, fault)
    try:
        # Left unsaid, transformers would ask on standard output whether to run the model's code.
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # The hub client and each file format have errors of their own.
        raise cannot_load(name, first_line(error)) from error


def fault_of(name: str) -> str | None:
    if os.path.isdir(name):
        return None if any(Path(name).glob("*config.json")) else "the folder has no config.json"
    if name.lower().endswith(".gguf"):
        return "a GGUF file needs the engine llama.cpp"
    if os.path.exists(name):
        return "this engine takes a folder or a Hub name, not a file"
    is_path = os.path.isabs(name) or name.startswith(".") or name.count("/") > 1
    return "there is no such folder" if is_path else None
