"""docs/api.md names every public name, as it is in the code, and nothing else."""

import inspect
import re

import pytest

import guided
import guided.hf
import guided.vllm
from models import GPT2, load_tokenizer
from pages import read_page
from tiny_models import tiny_model

MODULES = {"guided": guided, "guided.hf": guided.hf, "guided.vllm": guided.vllm}

# From the first column of each table: the name, and its arguments in brackets if they are shown.
ENTRIES = dict(
    entry
    for cell in re.findall(r"^\| (`.*?`) \|", read_page("docs/api.md"), re.MULTILINE)
    for entry in re.findall(r"`([\w.]+)(\(.*?\))?`", cell)
    if not entry[0].startswith(("guided.llama_cpp.", "guided.mlx."))  # They import their engines.
)


@pytest.fixture(scope="module")
def owners():
    """What may stand before the last dot of an entry. Instances, as they have every attribute."""
    vocabulary = guided.Vocabulary([b"a", None], eos_token_ids=[1])
    constraint = guided.Choice(["a"])
    index = guided.compile(constraint, vocabulary)
    return MODULES | {
        "Model": guided.Model(tiny_model(tokenizer := load_tokenizer(GPT2)), tokenizer),
        "Constraint": constraint,
        "Tools": guided.Tools([{"name": "now"}]),
        "Reasoning": guided.Reasoning(constraint),
        "Vocabulary": vocabulary,
        "Index": index,
        "Matcher": index.matcher(),
        "Drafter": guided.Drafter(index.matcher()),
        "DraftMemory": guided.DraftMemory(),
        "CallCosts": guided.CallCosts(),
        "LogitsHook": guided.LogitsHook(constraint, vocabulary),
        "LogitsProcessor": guided.hf.LogitsProcessor(constraint, vocabulary),
    }


def arguments_of(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def test_it_lists_exactly_what_the_packages_export():
    exported = {f"{path}.{name}" for path, module in MODULES.items() for name in module.__all__}
    assert {name for name in ENTRIES if name.startswith("guided.")} == exported


@pytest.mark.parametrize("owner", ["Matcher", "Drafter", "LogitsHook", "Model"])
def test_it_lists_every_member_of_a_class_that_is_all_public(owner):
    members = {f"{owner}.{name}" for name in dir(getattr(guided, owner)) if name[0] != "_"}
    assert members <= set(ENTRIES)


def test_each_name_exists_and_takes_the_arguments_shown(owners):
    for entry, arguments in ENTRIES.items():
        if entry == "guided.vllm.LogitsProcessor":  # It imports vLLM, and that suite uses it.
            continue
        owner, _, name = entry.rpartition(".")
        value = getattr(owners[owner], name)
        if arguments or inspect.isroutine(value):
            assert arguments == arguments_of(value), entry
