"""llama-cpp-python, in an environment without torch."""

import contextlib
import gc
import itertools
import json
import os
import random
import re
import runpy
import subprocess
import sys
import threading
from importlib import metadata, util
from pathlib import Path

import gguf_files
import huggingface_hub
import llama_cpp
import llama_prompts
import numpy as np
import pydantic
import pytest
import sentencepiece
import tokenizers
from asks import model_folder
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import guided
from guided.decoding.backend import Feed
from guided.doctor.engines import check_engine
from guided.llama_cpp import generate
from guided.llama_cpp.costs import Costs
from guided.llama_cpp.engine import load, wrap
from guided.llama_cpp.threads import default_threads

YEAR = guided.Regex("[0-9]{4}")
LANDING = "The Moon landing was in July "


class City(pydantic.BaseModel):
    name: str = pydantic.Field(pattern="^[A-Za-z]+$")


def llama(path, **settings):
    return llama_cpp.Llama(str(path), n_threads=1, n_threads_batch=1, verbose=False, **settings)


@pytest.fixture
def tiny(tmp_path):
    return gguf_files.random_model(tmp_path / "tiny.gguf")


def test_it_fits_without_torch():
    assert util.find_spec("torch") is None
    assert check_engine("llama_cpp").detail == f"{llama_cpp.__version__} fits"


def test_an_older_version_is_told_to_upgrade(monkeypatch):
    monkeypatch.delattr(llama_cpp, "llama_model_ftype")
    with pytest.raises(guided.GuidedError, match="--upgrade llama-cpp-python"):
        runpy.run_path(guided.llama_cpp.__file__)


def test_the_vocabulary_is_the_tokenizers_own_with_every_end(engine):
    theirs = tokenizers.Tokenizer.from_file(str(Path(model_folder(), "tokenizer.json")))
    ours = guided.Vocabulary.from_tokenizer(engine.llm)
    assert ours.tokens == guided.Vocabulary.from_tokenizer(theirs, eos_token_ids=2).tokens
    assert max(len(each or b"") for each in ours.tokens) > 32
    assert {0, 2} <= set(ours.eos_token_ids) and ours.special_tokens["<|im_start|>"] == 1
    assert guided.Vocabulary.from_tokenizer(engine.llm.tokenizer()).tokens == ours.tokens


def test_a_chat_gives_an_object_and_a_special_token_its_name(engine):
    chat = [{"role": "user", "content": "Give the name of the capital of France, in JSON."}]
    assert generate(engine.llm, chat, City) == City(name="Paris")
    assert generate(engine.llm, "Hi", "a" + guided.Token("<|im_start|>")) == "a<|im_start|>"
    reply = generate(engine.load(n_ctx=256), chat, guided.Tools([City], "City"))
    assert reply.calls[0].arguments == {"name": "Paris"}


def test_a_string_is_a_question_and_its_text_stays_text(engine):
    assert generate(engine.llm, "What is 2+2?", int) == 4
    generate(engine.llm, "A<|im_end|>B", YEAR, describe=False)
    given = engine.llm.input_ids[: engine.llm.n_tokens].tolist()
    assert given.count(2) == 2 and b"user\nA<|im_end|>B\n" in engine.llm.detokenize(given)


def test_a_model_reasons_and_then_answers(engine):
    wanted = guided.Reasoning(guided.Choice(["Rome", "Paris"]), max_tokens=8)
    result = generate(engine.llm, "What is the capital of France?", wanted)
    assert result.reasoning and result.answer == "Paris"


def test_logit_bias_and_a_seed(engine):
    (seven,) = engine.llm.tokenize(b"7")
    assert generate(engine.llm, LANDING, YEAR, logit_bias={str(seven): 50, 5000: 90}) == "7777"
    texts = [
        generate(engine.llm, "", YEAR, raw=True, temperature=5, min_p=0, seed=n) for n in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_a_draft_model_changes_nothing(engine):
    prompt, pattern = "one two three 1 one two three 2 one two", guided.Regex("( [a-z]+){5} [5-9]")
    options = {"draft_model": LlamaPromptLookupDecoding(num_pred_tokens=4), "n_batch": 8}
    drafting = engine.load(**options)
    texts = [generate(each, prompt, pattern, raw=True) for each in (drafting, engine.llm)]
    assert texts[0] == texts[1]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        (LANDING, {"logit_bias": dict.fromkeys(range(100), float("-inf"))}, "no token that the"),
        (LANDING, {"logit_bias": {10**6: 1}}, "logit_bias maps token ids"),
        (LANDING, {"stop": ["9"]}, "stop is not one of the settings"),
        (LANDING, {"top_k": None}, "top_k must be a whole number"),
        (LANDING, {"max_tokens": 0}, "max_tokens must be"),
        ("a " * 253, {"raw": True}, "cut off .* raise the Llama's n_ctx"),
        ("a " * 300, {"raw": True}, "the prompt has 301 tokens.* raise the Llama's n_ctx"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "a tokenizer would drop"),
    ],
)
def test_errors_reach_the_caller(engine, prompt, options, message):
    with pytest.raises(guided.GuidedError, match=message):
        generate(engine.llm, prompt, YEAR, **options)


def complete(llm, prompt, hook, **options):
    processors = llama_cpp.LogitsProcessorList([hook])
    options = {"temperature": 0, "max_tokens": 30, **options}
    return llm.create_completion(prompt, logits_processor=processors, **options)["choices"][0][
        "text"
    ]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_bare_hook_is_right_or_says_what_went_wrong(engine):
    hook = guided.LogitsHook(YEAR, engine.llm)
    assert complete(engine.llm, LANDING, hook) == "1969"
    hook.check()
    assert complete(engine.llm, "Another prompt", hook) == ""
    with pytest.raises(guided.GuidedError, match="serves one prompt"):
        hook.check()
    complete(engine.llm, LANDING, hook := hook.clone(), logit_bias={5: 1}, max_tokens=2)
    with pytest.raises(guided.GenerationError, match="never called the hook"):
        hook.check()


def test_sentencepiece(tmp_path):
    file = metadata.distribution("mistral-common").locate_file(
        "mistral_common/data/tokenizer.model.v1"
    )
    pieces = sentencepiece.SentencePieceProcessor(str(file))
    llm = llama(gguf_files.random_model(tmp_path / "m.gguf", **gguf_files.pieces_of(pieces)))
    assert (
        guided.Vocabulary.from_tokenizer(llm).tokens
        == guided.Vocabulary.from_tokenizer(pieces).tokens
    )
    for pattern in " [a-z]{2} é🦊", "[a-z]{2}\n{2}":
        assert re.fullmatch(pattern, generate(llm, "Hi", guided.Regex(pattern)))
        assert re.fullmatch(
            pattern, complete(llm, "Hi", guided.LogitsHook(guided.Regex(pattern), llm))
        )
    # A chat's answer may begin with the token that it would have in training.
    chat, bias = [{"role": "user", "content": "Hi"}], {pieces.piece_to_id("▁no"): 99}
    assert generate(llm, chat, guided.Choice(["yes", "no"]), logit_bias=bias, max_tokens=2) == "no"
    assert json.loads(generate(llm, chat, guided.JsonSchema({"const": ["é"]}))) == ["é"]
    model = guided.Model(llm)
    assert model.generate(chat, guided.Choice(["yes", "no"]), logit_bias=bias, max_tokens=2) == "no"
    llm.close()
    with pytest.raises(guided.VocabularyError, match="has been closed"):
        generate(llm, "Hi", YEAR)


def own_loop(llm, prompt, constraint, most, seed=0, **sampling):
    """The text from llama.cpp's loop and samplers."""
    vocabulary, hooks = guided.Vocabulary.from_tokenizer(llm), llama_cpp.LogitsProcessorList()
    hooks += [guided.LogitsHook(constraint, llm)] if constraint else []
    llm.reset()
    llm.set_seed(seed)
    settings = {"temp": sampling.pop("temperature", 0), **sampling}
    with contextlib.closing(
        llm.generate(llm.tokenize(prompt.encode()), logits_processor=hooks, **settings)
    ) as tokens:
        output = itertools.takewhile(lambda token: token not in vocabulary.eos_token_ids, tokens)
        return vocabulary.decode(list(itertools.islice(output, most)))


def feeds_of(model):
    """Gives a list that takes the feeds of each call."""
    calls, backend = [], model._engine.loop.backend
    backend.score = lambda feeds, score=backend.score: calls.append(feeds) or score(feeds)
    return calls


PERSON = guided.Regex(r'\{"name": "[A-Za-z ]{1,20}", "city": "[A-Za-z]{1,12}", "age": [0-9]{2}\}')
PEOPLE = [
    f"Each text is followed by its facts, as a line of JSON with a name, a city and an age.\n{s}\n"
    for s in ("Ada Lovelace, 36, lives in London.", "Alan Turing of Leeds is 41.", "Eve, 20, Rome")
]


def test_greedy_tokens_are_those_of_llama_cpps_own_loop(engine):
    model, llm = guided.load(engine.path, context=256), engine.load(type_k=0, type_v=0)
    calls = feeds_of(model)
    expected = [own_loop(llm, each, PERSON, 60) for each in PEOPLE]
    assert model.generate(PEOPLE, PERSON, raw=True) == expected
    assert max(map(len, calls)) == 3
    assert any(len(feed.scored) > 1 for feeds in calls for feed in feeds)  # There were drafts.
    assert [generate(llm, each, PERSON, raw=True) for each in PEOPLE] == expected
    with pytest.warns(guided.BudgetWarning):
        free = model.generate(LANDING, raw=True, max_tokens=20, budget=True)
    assert free == own_loop(llm, LANDING, None, 20)


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 1.5},
        {"temperature": 3, "top_k": 9, "top_p": 0.8, "min_p": 0, "typical_p": 0.7},
        {"repeat_penalty": 3, "frequency_penalty": 0.5, "presence_penalty": 1},
        {"temperature": 1, "mirostat_mode": 1, "mirostat_tau": 3},
        {"temperature": 1, "mirostat_mode": 2, "mirostat_eta": 0.5},
    ],
)
def test_samples_are_those_of_llama_cpps_own_loop(tiny, sampling):
    llm = llama(tiny, type_k=0, type_v=0, last_n_tokens_size=6)
    pattern = guided.Regex("([a-k]{4}abc){6}")  # with tokens that take no sampling
    for seed in range(4):
        text = generate(llm, "Hi", pattern, raw=True, seed=seed, **sampling)
        assert text == own_loop(llm, "Hi", pattern, 99, seed, **sampling)


LETTERS = guided.Regex("[a-z]{30}")


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "mamba", "lfm2"])
@pytest.mark.parametrize("settings", [{}, {"logits_all": True}, {"embedding": True}])
def test_calls_take_turns_with_the_llamas_own(tmp_path, architecture, settings):
    path = gguf_files.random_model(tmp_path / "m.gguf", architecture)
    llm, other = llama(path, type_k=0, type_v=0, **settings), llama(path, type_k=0, type_v=0)
    model = guided.Model(llm)
    for prompt in "one and two", "one and two and three", "one and four", "one and four":
        expected = own_loop(other, prompt, LETTERS, 99)
        assert generate(llm, prompt, LETTERS, raw=True) == expected
        if "embedding" in settings:
            assert len(llm.embed(["a", "bc"])) == 2
        else:
            assert complete(llm, prompt, guided.LogitsHook(LETTERS, llm)) == expected
        assert model.generate(prompt, LETTERS, raw=True) == expected


def test_the_llama_keeps_true_scores_for_its_prefix(tiny):
    def logprobs(llm):
        reply = llm.create_completion("one two", max_tokens=1, temperature=0, echo=True, logprobs=1)
        return reply["choices"][0]["logprobs"]["token_logprobs"][1:]

    generate(used := llama(tiny, logits_all=True), "one two", LETTERS, raw=True)
    assert logprobs(used) == logprobs(llama(tiny, logits_all=True))


@pytest.mark.parametrize("architecture", gguf_files.ARCHITECTURES)
@pytest.mark.parametrize("seed", range(3))
def test_the_cache_gives_what_a_fresh_evaluation_does(tmp_path, architecture, seed, monkeypatch):
    if seed:  # With these costs, short calls are split or padded.
        monkeypatch.setattr("guided.llama_cpp.backend.costs_of", lambda llm: Costs(2, 1, 2))
    path, rng = gguf_files.random_model(tmp_path / "m.gguf", architecture), random.Random(seed)
    small = {"n_batch": 8, "swa_full": False} if seed == 1 else {}
    backend = wrap(llama(path, type_k=0, type_v=0, **small), None).loop.backend
    fresh = llama(path, type_k=0, type_v=0, logits_all=True)
    held, reused = [[] for _ in range(5)], 0
    for _ in range(150):
        feeds = []
        for sequence in rng.sample(range(5), rng.randint(1, 4)):
            tokens = [rng.randrange(backend.width) for _ in range(rng.choice([1, 1, 2, 5, 20]))]
            if len(held[sequence]) + len(tokens) <= 100:
                scored = [place for place in range(len(tokens)) if rng.random() < 0.5]
                feeds.append(Feed(sequence, tokens, scored))
        rows = list(backend.score(feeds))
        for sequence, tokens, scored in feeds:
            start = len(held[sequence])
            held[sequence] += tokens
            fresh.reset()
            fresh.eval(held[sequence])
            for place in scored:
                np.testing.assert_allclose(rows.pop(0), fresh.scores[start + place], atol=2e-3)
            if backend.max_draft and rng.random() < 0.3:
                length = rng.randint(start, start + len(tokens))
                assert backend.truncate(sequence, length) == length
                del held[sequence][length:]
        assert not rows
        source, target = rng.sample(range(5), 2)
        length = rng.choice([len(held[source]), rng.randint(0, len(held[source]))])
        if rng.random() < 0.5:
            assert backend.truncate(target, 0) == 0
            kept = backend.share(source, target, length)
        else:
            kept, target = backend.truncate(source, length), source
        is_sure = architecture in ("llama", "gpt2") or length == len(held[source])
        assert kept == length if is_sure else kept in (0, length)
        held[target], reused = held[source][:kept], reused + kept
    assert reused > 500
    assert bool(backend.max_draft) == (architecture not in ("mamba", "lfm2"))


def test_a_call_that_llama_cpp_cannot_take_does_not_end_the_process(tiny, capfd):
    backend = load(tiny, context=4096).loop.backend
    logits = backend.score([Feed(0, [5] * 1500, list(range(1500)))])
    assert logits.shape == (1500, backend.width)
    for token in -1, backend.width:
        with pytest.raises(guided.GuidedError, match="has no token"):
            backend.score([Feed(1, [token], [0])])
    with pytest.raises(MemoryError):
        backend.score([Feed(1, [5] * 1500, []), Feed(2, [6] * 1500, [])])
    assert [backend.truncate(sequence, 0) for sequence in (1, 2)] == [0, 0]
    np.testing.assert_allclose(backend.score([Feed(2, [5], [0])])[0], logits[0], atol=1e-3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "lfm2"])
def test_prompts_that_overfill_the_cache_take_turns(tmp_path, architecture):
    path, rng = gguf_files.random_model(tmp_path / "m.gguf", architecture), random.Random(0)
    prompts = ["=" * 100 + "".join(rng.choices("abc", k=rng.randint(9, 1400))) for _ in range(20)]
    model, llm = guided.load(path, context=2048), llama(path, n_ctx=2048, type_k=0, type_v=0)
    pattern = guided.Regex("[a-z]{12}")
    expected = [own_loop(llm, each, pattern, 99) for each in prompts]
    assert sum(map(len, prompts)) > 3 * 4096
    assert model.generate(prompts, pattern, raw=True, progress=False) == expected


def test_learnt_positions_bound_the_context(tmp_path):
    llm = llama(gguf_files.random_model(tmp_path / "m.gguf", "gpt2"), n_ctx=512)
    for run in guided.Model(llm).generate, lambda *given, **named: generate(llm, *given, **named):
        with pytest.raises(guided.IncompleteOutputError, match="100 positions are full"):
            run("a" * 80, LETTERS, raw=True)


def test_a_lora_adapter_is_carried_over(tiny, tmp_path):
    adapter = gguf_files.random_lora(tmp_path / "lora.gguf")
    llm = llama(tiny, lora_path=adapter, lora_scale=0.5, type_k=0, type_v=0)
    text = guided.Model(llm).generate("Hi", LETTERS, raw=True)
    assert text == own_loop(llm, "Hi", LETTERS, 99) != own_loop(llama(tiny), "Hi", LETTERS, 99)


def test_contexts_are_freed_and_generate_makes_none(tiny, monkeypatch):
    live, (make, free) = set(), (llama_cpp.llama_init_from_model, llama_cpp.llama_free)
    llm = llama(tiny)
    with monkeypatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(llama_cpp, "llama_init_from_model", lambda *a: live.add(c := make(*a)) or c)
        patch.setattr(llama_cpp, "llama_free", lambda each: live.discard(each) or free(each))
        gc.disable()
        stack.callback(gc.enable)
        generate(llm, "Hi", LETTERS)
        assert not live
        models = [guided.Model(llm), guided.Model(llm), guided.load(tiny)]
        assert len({each.generate("Hi", LETTERS) for each in models}) == 1 and len(live) == 3
        del models[1:]
        assert len(live) == 1
        llm.close()
        assert not live


def test_a_model_may_live_until_python_exits(tiny):
    program = f"import guided, os; os.model = guided.load({tiny!r}); os.model.generate('a', bool)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_closed_llama_is_an_error(tiny):
    model = guided.Model(llm := llama(tiny, n_ctx=4096))
    streams = [model.stream(each, guided.Regex("[a-z]{4000}"), max_tokens=4001) for each in "ab"]
    assert all(next(each) for each in streams)
    (closer := threading.Thread(target=llm.close)).start()
    for each in streams:
        with pytest.raises(guided.GuidedError, match="has been closed"):
            list(each)
    closer.join()
    for call in lambda: model.generate("Hi"), lambda: guided.Model(llm):
        with pytest.raises(guided.GuidedError, match="has been closed"):
            call()


def test_prompts_are_those_of_transformers(engine):
    python = Path(os.environ["GUIDED_TEST_ENVIRONMENTS"], "transformers", "bin", "python")
    theirs = json.loads(subprocess.check_output([python, llama_prompts.__file__]))
    ours = llama_prompts.encode_all(load(engine.path).target)
    assert ours == theirs and sum(isinstance(each, list) for each in ours) > len(ours) * 0.8


def test_a_template_for_tools_is_used_for_them(tmp_path):
    named = {"default": "plain {{ messages[0].content }}", "tool_use": "{{ tools | tojson }}"}
    templates = [{"name": name, "template": source} for name, source in named.items()]
    path = gguf_files.random_model(tmp_path / "m.gguf", chat_template=templates)
    render = load(path).target.tokenizer.apply_chat_template
    assert render([{"role": "user", "content": "Hi"}], False) == "plain Hi"
    assert render([], False, tools=[{"name": "é"}]) == '[{"name": "é"}]'


def test_the_name_of_the_unknown_token_stays_text(tiny):
    calls = feeds_of(model := guided.load(tiny))
    model.generate("<unk></s>", LETTERS)
    assert not {0, 2} & set(calls[0][0].tokens)


def test_load_takes_a_file_its_parts_or_its_folder(tiny, tmp_path, capfd):
    (folder := tmp_path / "parts").mkdir()
    gguf_files.random_model(folder / "m.gguf", split_max_tensors=8)
    parts = sorted(folder.iterdir())
    (folder / "mmproj-f16.gguf").touch()
    models = [guided.load(each, device="cpu") for each in (tiny, tmp_path, folder, *parts)]
    assert len(parts) == 3 and {each.engine for each in models} == {"llama.cpp"}
    assert len({each.generate("Hi", LETTERS) for each in models}) == 1
    assert capfd.readouterr() == ("", "")
    parts[1].unlink()
    with pytest.raises(guided.GuidedError, match=r"m-00002-of-00003\.gguf cannot be read"):
        guided.load(folder)


def test_the_context_is_the_trained_one_up_to_a_cap(tiny, tmp_path):
    short = gguf_files.random_model(tmp_path / "m.gguf", context_length=700)
    engines = load(tiny), load(tiny, context=9000), load(short)
    assert [each.loop.backend.context for each in engines] == [8192, 9000, 700]
    with pytest.raises(guided.IncompleteOutputError, match="a larger context, of up to 16384"):
        guided.load(tiny, context=20).generate("Hi", LETTERS, raw=True)


def test_threads_are_the_physical_cores_that_may_be_used(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 4, 5}, raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for cpu in range(8):
        (folder := tmp_path / f"devices/system/cpu/cpu{cpu}/topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    (tmp_path / "fs/cgroup").mkdir(parents=True)
    for quota, threads in ("50000", 1), ("250000", 2), ("max", 3):
        (tmp_path / "fs/cgroup/cpu.max").write_text(f"{quota} 100000\n")
        assert default_threads(tmp_path) == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert default_threads(tmp_path) == 2


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The folder of the repository `owner/m-GGUF`. Its client is replaced."""
    (folder := tmp_path / "repository").mkdir()

    def names(repository):
        if repository != "owner/m-GGUF":
            raise OSError("Repository Not Found")
        return [each.relative_to(folder).as_posix() for each in folder.rglob("*.*")]

    def download(repository, name):
        if name not in names(repository):
            raise OSError("Entry Not Found")
        return str(folder / name)

    monkeypatch.setattr(huggingface_hub, "list_repo_files", names)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    return folder


def test_load_picks_a_file_of_a_repository(hub):
    def length(source):
        return load(source).loop.backend.context

    (hub / "README.md").touch()
    with pytest.raises(guided.GuidedError, match="it has no model in a GGUF file"):
        length("owner/m-GGUF")
    (hub / "big").mkdir()
    gguf_files.random_model(hub / "big/m-F16.gguf", split_max_tensors=8, context_length=300)
    assert length("owner/m-GGUF") == 300
    gguf_files.random_model(hub / "m-Q2_K.gguf", context_length=301)
    listed = r"as in 'owner/m-GGUF/big/m-F16-00001-of-00003.gguf': big/\S+, m-Q2_K.gguf$"
    with pytest.raises(guided.GuidedError, match=listed):
        guided.load("owner/m-GGUF")
    for name, context in ("m-Q8_0.gguf", 302), ("m-Q4_K_M.gguf", 303):
        gguf_files.random_model(hub / name, context_length=context)
        (hub / f"mmproj-{name}").touch()
        assert length("owner/m-GGUF") == context
    assert length("owner/m-GGUF/m-Q2_K.gguf") == 301
    assert length("owner/m-GGUF/big/m-F16-00002-of-00003.gguf") == 300
    for source in "owner/m-GGUF/none.gguf", "owner/none-GGUF":
        with pytest.raises(guided.GuidedError, match=r"no such path, and the Hub .*Not Found"):
            guided.load(source)


def test_a_repository_that_was_downloaded_loads_offline(tmp_path):
    repository, commit = tmp_path / "models--owner--m-GGUF", "a" * 40
    for folder in "refs", f"snapshots/{commit}":
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    gguf_files.random_model(repository / "snapshots" / commit / "m-Q5_0.gguf")
    settings = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    program = "import guided; print(guided.load('owner/m-GGUF').engine)"
    assert subprocess.check_output([sys.executable, "-c", program], env=settings) == b"llama.cpp\n"


def test_a_file_that_is_no_model_is_explained(tiny, tmp_path, capfd):
    def file(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    def changed(name, **changes):
        return gguf_files.random_model(tmp_path / name, **changes)

    whole, weights = Path(tiny).read_bytes(), model_folder()
    capfd.readouterr()
    causes = {
        tmp_path / "none.gguf": "No such file",
        "models/none.gguf": "No such file",
        file("empty.gguf", b""): "it is empty",
        file("page.gguf", b"<html>"): "it is not a GGUF file$",
        file("lfs.gguf", b"version https://git-lfs.github.com/spec/v1\noid"): "git lfs pull",
        **{file(f"{n}.gguf", whole[:n]): "cut short" for n in (4, 30, 2000, len(whole) - 99)},
        file("new.gguf", whole.replace(b"llama", b"novel", 1)): "unknown model architecture",
        gguf_files.random_lora(tmp_path / "lora.gguf"): "LoRA adapter",
        changed("a.gguf", causal_attention=False): "embedding model",
        changed("b.gguf", pooling_type=gguf_files.gguf.PoolingType.LAST): "embedding model",
        changed("d.gguf", tokenizer_model="none", vocab_size=260): "no tokenizer",
        changed("c.gguf", chat_template="{% if %}"): "chat template",
        weights: 'no model in a GGUF file.* engine="transformers"',
        Path(weights, "model.safetensors"): 'not a GGUF file.* engine="transformers"',
        tmp_path: "name one of its files",
    }
    for source, cause in causes.items():
        with pytest.raises(guided.GuidedError, match=f"^cannot load the model .*{cause}"):
            guided.load(source, engine="llama.cpp")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "float16"}, "a GGUF file fixes its dtype"),
        ({"device": "cuda:1"}, "finds no GPU"),
        ({"device": "disk"}, "device must be cpu"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"context": "9"}, "context must be a whole number"),
        ({"context": 20_000}, "trained on 16,384 tokens"),
        ({"n_ctx": 9}, "takes no n_ctx"),
    ],
)
def test_a_wrong_option_is_explained(tiny, options, message):
    with pytest.raises(guided.GuidedError, match=message):
        guided.load(tiny, **options)


def test_the_command_line_takes_a_gguf_file(engine, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "guided", "generate", "--quiet", "--model", engine.path]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert util.find_spec("transformers") is None
    question, cities = "What is the capital of {}?", ["--regex", "Rome|Paris"]
    assert run(*cities, question.format("France")) == "Paris\n"
    lines = [json.dumps({"prompt": question.format(each)}) for each in ("Italy", "France")]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    run(*cities, "--input", tmp_path / "in.jsonl", "--output", tmp_path / "out.jsonl")
    results = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [each["output"] for each in results] == ["Rome", "Paris"]
