"""The parts of guided.vllm that need no vLLM. tests/vllm_engine has the rest."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from guided.cli import main, serve
from guided.vllm import plugin
from guided.vllm.grammar import RequestGrammar
from guided.vllm.model import check_budget, refuse_end_tokens
from guided.vllm.settings import apply_limits
from guided.vllm.sources import from_extra_args

END, THOUGHT = 256, 257
VOCABULARY = guided.Vocabulary(
    [bytes([byte]) for byte in range(256)] + [None, None], [END], special_tokens={"<|call|>": END}
)
DIGITS = guided.compile(guided.Regex("[0-9]+;"), VOCABULARY)


class Request:
    def __init__(self, reasoning_ended=None):
        self.request_id, self.stop_reason, self.output_token_ids = "request", None, []
        self.structured_output_request = SimpleNamespace(reasoning_ended=reasoning_ended)


def allowed(grammar):
    bitmask = torch.from_numpy(guided.allocate_bitmask(2, VOCABULARY.size))
    grammar.fill_bitmask(bitmask, 1)
    bits = np.unpackbits(bitmask[1].numpy().view(np.uint8), bitorder="little")
    return np.flatnonzero(bits).tolist()


def test_a_grammar_changes_only_when_it_accepts_every_token():
    grammar = RequestGrammar(DIGITS, 9, END, Request())
    start = allowed(grammar)
    assert not grammar.accept_tokens("", list(b"12x"))
    assert grammar.validate_tokens([*b"1;", END, END]) == [*b"1;", END]
    assert grammar.validate_tokens([49, -1]) == [49]
    assert allowed(grammar) == start
    assert grammar.accept_tokens("", [*b"1;", END, 7]) and grammar.is_terminated()
    assert grammar.accept_tokens("", [7]) and grammar.validate_tokens([END]) == []
    grammar.rollback(1)
    assert not grammar.is_terminated() and allowed(grammar) == [END]
    grammar.reset()
    assert allowed(grammar) == start


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10), st.integers(0, 3), st.integers(0, 3), st.booleans())
def test_reasoning_counts_against_the_budget(committed, thought, drafted, drafts_pass):
    """The calls that vLLM makes when reasoning ends among a step's drafts."""
    request, budget = Request(reasoning_ended=False), 20
    grammar = RequestGrammar(DIGITS, budget, END, request, drafts=3)
    output = request.output_token_ids
    grammar.validate_tokens([THOUGHT])
    output += [THOUGHT] * committed
    ahead = []
    for _ in range(min(drafted, 3 - thought) + 1):
        ahead.append(allowed(grammar)[0])  # a digit, for as long as there is room
        assert grammar.accept_tokens("", ahead[-1:])
    grammar.rollback(len(ahead))
    arriving = ahead if drafts_pass else []
    output += [THOUGHT] * thought + arriving
    request.structured_output_request.reasoning_ended = True
    assert grammar.accept_tokens("", arriving)
    while not grammar.is_terminated():
        output.append(allowed(grammar)[0])
        assert grammar.accept_tokens("", output[-1:])
    assert len(output) == budget - (3 - thought if drafts_pass else 0)


def test_any_error_in_a_step_fails_the_request_and_does_not_escape(monkeypatch):
    request = Request()
    grammar = RequestGrammar(DIGITS, 9, END, request)
    monkeypatch.setattr(type(DIGITS.matcher(9)), "fill_bitmask", lambda *_: 1 / 0)
    assert allowed(grammar) == [END]
    assert grammar.validate_tokens([49]) == [] and not grammar.is_terminated()
    assert not grammar.accept_tokens("", [END])
    assert request.stop_reason == "guided: ZeroDivisionError: division by zero"


def test_the_text_must_fit_the_budget_but_its_end_need_not():
    check_budget(DIGITS, 2)
    with pytest.raises(guided.BudgetError, match=r"max_tokens: .* needs 3"):
        check_budget(DIGITS, 1)


@pytest.mark.parametrize("end", ["<|call|>", ["a", "}<|call|>"], {"type": "token", "token": END}])
def test_a_tag_that_ends_with_an_end_token_is_unsupported(end):
    content = {"type": "json_schema", "json_schema": {"const": "<|call|>"}}
    tag = {"type": "tag", "begin": "f", "content": content, "end": "."}
    refuse_end_tokens(json.dumps(tag), VOCABULARY)
    with pytest.raises(guided.UnsupportedTagError, match="ends the sequence"):
        refuse_end_tokens(json.dumps(tag | {"end": end}), VOCABULARY)


def test_requests_with_the_same_constraint_share_it():
    as_text, as_data = ({"guided_choice": each} for each in ('["a", "b"]', ["a", "b"]))
    assert from_extra_args(as_text).constraint() is from_extra_args(as_data).constraint()
    assert from_extra_args({"other": 1, "guided_json": None}) is None


@pytest.mark.parametrize(
    ("extra_args", "cause"),
    [
        ({"guided_choice": "yes"}, "a list of strings"),
        ({"guided_json": Request}, "model_json_schema"),
        ({"guided_json": {"const": {1}}}, "guided_json must be JSON"),
    ],
)
def test_bad_extra_args(extra_args, cause):
    with pytest.raises(guided.ConstraintError, match=cause):
        from_extra_args(extra_args).constraint()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("fast", "a JSON object"), ('{"steps": 1}', "not one of"), ('{"nesting": 0}', "positive")],
)
def test_bad_limits(monkeypatch, text, cause):
    monkeypatch.setenv("GUIDED_VLLM_LIMITS", text)
    with pytest.raises(guided.GuidedError, match=f"GUIDED_VLLM_LIMITS.*{cause}"):
        apply_limits()


def test_the_plugin_acts_only_when_it_is_switched_on(monkeypatch):
    installs = []
    monkeypatch.setattr(plugin, "_install", lambda: installs.append(True))
    monkeypatch.setattr(plugin, "require_vllm", lambda: None)
    monkeypatch.setenv("VLLM_PLUGINS", "other")
    monkeypatch.setenv("GUIDED_VLLM", "yes")
    with pytest.raises(guided.GuidedError, match="must be 1 or 0"):
        plugin.register()
    monkeypatch.setenv("GUIDED_VLLM", "0")
    plugin.register()
    monkeypatch.setattr(plugin.metadata, "entry_points", lambda **_: [])
    with pytest.raises(guided.GuidedError, match="cannot find guided's plugin"):
        plugin.enable()
    assert not installs
    monkeypatch.setattr(plugin.metadata, "entry_points", lambda **_: ["guided"])
    plugin.enable()
    plugin.register()
    assert len(installs) == 2 and plugin.os.environ["VLLM_PLUGINS"] == "other,guided"


def test_serve_hands_every_argument_to_vllm(monkeypatch):
    seen = []
    command = SimpleNamespace(main=lambda: seen.extend(sys.argv))
    monkeypatch.setitem(sys.modules, "vllm.entrypoints.cli.main", command)
    monkeypatch.setattr(serve, "enable", lambda: seen.append("enabled"))
    monkeypatch.setattr(sys, "argv", [])
    words = ["--port", "1", "a model", "-cc", "{}", "--help=all", ""]
    assert main(["serve", *words]) == 0
    assert seen == ["enabled", "vllm", "serve", *words]


def test_serve_without_vllm_or_a_model(monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "vllm", None)
    assert [main(["serve", *words]) for words in (["model"], [], ["--help"])] == [1, 2, 0]
    output, errors = capfd.readouterr()
    assert "pip install vllm" in errors and "required: MODEL" in errors
    assert "serve MODEL [vLLM's flags]" in output
