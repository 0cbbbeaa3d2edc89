"""Runs the Python examples of each page in order, as a reader would in one interpreter."""

import ast
import functools
import re
import textwrap
from pathlib import Path

import pydantic
import pytest
import torch
import transformers

import guided
from models import SMOLLM, load_model, load_tokenizer
from pages import PAGES, examples_of

NEEDS_VLLM, TUTORIAL = "docs/vllm.md", "docs/tutorial.md"
NEEDS_A_GPU = 'kernel="triton"'


class Person(pydantic.BaseModel):
    name: str


@pytest.fixture
def given(monkeypatch, tmp_path):
    """The names and files that examples take for granted."""
    model, tokenizer = load_model(SMOLLM), load_tokenizer(SMOLLM)
    for loader, loaded in ("AutoModelForCausalLM", model), ("AutoTokenizer", tokenizer):
        monkeypatch.setattr(getattr(transformers, loader), "from_pretrained", {SMOLLM: loaded}.get)
    llm = guided.Model(model, tokenizer)
    monkeypatch.setattr(guided, "load", lambda source, **options: llm)
    # Or an output that has no constraint runs to 512 tokens.
    monkeypatch.setattr(model.generation_config, "max_new_tokens", 16)

    monkeypatch.chdir(tmp_path)
    Path("pet.yaml").write_text("type: object\n")
    Path("grammars").mkdir()
    Path("grammars/lists.lark").write_text('list: "[" list* "]"\n')

    prompt, limits = "Is the sky blue?", guided.get_limits()
    yield {
        "guided": guided,
        "Path": Path,
        "Person": Person,
        "pet": {"type": "object"},
        "llm": llm,
        "model": model,
        "tokenizer": tokenizer,
        "prompt": prompt,
        "prompts": [prompt],
        "inputs": tokenizer(prompt, return_tensors="pt"),
        "new_ids": tokenizer.encode("yes"),
        "constraint": guided.Choice(["yes", "no"]),
        "logits": torch.zeros(1, 64),
        "bitmask": guided.allocate_bitmask(1, 64),
    }
    guided.set_limits(limits)


@pytest.mark.filterwarnings("ignore::guided.hf.BudgetWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples_of(p) and p not in (NEEDS_VLLM, TUTORIAL)]
)
def test_the_examples_run(page, given):
    for lines_before, source in examples_of(page):
        lines = [line for line in textwrap.dedent(source).split("\n") if NEEDS_A_GPU not in line]
        tree = ast.increment_lineno(ast.parse("\n".join(lines)), lines_before)
        exec(compile(tree, page, "exec"), given)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", TUTORIAL, "docs/extraction.md"])
def test_the_model_that_a_page_names_prints_what_its_comments_say(page, capsys, monkeypatch):
    monkeypatch.setattr(guided, "load", functools.partial(guided.load, dtype="float32"))
    names = {}
    for _, source in examples_of(page):
        exec(source, names)
        printed = capsys.readouterr().out.splitlines()
        said = re.findall(r"^(?:print.*  )?# (.*)$", source, re.MULTILINE)
        assert printed == said or not said
