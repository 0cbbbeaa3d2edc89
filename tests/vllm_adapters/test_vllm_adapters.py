"""The parts of guided.vllm that need no vLLM. tests/vllm_engine has the rest."""

import os
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from guided.cli import main, serve
from guided.decoding.settings import apply_limits
from guided.serving.settings import LIMITS, read_settings
from guided.serving.sources import from_extra_args
from guided.vllm import plugin
from guided.vllm.endings import INCOMPLETE, PRESSED, Receipts, Replay, stop_strings_of
from guided.vllm.grammar import RequestGrammar
from guided.vllm.model import Model
from guided.vllm.sequence import GuidedSequence

END, THOUGHT = 256, 257
VOCABULARY = guided.Vocabulary(
    [bytes([byte]) for byte in range(256)] + [None, None], [END], special_tokens={"<|call|>": END}
)
DIGITS = guided.compile(guided.Regex("[0-9]+;"), VOCABULARY)


class Request:
    def __init__(self, reasoning_ended=None):
        self.request_id, self.stop_reason, self.output_token_ids = "request", None, []
        self.structured_output_request = SimpleNamespace(reasoning_ended=reasoning_ended)

    def get_finished_reason(self):
        return "stop" if self.output_token_ids[-1] == END else None


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """`enable` writes to it."""
    kept = {name: value for name, value in os.environ.items() if "GUIDED_VLLM" not in name}
    monkeypatch.setattr(os, "environ", kept)


def allowed(grammar):
    bitmask = torch.from_numpy(guided.allocate_bitmask(2, VOCABULARY.size))
    grammar.fill_bitmask(bitmask, 1)
    bits = np.unpackbits(bitmask[1].numpy().view(np.uint8), bitorder="little")
    return np.flatnonzero(bits).tolist()


def test_a_grammar_changes_only_when_it_accepts_every_token():
    grammar = RequestGrammar(DIGITS, 9, END, Request())
    start = allowed(grammar)
    assert not grammar.accept_tokens("", list(b"12x"))
    assert grammar.validate_tokens([*b"1;", END, 7]) == [*b"1;", END]
    assert grammar.validate_tokens([49, -1]) == [49]
    assert allowed(grammar) == start
    assert grammar.accept_tokens("", [*b"1;", END])
    for _ in range(12):  # as under ignore_eos, and past the budget
        assert not grammar.is_terminated() and allowed(grammar) == [END]
        assert not grammar.accept_tokens("", [7]) and grammar.accept_tokens("", [END])
    grammar.rollback(14)
    assert allowed(grammar) == [*start, ord(";")]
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
    while output[-1:] != [END]:
        output.append(allowed(grammar)[0])
        assert grammar.accept_tokens("", output[-1:])
    assert len(output) == budget - (3 - thought if drafts_pass else 0)


def test_any_error_in_a_step_fails_the_request_and_does_not_escape(monkeypatch):
    request = Request()
    grammar = RequestGrammar(DIGITS, 9, END, request)
    monkeypatch.setattr(type(DIGITS.matcher(9)), "fill_bitmask", lambda *_: 1 / 0)
    assert allowed(grammar) == [END]
    assert grammar.validate_tokens([49]) == []
    assert not commit(grammar, request, [END])
    assert request.stop_reason == "guided: ZeroDivisionError: division by zero"


@pytest.mark.parametrize(
    ("pattern", "output", "cause"),
    [("[0-9]+", b"1x", "token 120 was sampled against"), (r"(a)\1", b"", "backreference")],
)
def test_a_sequence_that_has_failed_writes_the_cause_and_never_ends(pattern, output, cause):
    model = Model.__new__(Model)
    model.vocabulary, model._ends = VOCABULARY, {END}
    model.tokenizer = SimpleNamespace(encode=lambda text, **_: text.encode())
    unset = dict.fromkeys(["min_tokens", "allowed_token_ids", "bad_words"])
    params = SimpleNamespace(
        extra_args={"guided_regex": pattern}, all_stop_token_ids={END}, **unset
    )
    sequence, bitmask = GuidedSequence(model, params, 0), guided.allocate_bitmask(300, END + 2)
    sequence.extend(output)
    assert sequence.fill(bitmask, 0, [0] * 299) == 300
    rows, tokens = np.nonzero(np.unpackbits(bitmask.view(np.uint8), axis=1, bitorder="little"))
    notice = bytes(tokens.tolist()).decode()
    assert rows.tolist() == [*range(300)]
    assert notice.startswith(" [guided: ") and cause in notice and notice.endswith("  ")


def commit(grammar, request, tokens):
    request.output_token_ids += tokens
    return grammar.commit(request, tokens, partial(grammar.accept_tokens, "", tokens))


@pytest.mark.parametrize(("text", "cause"), [(b"1;", None), (b"1234;", PRESSED)])
def test_only_a_kept_token_counts_as_pressed(text, cause):
    request = Request()
    grammar = RequestGrammar(DIGITS, 6, END, request)
    assert grammar.validate_tokens([*b"1234;", END]) and grammar.accept_tokens("", [*b"1234;"])
    grammar.rollback(5)
    assert commit(grammar, request, [*text, END])
    assert Receipts().read(len(text) + 1, request.stop_reason) == (cause, None)
    assert Replay(DIGITS.matcher(6), DIGITS, None).read([*text, END]) == cause


@pytest.mark.parametrize("reason", [None, 0, 7, "repetition_detected"])
def test_a_receipt_holds_for_its_own_step_and_keeps_the_stop_reason(reason):
    request, receipts = Request(), Receipts()
    grammar = RequestGrammar(DIGITS, None, END, request)
    assert commit(grammar, request, [*b"12"]) and commit(grammar, request, [*b"3"])
    assert receipts.read(3, request.stop_reason) == (None, None)
    assert receipts.read(1, request.stop_reason) is None
    request.stop_reason = reason
    assert commit(grammar, request, [*b";"])
    assert receipts.read(0, request.stop_reason) == (None, reason)


@pytest.mark.parametrize("drafts", [0, 3])
def test_a_call_that_opens_too_late_for_the_budget_is_taken(drafts):
    index = guided.compile(guided.Regex("(<[0-9]{8}>)?"), VOCABULARY)
    request = Request(reasoning_ended=False)
    grammar = RequestGrammar(index, 20, END, request, drafts)
    assert grammar.validate_tokens([*b"<"]) == [*b"<"]  # vLLM keeps this answer.
    request.output_token_ids += [THOUGHT] * 15
    assert grammar.validate_tokens([*b"<1"]) == [*b"<1"] and grammar.validate_tokens([49]) == []
    assert allowed(grammar) == [END]
    request.structured_output_request.reasoning_ended = True
    assert commit(grammar, request, [*b"<"])
    assert allowed(grammar) == [*b"0123456789"]


WORDS = guided.Vocabulary(
    [*VOCABULARY.tokens, b"1;2", b"12"], [END], special_tokens={"<think>": THOUGHT}
)


@pytest.mark.parametrize(
    ("tokens", "options", "cause"),
    [
        ([258], {"stop": ["2"]}, None),  # within a token
        ([258], {"stop": [";"]}, INCOMPLETE),
        ([258], {"stop": [";"], "include_stop_str_in_output": True}, None),
        ([258], {"stop": ["1;2", ";"], "include_stop_str_in_output": True}, None),
        ([*b"1;", 259], {"stop": [";1"]}, INCOMPLETE),  # across two
        ([*b"1;", 259], {"stop": ["1"], "min_tokens": 1}, None),
        ([*b"1;", 259], {"stop": ["1"]}, INCOMPLETE),
        ([*b"1", THOUGHT], {"stop": ["q"]}, INCOMPLETE),  # which the constraint forbids
    ],
)
def test_a_stop_string_is_judged_by_the_text_that_it_leaves(tokens, options, cause):
    usual = {"include_stop_str_in_output": False, "min_tokens": 0, "skip_special_tokens": True}
    index = guided.compile(guided.Regex("[0-9]+;[0-9]*"), WORDS)
    stops = stop_strings_of(SimpleNamespace(**usual | options), WORDS)
    assert Replay(index.matcher(), index, stops).read(tokens) == cause


@pytest.mark.parametrize("is_skipped", [True, False])
def test_a_stop_string_is_found_in_a_special_token_only_if_that_is_decoded(is_skipped):
    options = {"stop": ["think"], "include_stop_str_in_output": False, "min_tokens": 0}
    stops = stop_strings_of(SimpleNamespace(**options, skip_special_tokens=is_skipped), WORDS)
    assert stops.read(THOUGHT) != is_skipped


def test_an_error_in_a_replay_is_reported_and_does_not_escape(monkeypatch):
    matcher = DIGITS.matcher(9)
    monkeypatch.setattr(type(matcher), "advance", lambda *_: 1 / 0)
    assert Replay(matcher, DIGITS, None).read([49]) == INCOMPLETE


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
        apply_limits(LIMITS)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("BUDGET", "1 or 0"), ("UNDECLARED_KEYS", "1 or 0"), ("PROPERTY_ORDER", "one of required, ")],
)
def test_bad_settings(name, cause):
    os.environ[f"GUIDED_VLLM_{name}"] = "yes"
    with pytest.raises(guided.GuidedError, match=f"GUIDED_VLLM_{name} must be {cause}"):
        read_settings()
    with pytest.raises(guided.GuidedError, match=f"^{name.lower()} must be"):
        plugin.enable(**{name.lower(): "yes"})


def test_enable_overrides_only_the_settings_that_it_is_given(monkeypatch):
    for name in ("_install", "require_vllm", "require_registration"):
        monkeypatch.setattr(plugin, name, lambda: None)
    assert read_settings() == (False, False, "required")
    os.environ.update(GUIDED_VLLM_BUDGET="1", GUIDED_VLLM_UNDECLARED_KEYS="1")
    plugin.enable(undeclared_keys=False, property_order="any")
    assert read_settings() == (True, False, "any")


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


def test_serve_hands_every_other_argument_to_vllm(monkeypatch):
    seen = []
    command = SimpleNamespace(main=lambda: seen.extend(sys.argv))
    monkeypatch.setitem(sys.modules, "vllm.entrypoints.cli.main", command)
    monkeypatch.setattr(serve, "enable", lambda **given: seen.append(given))
    monkeypatch.setattr(serve, "has_device", lambda: True)
    monkeypatch.setattr(sys, "argv", [])
    words = ["--port", "1", "a model", "-cc", "{}", "--help=all", "", "--guided"]
    assert main(["serve", "--guided-budget", *words, "--guided-property-order", "any"]) == 0
    given = {"budget": True, "undeclared_keys": None, "property_order": "any"}
    assert seen == [given, "vllm", "serve", *words]
    assert main(["serve", "model", "--guided-property-order", "sorted"]) == 2


def test_serve_without_vllm_or_a_model(monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "vllm", None)
    forced = ["model", "--engine", "vllm"]
    assert [main(["serve", *words]) for words in (forced, [], ["--help"])] == [1, 2, 0]
    output, errors = capfd.readouterr()
    assert "pip install vllm" in errors and "required: MODEL" in errors
    assert "serve MODEL [flags]" in output
