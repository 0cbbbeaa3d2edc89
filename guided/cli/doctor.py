"""`python -m guided doctor`: say what works on this machine, and how to fix what does not."""

from __future__ import annotations

import argparse
from typing import Any

from guided.cli.terminal import write_result
from guided.doctor.findings import Options
from guided.doctor.report import as_json, as_text, find_problems
from guided.doctor.supervisor import examine_safely
from guided.errors import GuidedError
from guided.kernels.candidates import AUTO, CHOICES


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "doctor",
        help="check the installation",
        description="Check the installation. The exit status is 0 if logits can be masked.",
    )
    kernels = [choice for choice in CHOICES if choice != AUTO]
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--require",
        metavar="KERNEL",
        choices=kernels,
        help=f"fail unless this kernel works, and leave out the integrations: {', '.join(kernels)}",
    )
    parser.add_argument("--model", metavar="NAME", help="check a model against its tokenizer")
    parser.add_argument("--device", help="a torch device (default: a GPU if there is one, or cpu)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    options = Options(arguments.device, arguments.model, integrations=arguments.require is None)
    findings = examine_safely(options)
    problems = find_problems(findings, arguments.require)
    write_result(as_json(findings, problems) if arguments.json else as_text(findings))
    if problems:
        raise GuidedError("; ".join(problems))
