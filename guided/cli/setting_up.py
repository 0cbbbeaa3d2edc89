"""Loads the model that the flags name, and makes its prompts."""

from __future__ import annotations

import argparse
from typing import Any

from guided import pretrained
from guided.cli.terminal import write_status
from guided.errors import GuidedError
from guided.vocabulary.vocabulary import cached_contents


def load(arguments: argparse.Namespace) -> tuple[Any, Any]:
    if not arguments.quiet:
        write_status(f"Loading {arguments.model}\n")
    pretrained.import_transformers(arguments.quiet)
    import torch

    # The weights come last: all else is quick to check, and they may be a long download.
    device = pretrained.find_device(arguments.device)
    tokenizer = pretrained.load_tokenizer(arguments.model)
    cached_contents(tokenizer)
    build_prompt(tokenizer, arguments, "")
    model = pretrained.load_model(arguments.model, device)
    if arguments.seed is not None:
        torch.manual_seed(arguments.seed)
    return model, tokenizer


def build_prompt(tokenizer: Any, arguments: argparse.Namespace, prompt: Any) -> Any:
    """From a text, or from a chat, whose own system message stands."""
    from guided.chat.chats import has_chat_format

    if not has_chat_format(tokenizer):
        if arguments.system is not None:
            raise GuidedError(f"--system needs a chat template, and {arguments.model} has none")
        return prompt
    chat = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if arguments.system is None or chat[0]["role"] == "system":
        return chat
    return [{"role": "system", "content": arguments.system}, *chat]
