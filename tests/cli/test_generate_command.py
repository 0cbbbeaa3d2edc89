import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import models
from guided import pretrained
from guided.cli import main
from models import FLAN_T5, GPT2, SMOLLM
from tiny_models import Recorded, mistral_tokenizer, tiny_model

ROOT = Path(__file__).parents[2]
PERSON = ROOT / "examples" / "person.json"


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command in this process, on the models that are already loaded."""
    monkeypatch.setattr(pretrained, "load_tokenizer", models.load_tokenizer)
    monkeypatch.setattr(pretrained, "load_model", lambda name, *_: models.load_model(name))

    def run_command(*flags, model=GPT2, prompt="Hi"):
        status = main(["generate", "--model", model, *map(str, flags), prompt])
        return status, *capsys.readouterr()

    return run_command


def assert_one_error(result, message, status=1):
    assert result[:2] == (status, "")
    assert result[2].count("guided: error: ") == 1
    assert re.search(f"^guided: error: .*{message}", result[2], re.MULTILINE), result[2]


def test_the_main_job_prints_only_a_valid_document():
    command = ["-m", "guided", "generate", "--model", SMOLLM, "--schema", PERSON, "Who are you?"]
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    jsonschema.validate(json.loads(result.stdout), json.loads(PERSON.read_text()))
    assert result.stdout in result.stderr


def test_choice(run):
    flags = ("--choice", " Rome", "--choice", " Paris", "--quiet")
    assert run(*flags, prompt="The capital of France is") == (0, " Paris\n", "")


def test_a_grammar_with_a_special_token(run, tmp_path):
    (tmp_path / "g.gbnf").write_bytes(b'root ::= "a" <|im_start|> b\r\nb ::= "b"\r\n')
    status, out, err = run("--grammar", tmp_path / "g.gbnf", model=SMOLLM)
    assert (status, out) == (0, "a<|im_start|>b\n")
    assert err.endswith(f"\n{out}")


def test_the_system_message_reaches_the_model(run):
    for name in ["Tom", "Anna"]:
        flags = ("--regex", "My name is (Tom|Anna)", "--system", f"Your name is {name}.")
        flags += ("--no-describe",)
        assert run(*flags, model=SMOLLM, prompt="What is your name?")[1] == f"My name is {name}\n"


@pytest.mark.parametrize(
    ("flags", "pattern"), [(["--compact"], r"\[1\]"), (["--whitespace", " "], r" ?\[ 1 \] ?")]
)
def test_whitespace(run, tmp_path, flags, pattern):
    schema = {"type": "array", "items": {"enum": [1]}, "minItems": 1, "maxItems": 1}
    (tmp_path / "s.json").write_text(json.dumps(schema), encoding="utf-8-sig")
    assert re.fullmatch(pattern + "\n", run("--schema", tmp_path / "s.json", *flags)[1])


def test_the_least_temperature_is_greedy(run):
    flags = ("--regex", "[0-9]{3}", "--quiet")
    assert run(*flags, "--temperature", "1e-60") == run(*flags)


def test_sampling_follows_the_seed(run):
    flags = ("--regex", "[0-9]{5}", "--temperature", 2, "--top-p", 0.99, "--top-k", 500)
    first, again, other = (run(*flags, "--seed", seed)[1] for seed in (1, 1, 2))
    assert re.fullmatch("[0-9]{5}\n", first)
    assert first == again != other


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_a_budget_says_when_it_shaped_the_output(run, flags):
    flags = ("--regex", r"[a-z ]+\.", "--max-tokens", 3, "--budget", "--quiet", *flags)
    status, out, err = run(*flags, prompt="Paris is a city that")
    assert status == 0
    assert re.fullmatch(r" [a-z]+\.\n", out)
    warning, *explanation = err.splitlines()
    assert re.fullmatch("guided: warning: .* 3 tokens .* token 2.*raise --max-tokens", warning)
    assert bool(explanation) == ("--explain" in flags)
    assert not explanation or explanation[-1].startswith("The budget overruled the model")


def test_a_full_context_is_named(run, monkeypatch):
    monkeypatch.setattr(models.load_model(GPT2).config, "n_positions", 3)
    assert_one_error(run("--regex", "[0-9]{50}"), "after 2 tokens: .*shorten the prompt")


def test_mistrals_tokenizer_gets_a_chat(run, monkeypatch):
    tokenizer = mistral_tokenizer()
    model = Recorded(tiny_model(tokenizer))
    monkeypatch.setattr(pretrained, "load_tokenizer", lambda name: tokenizer)
    monkeypatch.setattr(pretrained, "load_model", lambda name, *_: model)
    assert run("--choice", "yes", "--system", "Be brief.", "--no-describe")[:2] == (0, "yes\n")
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    assert model.prompts == [tokenizer.apply_chat_template(chat, return_dict=False)]


@pytest.fixture
def tiny(run, monkeypatch):
    """A model with a chat template, which writes "a" whenever it may."""
    tokenizer = models.load_tokenizer(SMOLLM)
    model = tiny_model(tokenizer)

    def prefer_a(_, arguments, output):
        output.logits[..., tokenizer.convert_tokens_to_ids("a")] += 1000

    model.register_forward_hook(prefer_a)
    recorded = Recorded(model)
    monkeypatch.setattr(pretrained, "load_model", lambda name, *_: recorded)
    return recorded


@pytest.fixture(params=["PROMPT", "--explain", "--input"])
def ask(request, capsys, tmp_path):
    """Runs the command in each of its ways."""

    def ask(*flags, prompt="Hi"):
        (tmp_path / "in").write_text(json.dumps(prompt))
        ways = {"PROMPT": [prompt], "--explain": ["--explain", prompt]}
        rest = ways.get(request.param, ["--input", tmp_path / "in"])
        status = main(["generate", "--model", SMOLLM, "--quiet", *map(str, [*flags, *rest])])
        return status, *capsys.readouterr()

    return ask


RENDERED = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("flags", "prompt", "is_chat", "is_described"),
    [
        ([], "Hi", True, True),
        (["--describe"], "Hi", True, True),
        (["--system", "Be brief."], "Hi", True, True),
        (["--no-describe"], "Hi", True, False),
        (["--raw"], "Hi", False, False),
        (["--raw", "--describe"], "Hi", False, True),
        ([], RENDERED, False, False),
    ],
)
def test_what_the_model_is_shown(tiny, ask, flags, prompt, is_chat, is_described):
    assert ask("--schema", PERSON, "--budget", "--max-tokens", 60, *flags, prompt=prompt)[0] == 0
    shown = models.load_tokenizer(SMOLLM).decode(tiny.prompts[0])
    assert shown.startswith("<|im_start|>system") == is_chat
    assert ("hobbies" in shown) == is_described
    assert is_chat or is_described or shown == prompt


def test_only_the_value_is_printed(tiny, ask, tmp_path):
    (tmp_path / "s.json").write_text('{"enum": [42]}')
    status, out, _ = ask("--schema", tmp_path / "s.json")
    assert status == 0 and (out == "42\n" or json.loads(out)["output"] == 42)


def test_progress_shows_only_the_value_too(run):
    status, out, err = run("--regex", "[0-9]+", model=SMOLLM, prompt="What is 17 + 25?")
    assert status == 0 and err == f"Loading {SMOLLM}\n{out}"


def test_an_output_that_loops_gets_no_advice_to_raise_the_limit(tiny, ask):
    status, _, err = ask("--regex", "[a-z]+!", "--max-tokens", 40)
    assert status == 1 and "is repeating" in err and "--max-tokens" not in err


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_nor_does_a_loop_that_a_budget_ended(tiny, run, flags):
    status, _, err = run("--regex", "[a-z]+!", "--max-tokens", 40, "--budget", *flags, model=SMOLLM)
    warning = re.search("guided: warning: .*", err)[0]
    assert status == 0 and "is repeating" in warning and "--max-tokens" not in warning


@pytest.mark.filterwarnings("error::guided.NoteWarning")
def test_a_note_of_what_is_not_enforced_shows_once_even_when_quiet(tiny, ask, tmp_path):
    (tmp_path / "s.json").write_text('{"const": "a", "maxlength": 3}')
    status, _, err = ask("--schema", tmp_path / "s.json")
    assert status == 0 and err.count("guided: note: ") == err.count("maxlength:") == 1


def test_a_prompt_past_the_context_is_refused(tiny, ask):
    status, _, err = ask("--choice", "a", prompt="a " * 2000)
    assert status == 1 and "no room" in err and not tiny.arguments


def test_output_that_is_cut_off_is_still_explained(run):
    result = run("--regex", "[0-9]{50}", "--max-tokens", 1, "--explain")
    assert_one_error(result, "cut off after 1 tokens")
    assert "\nThe output is unfinished" in result[2]


def test_progress_is_escaped_and_the_document_is_not(run):
    status, out, err = run("--regex", r"\x1b\[2J\r🦙")
    assert (status, out) == (0, "\x1b[2J\r🦙\n")
    assert err.endswith("\\u001b[2J\\u000d🦙\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--schema --grammar --regex --choice is required"),
        (["--regex", "a", "--choice", "a"], "not allowed with"),
        (["--regex", "a", "--raw", "--system", "Hi"], "cannot go with --raw"),
        (["--regex", "a", "--max-tokens", "0"], "--max-tokens: expected a whole number"),
        (["--regex", "a", "--temperature", "nan"], "--temperature: expected"),
        (["--regex", "a", "--top-p", "1.5"], "--top-p: expected"),
        (["--regex", "a", "--top-k", "many"], "--top-k: expected"),
        (["--regex", "a", "--seed", 2**64], "--seed: expected"),
        (["--regex", "a", "--repetition-penalty", "0"], "--repetition-penalty: expected"),
    ],
)
def test_bad_flags(run, flags, message):
    assert_one_error(run(*flags), message, status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--regex", "a", "--compact"], "only with --schema"),
        (["--schema", PERSON, "--whitespace", "("], "--whitespace: "),
        (["--schema", ROOT / "missing.json"], "cannot read .*missing.json"),
        (["--schema", ROOT], "cannot read"),
        (["--regex", "a", "--device", "abacus"], "cannot use the device 'abacus'"),
        (["--regex", "a", "--system", "Be brief."], "--system needs a chat template"),
        (["--regex", "[0-9]{50}", "--max-tokens", 2, "--budget"], r"needs \d+ .*: raise --max-t"),
        (["--regex", r"[a-z ]+\.", "--max-tokens", 2], "after 2 tokens: raise --max-tokens"),
        (["--regex", "[0-9]{50}", "--max-tokens", 2, "--no-budget"], "after 2 tokens: raise --max"),
    ],
)
def test_bad_input(run, flags, message):
    assert_one_error(run(*flags), message)


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b"{",
        b"\xff\xfe{}",
        b'{"type": "strin"}',
        b'{"type": "string", "minLength": 2, "maxLength": 1}',
    ],
)
def test_bad_schema_files_are_named(run, tmp_path, contents):
    (tmp_path / "bad.json").write_bytes(contents)
    assert_one_error(run("--schema", tmp_path / "bad.json"), "bad.json")


@pytest.mark.parametrize(("folder", "message"), [("none", "none"), (".", "no config.json")])
def test_an_unknown_model(capsys, tmp_path, folder, message):
    status = main(["generate", "--model", str(tmp_path / folder), "--regex", "a", "Hi"])
    assert_one_error((status, *capsys.readouterr()), f"cannot load the model.*{message}")


def test_an_encoder_decoder(capsys):
    flags = ["--model", FLAN_T5, "--device", "cpu", "--choice", "Haus", "--choice", "Vielen Dank"]
    assert main(["generate", *flags, "Translate English to German: Thank you very much"]) == 0
    out, err = capsys.readouterr()
    assert out == "Vielen Dank\n"
    assert out in err


def test_a_schema_that_the_tokenizer_cannot_spell(run):
    assert_one_error(run("--schema", PERSON, model=FLAN_T5), "{")


def test_transformers_missing(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert_one_error(run("--regex", "a"), "needs transformers")


def test_ctrl_c(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(models.load_model(GPT2), "generate", interrupt)
    assert_one_error(run("--regex", "a"), "interrupted", status=130)


def test_a_bad_pattern_is_reported_before_torch_is_imported():
    program = (
        "import sys; from guided.cli import main;"
        "status = main(['generate', '--model', 'any', '--regex', '(a', 'Hi']);"
        "sys.exit(99 if {'torch', 'transformers'} & set(sys.modules) else status)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert_one_error((done.returncode, done.stdout, done.stderr), "")
