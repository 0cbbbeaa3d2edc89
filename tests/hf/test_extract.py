"""`extract` under real templates, on each kind of model, and with models that can read."""

import datetime
from typing import Literal

import pydantic
import pytest
import torch

import guided
from models import GPT2, SMOLLM, load_model, load_tokenizer
from random_models import tiny, tokenizer
from scripted_turns import _tokenizer
from tiny_models import mistral_tokenizer
from tool_cases import template, template_names
from toy_backend import Toy

FLAGS = {"type": "object", "properties": {key: {"type": "boolean"} for key in "abc"}}
FLAGS["required"] = ["a"]
SHOWN = [("Hi.", {"a": True})]


class Flat(Toy):
    def __init__(self, width):
        super().__init__()
        self.width, self.context = width, None

    def score(self, feeds):
        for sequence, tokens, _ in feeds:
            self.sequences[sequence] = self.sequences.get(sequence, []) + tokens
        return torch.zeros(sum(len(each.scored) for each in feeds), self.width).numpy()


def prompt_under(words):
    backend = Flat(len(words))
    found = guided.Model(backend, words).extract("Oslo!", FLAGS, examples=SHOWN)
    assert isinstance(found.value["a"], bool)
    return words.decode(max(backend.sequences.values(), key=len)).rpartition("Oslo!")[2]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("qwen3", "gptoss") else pytest.mark.slow)
        for name in template_names()
    ],
)
def test_an_answer_comes_after_any_thinking(name):
    turn = prompt_under(_tokenizer(template(name), "")[0])
    lead, key, _ = turn.partition('"a":')
    assert key and lead.count("<think>") <= lead.count("</think>")


def test_a_sentencepiece_template():
    assert prompt_under(mistral_tokenizer()).replace(" ", "").startswith('[/INST]{"a":')


@pytest.mark.parametrize("kind", ["rotary", "linear attention", "state space", "sliding window"])
def test_both_loops_give_the_same(kind, monkeypatch):
    model, texts = tiny(kind), ["Ada is 36, from Oslo.", "Bo"]
    ours = guided.Model(model, tokenizer()).extract(texts, FLAGS, examples=SHOWN)
    generate = model.generate
    monkeypatch.setitem(vars(model), "generate", lambda **settings: generate(**settings))
    theirs = guided.Model(model, tokenizer()).extract(texts, FLAGS, examples=SHOWN)
    for one, other in zip(ours, theirs, strict=True):
        assert one.value == other.value
        assert [each.confidence for each in one.fields.values()] == pytest.approx(
            [each.confidence for each in other.fields.values()], rel=0.01, abs=0
        )


@pytest.mark.slow
def test_a_model_without_a_template():
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    examples = [(f"I live in {city}.", {"city": city}) for city in ("Rome", "Paris")]
    llm = guided.Model(load_model(GPT2), load_tokenizer(GPT2))
    field = llm.extract("I live in Lima.", schema, examples=examples).fields["/city"]
    assert (field.value, field.span) == ("Lima", (10, 14))


class Invoice(pydantic.BaseModel):
    number: str
    vendor: str
    total: float
    date: datetime.date | None = None
    contact: str | None = None


EMAIL = "Here is invoice 7731 from Blue Fern Studio, dated 13/04/2025, for $12,500."
INVOICE = Invoice(number="7731", vendor="Blue Fern Studio", total=12500, date="2025-04-13")


@pytest.fixture(scope="module")
def llm():
    name = SMOLLM.replace("135M", "360M")
    return guided.Model(load_model(name), load_tokenizer(name))


@pytest.mark.slow
def test_an_invoice_is_found_only_where_there_is_one(llm):
    texts = [EMAIL, "Are you free for lunch on Thursday at 12:30?"]
    assert [each.value for each in llm.extract(texts, Invoice | None)] == [INVOICE, None]
    assert [each.value for each in llm.extract(texts, list[Invoice])] == [[INVOICE], []]


@pytest.mark.slow
def test_inferred_values_stay(llm):
    class Ticket(pydantic.BaseModel):
        tone: Literal["angry", "happy"] | None = None
        country: guided.Inferred[str | None] = None

    found = llm.extract("I am furious! My parcel to Paris is lost again.", Ticket)
    assert found.value == Ticket(tone="angry", country="France")
    assert [each.span for each in found.fields.values()] == [None, None]


@pytest.mark.slow
def test_an_invoice_within_a_long_text(llm):
    filler = "The weather was mild, and we walked by the river until it got dark.\n" * 12
    text = f"{filler}{EMAIL}\n{filler}"
    found = llm.extract(text, Invoice, piece_tokens=128)
    assert found.value == INVOICE
    assert text[slice(*found.fields["/date"].span)] == "13/04/2025"
