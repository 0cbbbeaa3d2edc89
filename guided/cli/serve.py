"""`python -m guided serve`: vLLM's server where that can run, and otherwise the built-in one."""

from __future__ import annotations

import argparse
import functools
import ipaddress
import os
import sys
from importlib import util
from typing import Any

from guided.cli.sampling import COUNT
from guided.cli.setting_up import ENGINES, add_loading_arguments, load
from guided.cli.terminal import write_status
from guided.decoding.prefixes import DEFAULT_CACHE_TOKENS
from guided.decoding.settings import ORDERS, apply_limits
from guided.errors import GuidedError
from guided.limits import MEGABYTE
from guided.packages import require
from guided.serving import settings
from guided.vllm import enable
from guided.vllm.device import has_device

_VLLM, _BUILT_IN = "vllm", "built-in"
_KEY = "VLLM_API_KEY"  # One name for both servers, so that neither is left open by mistake.


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "serve",
        help="serve a model through OpenAI's API",
        usage="%(prog)s MODEL [flags]",
        description="Serve a model through OpenAI's API, with guided enforcing response_format, "
        "structured_outputs and tool calls. This runs 'vllm serve' where vLLM is installed and has "
        "a device, and otherwise a built-in server. vLLM gets every argument but those of the "
        "first group; '--engine vllm --help=all' lists its flags.",
        prefix_chars="\0",  # No argument starts with this, so none is taken for a flag here.
        add_help=False,
    )
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(run=functools.partial(run, parser=parser))


def run(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    own, words = _common_flags(parser).parse_known_args(arguments.words)
    if not words:
        parser.error("the following arguments are required: MODEL")
    if words in (["-h"], ["--help"]):
        return _built_in_flags(parser).print_help()
    given = {
        "budget": own.guided_budget,
        "undeclared_keys": own.guided_undeclared_keys,
        "property_order": own.guided_property_order,
    }
    if own.engine == _VLLM or (own.engine is None and has_device()):
        enable(**given)
        from vllm.entrypoints.cli.main import main

        sys.argv = ["vllm", "serve", *words]
        return main()  # type: ignore[no-any-return]
    why = "vLLM finds no device" if util.find_spec("vllm") else "vLLM is not installed"
    why = "" if own.engine else f", which runs since {why}"
    flags, rest = _built_in_flags(parser).parse_known_args(arguments.words)
    if rest:
        parser.error(f"the built-in server{why}{',' * bool(why)} does not take {rest[0]}")
    os.environ.update(settings.as_variables(**given))
    _serve(flags)


def _serve(flags: argparse.Namespace) -> None:
    require("the built-in server", "server", "fastapi", "uvicorn")
    from guided.server.app import Options
    from guided.server.host import bind, make_server

    settings.read_settings()
    apply_limits(settings.LIMITS)
    keys = flags.api_key or ([os.environ[_KEY]] if os.environ.get(_KEY) else [])
    if not all(keys):  # as from a variable that is not set
        raise GuidedError("--api-key is empty")
    if "://" in flags.model:
        raise GuidedError("serve takes a Hub name, a folder or a GGUF file, and no URL")
    flags.engine = None if flags.engine == _BUILT_IN else flags.engine
    with bind(flags.host, flags.port) as listener:
        engine = load(flags)
        engine.loop.prefixes.most_tokens = flags.cache_tokens
        names = flags.served_model_name or [flags.model]
        options = Options(names, keys, flags.describe, flags.max_body_bytes, flags.max_queue)
        server = make_server(engine, options)
        host, port = listener.getsockname()[:2]
        listener.listen()
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
        write_status(f"Serving {names[0]} on {engine.name} at {url}\n")
        if not (keys or ipaddress.ip_address(host).is_loopback):
            write_status("Anyone who can reach this machine may use it: consider --api-key\n")
        server.run([listener])


def _common_flags(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser = type(command)(
        command.prog, command.usage, command.description, add_help=False, allow_abbrev=False
    )
    add = parser.add_argument_group("for either server").add_argument
    add(
        "--engine",
        choices=[_VLLM, _BUILT_IN, *ENGINES],
        help="vLLM, the built-in server, or that server on one of its engines",
    )
    add(
        "--guided-budget",
        action="store_true",
        default=None,
        help="steer each output to a valid end within max_tokens",
    )
    add(
        "--guided-undeclared-keys",
        action="store_true",
        default=None,
        help="allow keys that a schema does not name, unless it forbids them",
    )
    add(
        "--guided-property-order",
        choices=ORDERS,
        help="which keys keep the schema's order: the required ones (default), all, or none",
    )
    return parser


def _built_in_flags(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser = _common_flags(command)
    group = parser.add_argument_group("for the built-in server")
    add = group.add_argument
    add("model", metavar="MODEL", help="a Hub name, a folder or a GGUF file")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=_port, default=8000, help="default: %(default)s; 0 picks a free one")
    add("--api-key", metavar="KEY", nargs="+", help=f"that clients must send (default: ${_KEY})")
    add("--served-model-name", metavar="NAME", nargs="+", help="default: MODEL")
    add(
        "--describe",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="tell the model what a chat's constraint asks for",
    )
    limit = functools.partial(add, metavar="N", type=COUNT)
    limit("--max-queue", default=256, help="outputs running or waiting (default: %(default)s)")
    limit("--max-body-bytes", default=4 * MEGABYTE, help="default: %(default)s")
    limit(
        "--cache-tokens",
        type=_whole_number,
        default=DEFAULT_CACHE_TOKENS,
        help="of recent prompts, kept for later ones (default: %(default)s)",
    )
    add_loading_arguments(group)
    parser.set_defaults(quiet=False, system=None)
    return parser


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, not {text!r}")
    return int(text)


def _port(text: str) -> int:
    if (port := _whole_number(text)) > 65_535:
        raise argparse.ArgumentTypeError(f"must be at most 65535, not {port}")
    return port
