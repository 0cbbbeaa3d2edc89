"""Run one benchmark. `scripts/bench COMMAND --help` gives its method and its options."""

from __future__ import annotations

import argparse
import importlib
import sys

# Each module has `main(argv)`. Only the chosen one is imported, since some load torch or a model.
COMMANDS = {
    "jobs": ("jobs.command", "whole jobs on each engine, beside the fastest other way to do them"),
    "server": ("server.speed", "extraction through the built-in server, beside llama-server"),
    "soak": (
        "server.soak",
        "many mixed requests to the built-in server, with every answer checked",
    ),
    "masks": ("masks.command", "coverage and speed on JSON Schema, beside other engines"),
    "grammars": ("grammars", "speed on grammars, cold and warm"),
    "dialects": ("dialects", "other engines' grammars and tags, many tools, and long quotations"),
    "stalls": ("stalls", "the slowest step of constraints that are easy to make slow"),
    "scaling": ("scaling.command", "larger vocabularies, schemas and batches"),
    "budgets": ("budgets.command", "whether token budgets hold, and what they cost"),
    "budget-outputs": ("budget_outputs.command", "a model's valid outputs under a token limit"),
    "answers": ("answers.command", "a model's right answers to function-calling requests"),
    "tools": ("answers.tools", "a model's right calls among several tools"),
    "extraction": ("answers.extraction", "a model's right fields, and what confidence is worth"),
    "values": ("answers.values", "a model's right dates, amounts and short answers"),
    "labels": ("answers.labels", "a model's right labels, and what their figures are worth"),
    "kernels": ("kernels.command", "applying a bitmask to logits"),
    "overhead": ("overhead", "a job in guided's loop and in generate(), on any device"),
    "memory": ("memory", "resident memory under a long load"),
    "isolation": ("isolation", "what a costly request does to the others in a vLLM server"),
    "vllm": ("vllm", "a step of a full batch inside vLLM"),
}


def main() -> None:
    listing = "\n".join(f"  {name:<16}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        usage="%(prog)s COMMAND [ARGUMENTS]",
        description=f"{__doc__}\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    module, _ = COMMANDS[parser.parse_args(sys.argv[1:2] or ["--help"]).command]
    sys.exit(importlib.import_module(f"benchmarks.{module}").main(sys.argv[2:]))


if __name__ == "__main__":
    main()
