"""What an output depends on, and the digests of that which go into its record.

The digests are in users' files, so a change to any of them needs a new version of the format.
"""

from __future__ import annotations

import argparse
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import guided
from guided.chat.chats import has_chat_format
from guided.cli.constraints import read_grammar_text
from guided.cli.data_set.lines import Line
from guided.cli.data_set.records import VERSION, Record, digest
from guided.cli.sampling import job_settings, picking, sampling_flags
from guided.cli.setting_up import load
from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.jobs.engines import is_url
from guided.jobs.job import Job
from guided.jobs.settings import Settings

# What transformers loads from a model's folder, which may hold a trainer's state and results too.
_MODEL_FILES = (
    *("config.json", "generation_config.json", "adapter_*", "*.safetensors", "pytorch_model*"),
    *("tokenizer*", "*.model", "vocab.*", "merges.txt", "tekken.json", "chat_template.*"),
    *("special_tokens_map.json", "added_tokens.json"),
)


class Task(ABC):
    """What a command asks of every line. Each command has a subclass."""

    text_keys: tuple[str, ...] = ("text", "prompt", "messages")  # where a line has its text
    takes_requests = False  # those of a batch file
    takes_chats = True
    max_tokens: int | None = None  # by default
    # How outputs differ if one of `digests` does.
    changes: tuple[str, str, str]
    columns: list[str]  # of a table of results

    def __init__(
        self,
        arguments: argparse.Namespace,
        constraint: guided.Constraint | None,
        examples: Sequence[tuple[Any, Any]],
    ) -> None:
        self.constraint, self.arguments = constraint, arguments
        self.examples = examples
        self._flags = sampling_flags(arguments)

    @abstractmethod
    def job(self, prompts: object, settings: Settings) -> Job: ...

    @abstractmethod
    def output(self, result: Any) -> Any:
        """One of the job's results, as JSON data."""

    @abstractmethod
    def cells(self, output: Any) -> list[object]:
        """One for each of `columns`."""

    def settings(self, flags: Mapping[str, Any] | None = None) -> Settings:
        """`flags` are a line's, in place of the command's."""
        flags = {"max_tokens": self.max_tokens, **(self._flags if flags is None else flags)}
        return replace(job_settings(self.arguments, flags), examples=self.examples)

    @cached_property
    def engine(self) -> Engine:
        """A run that has nothing left to do, or may not resume, seldom needs it."""
        return load(self.arguments)

    @property
    def has_template(self) -> bool:
        return has_chat_format(self.engine.target.tokenizer)

    @cached_property
    def digests(self) -> list[str]:
        """Of the model, what is wanted, and the way of prompting."""
        arguments = self.arguments
        # A flag that only spells out the default makes no other task.
        is_raw = arguments.raw and self.has_template
        is_default = arguments.describe is None or (
            not is_raw and arguments.describe == self.has_template
        )
        prompting = [arguments.system, is_raw, None if is_default else arguments.describe]
        prompting += [self.examples] if self.examples else []
        # A server may move, and another model may come to its address.
        model = self.engine.served_model if is_url(arguments.model) else _model(arguments.model)
        return [digest(part, 8) for part in (model, self.wanted(), prompting)]

    def flags_for(self, line: Line) -> dict[str, Any]:
        return {**line.settings, **self._flags}

    def key(self, line: Line) -> str:
        """Of the prompt, and of a request's own settings."""
        own = {k: v for k, v in line.settings.items() if k not in ("model", "max_tokens")}
        return digest([line.prompt, own], sort_keys=True)

    def stamp(self, line: Line) -> Record:
        """The fields that say what a line's result came from."""
        picked = picking(self.flags_for(line))
        task = ".".join([*self.digests, digest(picked, 8)])
        stamp = {"version": VERSION, "key": self.key(line), "task": task}
        return stamp | ({"draw": line.draw} if "seed" in picked else {})

    def wanted(self) -> object:
        """What is asked for, as data for a digest."""
        each = self.constraint
        if isinstance(each, guided.JsonSchema):
            options = [each.whitespace, each.undeclared_keys, each.property_order, each.lenient]
            return ["schema", each.schema, sorted((each.documents or {}).items()), options]
        if isinstance(each, guided.Grammar):
            return [each.syntax, each.text, _imported(each)]
        return [self.arguments.regex, self.arguments.choice]


def _model(name: str) -> object:
    """A path goes by what it holds, since training writes new weights to the same place."""
    folder = Path(name)
    if folder.is_file():
        return _hashed(folder)
    patterns = _MODEL_FILES if any(folder.glob("*config.json")) else ["*.gguf"]
    files = {file for each in patterns for file in folder.glob(each)} if folder.is_dir() else ()
    return {file.name: _hashed(file) for file in sorted(files) if file.is_file()} or name


def _hashed(path: Path) -> str:
    hashed = sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                hashed.update(block)
    except OSError as error:
        raise GuidedError(f"cannot read {str(path)!r}: {error.strerror}") from error
    return hashed.hexdigest()


def _imported(grammar: guided.Grammar) -> list[tuple[str, str]]:
    """The name and text of each file that a grammar takes definitions from, however deep."""
    if grammar.syntax != "lark":
        return []
    # Imported here because it loads the lark library.
    from guided.grammar.lark.definitions import read_definitions

    scopes = [read_definitions(grammar.text, grammar.import_paths, ())]
    for scope in scopes:
        homes = {body.scope for each in scope.definitions.values() for body in each.bodies}
        scopes += homes.difference(scopes)
    # Lark's own grammars have a name and no path.
    files = {Path(name) for scope in scopes for name in scope.importers if Path(name).is_absolute()}
    return sorted((file.name, read_grammar_text(str(file))) for file in files)
