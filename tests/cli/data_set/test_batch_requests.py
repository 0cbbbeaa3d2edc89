"""Batch files in OpenAI's format and Anthropic's."""

import json
import subprocess
import sys

import pytest

from pages import ROOT

ASKED = [{"role": "user", "content": "Go."}]
CHAT = [{"role": "system", "content": "Be brief.\nBe kind."}, *ASKED]
SCHEMA = {"const": {"a": "é"}}
WORDS = ("--regex", "[a-z]{8}", "--quiet")


def openai(url="/v1/chat/completions", **body):
    return {"custom_id": "r1", "method": "POST", "url": url, "body": body}


def anthropic(**params):
    return {"custom_id": "r1", "params": {"max_tokens": 100, **params}}


def blocks(*texts, kind="text"):
    return [{"type": kind, "text": each, "cache_control": {"type": "ephemeral"}} for each in texts]


@pytest.mark.slow
def test_a_batch_file_of_requests_is_a_data_set(run, tmp_path):
    for part in run.model, run.tokenizer:
        part.save_pretrained(tmp_path / "model")
    command = [sys.executable, "-m", "guided", "generate", "--model", str(tmp_path / "model")]
    command += ["--quiet", "--choice", "yes", "--input", "-"]
    line = json.dumps({"custom_id": "r1", "method": "POST", "body": {"messages": ASKED}})
    done = subprocess.run(command, input=line, capture_output=True, text=True, cwd=ROOT)
    record = json.loads(done.stdout)
    assert record.get("output") == "yes" and "r1" in record.values(), record


def test_a_request_gives_the_model_what_the_same_chat_does(run):
    system = ("Be brief.", "Be kind.")
    requests = [
        {"custom_id": "r1", "method": "POST", "body": {"messages": CHAT}},
        openai(messages=CHAT, n=1, stop=None, stream=False, presence_penalty=0, user="ann"),
        openai(messages=[{"role": "developer", "content": blocks(*system)}, *ASKED]),
        openai(messages=CHAT, response_format={"type": "json_object"}),
        openai(
            messages=CHAT,
            response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        ),
        openai("/v1/responses", instructions=CHAT[0]["content"], input="Go."),
        openai(
            "/v1/responses",
            input=[CHAT[0], {"role": "user", "content": blocks("Go.", kind="input_text")}],
            text={"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}},
        ),
        anthropic(system=CHAT[0]["content"], messages=ASKED, metadata={"user_id": "ann"}),
        anthropic(system=blocks(*system), messages=[{"role": "user", "content": blocks("Go.")}]),
        anthropic(
            system=blocks(*system),
            messages=ASKED,
            output_config={"format": {"type": "json_schema", "schema": SCHEMA}},
        ),
    ]
    assert run([CHAT, *requests], "--quiet", "--system", "Not this.")[::2] == (0, "")
    assert run.prompts == run.prompts[:1] * 11 and "Be kind." in run.prompts[0]
    assert [(r["custom_id"], r["output"]) for r in run.records()[1:]] == [("r1", {"a": "é"})] * 10


def test_a_completion_is_sent_as_it_is(run):
    assert run([openai("/v1/completions", prompt="Once upon a")], "--no-describe")[0] == 0
    assert run.prompts == ["Once upon a"]


def test_what_cannot_be_followed_fails_its_line_by_name(run):
    image = [{"role": "user", "content": [{"type": "image", "source": {}}]}]
    other = {"type": "json_schema", "json_schema": {"schema": {"type": "string"}}}
    bad = {
        "'tools'": openai(messages=ASKED, tools=[{"type": "function"}]),
        "'n'": openai(messages=ASKED, n=2),
        "'stop', 'logit_bias'": openai(messages=ASKED, stop="a", logit_bias={"1": 5}),
        "'frequency_penalty'": openai(messages=ASKED, frequency_penalty=0.5),
        "'response_format'": openai(messages=ASKED, response_format=other),
        "'temperature': expected": openai(messages=ASKED, temperature=-1),
        "disagrees": openai(messages=ASKED, max_tokens=5, max_completion_tokens=6),
        "'/v1/embeddings'": openai("/v1/embeddings", input="Go."),
        "needs 'messages'": openai(prompt="Go."),
        "one string": openai("/v1/completions", prompt=["a", "b"]),
        "the assistant's": openai(messages=[*ASKED, {"role": "assistant", "content": "No."}]),
        "'seed'": openai(messages=ASKED) | {"seed": 1},
        "'thinking'": anthropic(messages=ASKED, thinking={"type": "enabled"}),
        "'output_config.effort'": anthropic(messages=ASKED, output_config={"effort": "low"}),
        "'stop_sequences'": anthropic(messages=ASKED, stop_sequences=["a"]),
        "'image'": anthropic(messages=image),
        "has some text": anthropic(messages=[{"role": "user", "content": blocks(" ")}]),
        "a 'role'": anthropic(messages=["Go."]),
    }
    assert run(bad.values())[0] == 1 and not run.batches
    for cause, record in zip(bad, run.records(), strict=True):
        assert cause in record["error"] and record["custom_id"] == "r1"


def test_a_requests_own_settings_are_followed(run):
    run([openai(messages=ASKED)], *WORDS)
    [greedy] = run.outputs()
    run([openai(messages=ASKED)], *WORDS, "--temperature", "1.5", "--seed", "4")
    [sampled] = run.outputs()
    lines = [
        openai(messages=ASKED, temperature=1.5, seed=4.0),
        openai(messages=ASKED, temperature=0, top_p=0.5),
        anthropic(messages=ASKED, temperature=1, top_k=1),
        openai(messages=ASKED, max_completion_tokens=1),
    ]
    run(lines, *WORDS)
    assert run.outputs() == [sampled, greedy, greedy, None] and sampled != greedy
    assert "after 1 tokens" in run.records()[3]["error"]


def test_a_flag_replaces_a_requests_setting_and_says_so(run):
    status, _, err = run([openai(messages=ASKED, model="m", max_tokens=1)], "--max-tokens", "50")
    assert status == 0
    for flag in "--max-tokens", "--model":
        assert f"guided: warning: {flag} replaces the request's own in 1 of 1 lines\n" in err


def test_a_requests_settings_count_when_a_run_resumes(run):
    flags = (*WORDS, "--output", "out")
    for settings, batches in [
        ({"temperature": 1}, [1]),
        ({"temperature": 1.0, "max_tokens": 50, "model": "m"}, []),
        ({"temperature": 2}, [1]),
    ]:
        assert run([openai(messages=ASKED, **settings)], *flags)[0] == 0 and run.batches == batches
    status, _, err = run([openai(messages=ASKED, temperature=2)], *flags, "--temperature", "0")
    assert status == 1 and "other sampling flags" in err
