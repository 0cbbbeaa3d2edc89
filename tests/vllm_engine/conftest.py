"""Tests against a real vLLM. scripts/test-vllm runs them, in an environment of their own."""

import os
import signal

import pytest

if "GUIDED_TEST_VLLM" not in os.environ:
    collect_ignore_glob = ["*.py"]
else:  # so that the fixtures stop their servers
    signal.signal(signal.SIGTERM, signal.default_int_handler)

NGRAM = """{"method": "ngram", "num_speculative_tokens": 3,
    "prompt_lookup_min": 1, "prompt_lookup_max": 3}"""


@pytest.fixture(scope="session")
def wide_model(tmp_path_factory):
    from tiny_model import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("wide"), surplus=37)


@pytest.fixture(scope="session")
def narrow_model(tmp_path_factory):
    from tiny_model import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("narrow"), surplus=-41)


@pytest.fixture(scope="session")
def server(wide_model, tmp_path_factory):
    """Both routes, on a model wider than its tokenizer, with all that disturbs a batch.

    It has the budget, without which a random model would seldom finish.
    """
    from servers import CRAMPED, REASONING, serve

    flags = [*CRAMPED, "--speculative-config", NGRAM, *REASONING, "--guided-budget"]
    environment = {
        "GUIDED_VLLM_LIMITS": '{"partial_parses": 300}',
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # The worker shares the engine's process.
    }
    with serve(wide_model, flags, tmp_path_factory.mktemp("server"), environment) as running:
        yield running


@pytest.fixture(scope="session")
def smol(tmp_path_factory):
    """A trained model with drafts."""
    from servers import serve

    flags = ["--max-model-len", "512", "--max-num-seqs", "8"]
    flags += ["--speculative-config", '{"method": "guided", "num_speculative_tokens": 4}']
    folder, environment = tmp_path_factory.mktemp("smol"), {"STAND_INS_ASYNC": "1"}
    with serve("HuggingFaceTB/SmolLM2-135M-Instruct", flags, folder, environment) as running:
        yield running
