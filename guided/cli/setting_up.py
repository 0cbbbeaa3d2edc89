"""Loads the model that the flags name, and makes its prompts."""

from __future__ import annotations

import argparse
import contextlib
import sys
from typing import Any

from guided import pretrained
from guided.chat.chats import has_chat_format
from guided.cli.terminal import write_status
from guided.errors import GuidedError
from guided.vocabulary.vocabulary import cached_contents


def load_tokenizer(arguments: argparse.Namespace) -> Any:
    """With all that is quick to check, since the weights may be a long download."""
    if not arguments.quiet:
        write_status(f"Loading {arguments.model}\n")
    with contextlib.redirect_stdout(sys.stderr):
        pretrained.import_transformers(arguments.quiet)
        pretrained.find_device(arguments.device)
        tokenizer = pretrained.load_tokenizer(arguments.model)
    cached_contents(tokenizer)
    if arguments.system is not None and not has_chat_format(tokenizer):
        raise GuidedError(f"--system needs a chat template, and {arguments.model} has none")
    return tokenizer


def load_model(arguments: argparse.Namespace) -> Any:
    with contextlib.redirect_stdout(sys.stderr):
        return pretrained.load_model(arguments.model, pretrained.find_device(arguments.device))


def build_prompt(arguments: argparse.Namespace, prompt: Any) -> Any:
    """From a text, or from a chat, whose own system message stands."""
    if arguments.system is None:
        return prompt
    chat = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if chat[0]["role"] == "system":
        return chat
    return [{"role": "system", "content": arguments.system}, *chat]
