"""`guided classify`: give each text the label that a model finds likeliest."""

from __future__ import annotations

import argparse
from typing import Any

from guided.cli.data_set.task import Task
from guided.cli.exact_json import dumped
from guided.cli.examples import read_labelled
from guided.cli.labels import read_labels
from guided.cli.model_command import add_command, add_prompt_arguments, result_for
from guided.cli.tables.cells import rounded
from guided.errors import GuidedError, brief
from guided.jobs.classification import Classify
from guided.jobs.settings import Settings


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "classify",
        help="give texts their labels",
        description="Score every label for a text, or for each row of a file.",
    )
    add_command(parser, "TEXT", Classification, _classify)
    add_prompt_arguments(parser, "list the labels in the prompt")
    group = parser.add_argument_group("labels", 'A label may have a description: "name: words".')
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument("--labels", metavar="FILE", help="one on each line, or a table of them")
    source.add_argument("--label", metavar="TEXT", action="append", help="one; repeat for each")
    group.add_argument("--none", action="store_true", help='allow the answer "none of these"')
    group.add_argument(
        "--calibrate",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="correct for the labels that the model favours whatever the text (the default)",
    )


class Classification(Task):
    changes = (
        "from another model",
        "from another command, or with other labels, --none or --calibrate",
        "made with another --system, --examples, --describe or --raw",
    )

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._labels: dict[str | None, str] = {}
        self._labels.update(read_labels(arguments.labels, arguments.label).items())
        if arguments.none:
            self._labels[None] = ""
        if len(self._labels) < 2:
            raise GuidedError(
                f"every text would get the only label, {brief(next(iter(self._labels)))}: "
                "give each label a line or a --label of its own, or add --none"
            )
        super().__init__(arguments, None, read_labelled(arguments, list(self._labels)))
        self.columns = ["label", "score"]

    def wanted(self) -> object:
        return ["labels", list(self._labels.items()), self.arguments.calibrate]

    def job(self, prompts: object, settings: Settings) -> Classify:
        return Classify(self.engine, prompts, self._labels, settings)

    def output(self, result: dict[str | None, float]) -> dict[str, Any]:
        ranked = sorted(result, key=lambda label: -result[label])
        # JSON has no null key, and no label is empty.
        scores = {label or "": result[label] for label in ranked}
        return {"label": ranked[0], "score": result[ranked[0]], "scores": scores}

    def cells(self, output: Any) -> list[object]:
        return [output["label"], rounded(output["score"])]


def _classify(task: Classification, text: str) -> str:
    return dumped(task.output(result_for(task, text)))
