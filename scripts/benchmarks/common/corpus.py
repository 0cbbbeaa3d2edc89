"""MaskBench files, tokenised with the Llama 3 vocabulary unless another is given."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tiktoken
from llama_models.llama3.tokenizer import Tokenizer

EOS_TOKEN_ID = 128_009  # <|eot_id|>
_EOS_NAMES = ("<|eot_id|>", "<|eot|>", "<|endoftext|>")  # in Llama 3, Llama 4 and GPT-2
_EXAMPLES = Path(__file__).parents[3] / "examples" / "grammars"


@dataclass(frozen=True)
class Text:
    valid: bool
    token_ids: list[int]  # The last is end-of-sequence.


@dataclass(frozen=True)
class Case:
    name: str
    # Both forms, so that no engine is timed converting the schema to the one it reads.
    schema: Any
    schema_json: str
    texts: list[Text]
    syntax: str = "json"  # "lark" or "gbnf", if `schema` is the text of a grammar


@functools.cache
def load_encoding() -> tiktoken.Encoding:
    encoding: tiktoken.Encoding = Tokenizer.get_instance().model
    return encoding


def eos_token_id(encoding: tiktoken.Encoding) -> int:
    name = next(name for name in _EOS_NAMES if name in encoding.special_tokens_set)
    return encoding.encode_single_token(name)


def token_bytes(encoding: tiktoken.Encoding) -> list[bytes | None]:
    """Return the bytes of each token, and None for the special ones."""
    return [
        None
        if encoding.is_special_token(token_id)
        else encoding.decode_single_token_bytes(token_id)
        for token_id in range(encoding.n_vocab)
    ]


def load_case(path: Path, encoding: tiktoken.Encoding | None = None) -> Case:
    content = json.loads(path.read_bytes())
    return make_case(path.name, content["schema"], content.get("tests", []), encoding)


def make_case(
    name: str, schema: Any, tests: list[dict[str, Any]], encoding: tiktoken.Encoding | None = None
) -> Case:
    texts = [
        Text(test["valid"], _tokenise(test["data"], encoding or load_encoding())) for test in tests
    ]
    return Case(name, schema, json.dumps(schema), texts)


def grammar_case(name: str, grammar: str, samples: list[str]) -> Case:
    """`name` ends in the grammar's syntax."""
    encode = load_encoding().encode_ordinary
    texts = [Text(True, [*encode(sample), EOS_TOKEN_ID]) for sample in samples]
    return Case(name, grammar, "", texts, name.rpartition(".")[2])


def example_grammars() -> list[Case]:
    samples = json.loads((_EXAMPLES / "samples.json").read_bytes())
    return [
        grammar_case(name, (_EXAMPLES / name).read_text(encoding="utf-8"), texts)
        for name, texts in samples.items()
    ]


def _tokenise(instance: Any, encoding: tiktoken.Encoding) -> list[int]:
    text = json.dumps(instance, ensure_ascii=False)  # As MaskBench's own runner writes it.
    return [*encoding.encode_ordinary(text), eos_token_id(encoding)]
