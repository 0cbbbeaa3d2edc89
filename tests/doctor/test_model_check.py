"""`--model`, on folders that hold a real tokenizer and a configuration that may not fit it."""

import pytest
from transformers import GPT2Config

from guided.doctor.model import check_model
from models import FLAN_T5, GPT2, load_tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    load_tokenizer(GPT2).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("settings", "sizes", "end_tokens", "words"),
    [
        ({"vocab_size": 50304}, "ok", "ok", "the other 47 are always banned"),
        ({"vocab_size": 50000, "eos_token_id": 0}, "failed", "warning", "cannot write 256 tokens"),
        ({"eos_token_id": 60000}, "ok", "failed", "outside a vocabulary"),
    ],
)
def test_sizes_and_end_tokens(folder, settings, sizes, end_tokens, words):
    GPT2Config(**settings).save_pretrained(folder)
    findings = check_model(str(folder))
    assert (findings["sizes"].state, findings["end_tokens"].state) == (sizes, end_tokens)
    assert findings["byte_coverage"].state == "ok"
    assert words in findings["sizes"].detail + findings["end_tokens"].detail


def test_a_tokenizer_without_braces(tmp_path):
    load_tokenizer(FLAN_T5).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "t5", "vocab_size": 32128}')
    coverage = check_model(str(tmp_path))["byte_coverage"]
    assert coverage.state == "warning"
    assert "'{'" in coverage.detail
