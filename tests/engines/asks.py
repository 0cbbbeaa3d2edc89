"""What the conformance suite asks of an engine, and what it gets back."""

import json
from typing import NamedTuple

import guided

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# With these, AMBIGUOUS compiles, and fails some tokens later.
LIMITS = {"partial_parses": 300}
AMBIGUOUS = (
    'start: e e e e e e e e e e e e e e e e e e e e e e e e e e e e "!"\ne: e e | e e e | "a"'
)
KINDS = {
    "json": guided.JsonSchema,
    "regex": guided.Regex,
    "grammar": guided.Grammar,
    "tag": guided.StructuralTag,
}


class Ask(NamedTuple):
    prompt: str
    kind: str
    source: object
    max_tokens: int = 40

    @property
    def text(self):
        return self.source if isinstance(self.source, str) else json.dumps(self.source)

    def constraint(self):
        return KINDS[self.kind](self.text)


class Answer(NamedTuple):
    text: str  # or the error's message
    ending: str = "stop"  # or "length", or "error"


def answer_of(result):
    """From a text, or what one of guided's `generate` functions raised."""
    if not isinstance(result, Exception):
        return Answer(result)
    if getattr(result, "token_limit", None):
        return Answer(result.partial_text, "length")
    return Answer(str(result), "error")


def attempt(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except guided.GuidedError as error:
        return error


def model_folder():
    from huggingface_hub import snapshot_download

    return snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
