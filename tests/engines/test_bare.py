"""guided with no framework, with its requirements at their floors, and with tokenizers 1.0."""

import functools
import importlib
import json
import re
import subprocess
import sys
from importlib import util
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download

import guided
from guided.cli.data_set.results import _locked

PERSON = Path(__file__).parents[2] / "examples" / "person.json"
TEXT = 'Zoé said:\n  "1,024 foxes" 🦊'


def run(*arguments):
    command = Path(sys.executable).with_name("guided")
    return subprocess.run([command, *arguments], capture_output=True, text=True)


def test_the_commands_need_no_torch(tmp_path):
    assert util.find_spec("torch") is None
    (sample := tmp_path / "sample.json").write_text(
        run("sample", "--schema", PERSON, "--count", "1").stdout
    )
    assert "name" in json.loads(sample.read_text()) and run("check", PERSON, sample).returncode == 0
    assert run("--help").stdout.startswith("usage: guided ")
    result = run("generate", "--model", "m", "--schema", PERSON, "Hi")
    assert result.returncode == 1 and "guided-decoding[transformers]" in result.stderr


class Tokenizer:
    """As much of transformers' tokenizer as a plain prompt needs."""

    eos_token_id, bos_token_id = 2, 1

    def __init__(self):
        file = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
        self.tokenizer = tokenizers.Tokenizer.from_file(file)
        self._compiled = self.tokenizer.compile()

    def encode(self, text, add_special_tokens=True):
        return list(self._compiled.encode(text).ids)


class Bigrams(guided.Backend):
    """Its logits are random, and depend on the last token alone."""

    width = 49_152

    def score(self, feeds):
        lasts = [feed.tokens[place] for feed in feeds for place in feed.scored]
        rows = [np.random.default_rng(each).normal(size=self.width) for each in lasts]
        return np.array(rows, np.float32).reshape(-1, self.width)

    def truncate(self, sequence, length):
        return length


def test_a_model_runs_every_job_on_a_backend_of_its_own():
    llm = guided.Model(Bigrams(), Tokenizer())
    pet = guided.JsonSchema(
        b"properties:\n  tame: {enum: [yes, no]}\nrequired: [tame]\ntype: object"
    )
    assert json.loads(llm.generate("A pet:", pet))["tame"] in ("yes", "no")

    sums = guided.Grammar('start: DIGIT ("+" DIGIT)~2\n%import common.DIGIT')
    options = {"temperature": 1, "top_p": 0.9, "seed": 1, "batch_size": 2, "progress": True}
    texts = llm.generate(["A sum:"] * 5, sums, **options)
    assert all(re.fullmatch(r"\d\+\d\+\d", each) for each in texts) and len(set(texts)) > 1

    words = guided.Regex("[a-zé ]{40}")
    *starts, last = llm.stream("Words:", words)
    assert starts and all(map(last.startswith, starts)) and last == llm.generate("Words:", words)
    chances = llm.classify("A label:", [" one", " one more", " two"])
    assert len(chances) == 3 and sum(chances.values()) == pytest.approx(1)


def test_a_result_file_has_one_writer(tmp_path):
    path = tmp_path / "results.jsonl"
    for _ in range(2):
        with _locked(path, "it"), pytest.raises(guided.GuidedError, match="another run"):
            _locked(path, "it").__enter__()
    assert not any(tmp_path.iterdir())


def test_the_doctor_is_content_and_finds_each_engine_absent():
    result = run("doctor", "--json")
    report = json.loads(result.stdout)
    assert result.returncode == 0 and report["self_test"]["whole_path"]["state"] == "ok"
    assert {"sglang", "llama_cpp", "mlx_lm", "lmdeploy", "vllm"} < set(report["integrations"])
    assert {each["detail"] for each in report["integrations"].values()} == {"not installed"}


@pytest.mark.parametrize(
    ("module", "extra"), [("hf", "transformers"), ("llama_cpp", "llama-cpp"), ("mlx", "mlx")]
)
def test_an_integration_names_what_to_install(module, extra):
    with pytest.raises(ImportError, match=rf"guided-decoding\[{extra}\]") as caught:
        importlib.import_module(f"guided.{module}")
    assert isinstance(caught.value, guided.GuidedError)


def test_vllm_is_named_too():
    with pytest.raises(ImportError, match="pip install vllm"):
        importlib.import_module("guided.vllm").LogitsProcessor  # noqa: B018


def test_warming_a_kernel_up_names_it_too():
    with pytest.raises(guided.GuidedError, match=r"guided-decoding\[torch\]"):
        guided.warm_up()


@pytest.mark.parametrize(
    "name",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google/flan-t5-small",
        "google-bert/bert-base-uncased",
    ],
)
def test_tokenizers_1_is_read_as_it_decodes(name):
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    read = functools.partial(guided.Vocabulary.from_tokenizer, eos_token_ids=0)
    vocabulary, compiled = read(tokenizer), tokenizer.compile()
    assert tokenizers.__version__.startswith("1.") and vocabulary.size == compiled.get_vocab_size()
    ids = [each for each in compiled.encode(TEXT).ids if vocabulary.tokens[each]]
    pairs = [[ids[0], token] for token in range(0, vocabulary.size, 7) if vocabulary.tokens[token]]
    for tokens in ids, *pairs, *[pair[::-1] for pair in pairs]:
        assert vocabulary.decode(tokens) == compiled.decode(tokens), tokens
    assert vocabulary is read(tokenizer)
    tokenizer.add_special_tokens(["<new>"])
    assert read(tokenizer).special_tokens["<new>"] == vocabulary.size
    with pytest.raises(guided.VocabularyError, match="pass the Tokenizer itself"):
        read(compiled)
