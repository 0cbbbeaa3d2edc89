"""Loads the model that the flags name."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import sys

from guided import pretrained
from guided.chat.chats import has_chat_format
from guided.cli.terminal import write_status
from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.jobs.engines import is_url, load_engine, pick_engine

_OPTIONS = ("device", "dtype", "context", "threads", "server", "timeout")
ENGINES = ["transformers", "llama.cpp", "mlx"]


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model", "All but --model are picked to suit the machine.")
    group.add_argument("--model", required=True, help="a Hub name, a folder, a GGUF file or a URL")
    group.add_argument("--engine", choices=ENGINES)
    add_loading_arguments(group)
    group = parser.add_argument_group("server", "Its key, if any, is read from GUIDED_API_KEY.")
    group.add_argument("--model-name", metavar="NAME", help="if the server has several")
    group.add_argument("--server", metavar="KIND", help="such as vllm, if a proxy hides it")
    group.add_argument("--timeout", metavar="S", type=float, help="for a reply (default: 600)")


def add_loading_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--device", help="such as cpu or cuda")
    group.add_argument("--dtype", help="of the weights, such as float32 or bfloat16")
    group.add_argument("--context", metavar="N", type=int, help="in tokens, for a GGUF file")
    group.add_argument("--threads", metavar="N", type=int, help="for a GGUF file")


def load(arguments: argparse.Namespace) -> Engine:
    if not (arguments.quiet or is_url(arguments.model)):  # A URL may have a secret in it.
        write_status(f"Loading {arguments.model}\n")
    given = {name: vars(arguments).get(name) for name in _OPTIONS}
    given["model"] = vars(arguments).get("model_name")
    options = {name: value for name, value in given.items() if value is not None}
    name = arguments.engine or pick_engine(arguments.model)
    with contextlib.redirect_stdout(sys.stderr):
        if name == "transformers":
            pretrained.import_transformers(arguments.quiet)
        elif name == "mlx":  # Its tokenizers are those of transformers, which needs no torch.
            importlib.import_module("guided.mlx")
            pretrained.quieten(arguments.quiet)
        engine = load_engine(arguments.model, name, options)
    if arguments.system is not None and not has_chat_format(engine.target.tokenizer):
        raise GuidedError(f"--system needs a chat template, and {arguments.model} has none")
    return engine
