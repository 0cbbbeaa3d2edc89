"""Servers on edited copies of vLLM: one that only looks different, and one that is."""

import ast
import contextlib
import io
import os
import shutil
import tokenize
from pathlib import Path

import openai
import pytest
import vllm
from cases import body
from endpoints import MESSAGES, TEXT_ENDPOINTS, ask
from servers import REASONING, serve

MISFIT = "guided does not fit this vLLM"
API = "entrypoints/openai"
CHAT = f"{API}/chat_completion/serving.py"
COMPLETIONS = f"{API}/completion/serving.py"
RESPONSES = f"{API}/responses/serving.py"
MESSAGES_API = "entrypoints/anthropic/serving.py"
COHERE = "entrypoints/cohere/serving.py"
MANAGER = "v1/structured_output/__init__.py"
SCHEDULER = "v1/core/sched/scheduler.py"
PATCHED = [
    *(CHAT, COMPLETIONS, RESPONSES, MESSAGES_API, COHERE, MANAGER, SCHEDULER),
    *("sampling_params.py", "v1/worker/gpu/spec_decode/speculator.py"),
    *(f"v1/engine/{name}.py" for name in ("async_llm", "input_processor", "output_processor")),
]
UNCHECKED_TOKENS = 99  # The changed scheduler does not show guided a request with this limit.

CHECK_MODEL = ("await self._check_model(request)", "None")
DIRECT_CHAT = ("self.create_chat_completion(", "self._create_chat_completion(")
CHANGES = [
    (CHAT, *CHECK_MODEL),
    (COMPLETIONS, *CHECK_MODEL),
    (RESPONSES, *CHECK_MODEL),
    (MESSAGES_API, *DIRECT_CHAT),
    (COHERE, *DIRECT_CHAT),
    (COMPLETIONS, 'f"cmpl-', 'f"text-'),
    (COMPLETIONS, "request.to_beam_search_params(", "BeamSearchParams(2, 2) or ("),
    (MANAGER, "XgrammarBackend(", "GuidanceBackend("),
    (MANAGER, "self.executor.submit(self._create_grammar,", "self.executor.submit(self._compile,"),
    (MANAGER, "_create_grammar(", "_compile("),
    (
        SCHEDULER,
        "if new_token_ids and not self.structured",
        f"if new_token_ids and request.max_tokens != {UNCHECKED_TOKENS} and not self.structured",
    ),
]


@contextlib.contextmanager
def serve_edited(model, folder, edits):
    """`edits` has a file of vLLM and a function of its text, which must change it."""
    copy = folder / "packages" / "vllm"
    shutil.copytree(Path(vllm.__file__).parent, copy, copy_function=os.symlink)
    for file, edit in edits:
        text = (copy / file).read_text()
        (copy / file).unlink()
        (copy / file).write_text(edited := edit(text))
        assert edited != text, file
    flags = ["--max-model-len", "256", "--max-num-seqs", "8", "--guided-budget", *REASONING]
    flags += ["--speculative-config", '{"method": "guided", "num_speculative_tokens": 2}']
    environment = {"PYTHONPATH": f"{copy.parent}{os.pathsep}{os.environ['PYTHONPATH']}"}
    with serve(model, flags, folder, environment) as running:
        yield running


def restyle(text):
    """Rename the local variables, and change the quotes and the spaces between all tokens."""
    tree = ast.parse(text)
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes = list(ast.walk(function))
            names = [node for node in nodes if isinstance(node, ast.Name)]
            local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            for node in nodes:  # Leave out those that are also bound in some other way.
                local -= {getattr(node, "arg", None), getattr(node, "name", None)}
                local -= set(node.names) if isinstance(node, ast.Global | ast.Nonlocal) else set()
            for name in names:
                name.id += "_renamed" * (name.id in local)
    tokens = tokenize.generate_tokens(io.StringIO(ast.unparse(tree)).readline)
    return tokenize.untokenize(token[:2] for token in tokens)


def test_a_vllm_that_only_looks_different_serves(wide_model, tmp_path):
    with serve_edited(wide_model, tmp_path, [(file, restyle) for file in PATCHED]) as server:
        for endpoint in TEXT_ENDPOINTS:
            assert ask(server, endpoint, False, 20, guided_regex="7{12}")[:2] == ("stop", "7" * 12)
            assert ask(server, endpoint, True, 3, guided_regex="7;|q7;")[:2] == ("length", "7;")
        assert ask(server, "chat", False, 9, **body("processor", "regex", "7"))[:2] == ("stop", "7")
        assert server.metric("spec_decode_num_accepted_tokens_total") > 0
        assert MISFIT not in server.log()
    outputs = (tmp_path / "packages/vllm/v1/engine/output_processor.py").read_text()
    assert "req_state_renamed .make_request_output (" in outputs


@pytest.fixture(scope="module")
def changed(wide_model, tmp_path_factory):
    edits = [(file, lambda text, pair=pair: text.replace(*pair)) for file, *pair in CHANGES]
    with serve_edited(wide_model, tmp_path_factory.mktemp("changed"), edits) as running:
        yield running


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("endpoint", ["chat", "completions", "responses"])
def test_guided_does_not_depend_on_how_these_go_about_their_work(changed, endpoint, stream):
    """No other backend has the budget, and the completion would wait for an end of reasoning."""
    assert ask(changed, endpoint, stream, 3, guided_regex="7;|q7;")[:2] == ("length", "7;")


@pytest.mark.parametrize("stream", [False, True])
def test_an_endpoint_that_drops_a_field_gives_no_answer(changed, stream):
    with pytest.raises(openai.InternalServerError, match=f"{MISFIT}.*create_messages dropped"):
        ask(changed, "messages", stream, 4, guided_regex="7")
    request = {"model": "model", "messages": MESSAGES, "max_tokens": 4, "guided_regex": "7"}
    url = f"http://127.0.0.1:{changed.port}/cohere/v2/chat"
    with pytest.raises(openai.InternalServerError, match=f"{MISFIT}.*create_chat_v2 dropped"):
        changed.client.post(url, body=request | {"stream": stream}, cast_to=str)
    assert ask(changed, "messages", stream, 4).ending in ("stop", "length")


def test_beams_that_are_not_refused_give_no_answer(changed):
    with pytest.raises(openai.InternalServerError, match="create_completion dropped"):
        ask(changed, "completions", False, 2, use_beam_search=True, guided_regex="7")


@pytest.mark.parametrize("stream", [False, True])
def test_unchecked_tokens_reach_no_client_and_their_request_is_aborted(changed, stream):
    text = ""
    options = {"max_tokens": UNCHECKED_TOKENS, "extra_body": {"guided_regex": "7{90}"}}
    with pytest.raises(openai.APIError, match=f"{MISFIT}.*had not checked"):
        for chunk in changed.chat(stream=stream, **options):
            text += chunk.choices[0].delta.content or ""
    assert not text
    assert ask(changed, "chat", False, 20, guided_regex="7{9}")[:2] == ("stop", "7" * 9)
    assert changed.metric("num_requests_running") == 0
