"""What a step does, counted over long outputs of a tiny model; and that no row falls behind."""

from collections import Counter

import pytest
import torch
import transformers
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import guided
from guided.hf import LogitsProcessor, generate
from guided.hf import processor as processor_module
from models import SMOLLM, load_model, load_tokenizer

VOCABULARY = guided.Vocabulary([None, b"a", b"b", b"c", b"d"], [0])
# What may come next depends on the first letter, however long ago that was.
CONSTRAINT = guided.Regex("a([ab]c){99}|b([cd]a){99}")
ROWS, STEPS = 4, 80
MODES = [{"do_sample": True, "num_return_sequences": ROWS}, {"num_beams": ROWS}]
HOST_READS = {"tolist", "item", "cpu", "numpy", "__bool__", "__int__", "__index__", "__float__"}


def run(processor, settings):
    torch.manual_seed(1)
    sizes = {"vocab_size": 5, "n_layer": 1, "n_head": 1, "n_embd": 8, "initializer_range": 0.2}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)
    model = transformers.GPT2LMHeadModel(config).eval()
    prompt = torch.tensor([[1, 2]])
    model.generate(prompt, logits_processor=[processor], max_new_tokens=STEPS, **settings)


class Tally(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.counts["host reads"] += function.__name__ in HOST_READS
        if isinstance(result, torch.Tensor):
            self.counts["largest tensor"] = max(self.counts["largest tensor"], result.numel())
        return result


@pytest.mark.parametrize("settings", MODES)
def test_a_late_step_costs_what_an_early_one_does(settings, monkeypatch):
    tallies = []

    def counted(name, function):
        def wrapper(*arguments):
            tallies[-1].counts[name] += 1
            with torch._C.DisableTorchFunction():  # The CPU kernel's own reads are no copies.
                return function(*arguments)

        return wrapper

    monkeypatch.setattr(processor_module, "_is_on_host", lambda _: False)
    monkeypatch.setattr(guided, "apply_bitmask", counted("kernels", guided.apply_bitmask))
    monkeypatch.setattr(guided.Matcher, "advance", counted("advances", guided.Matcher.advance))
    processor = LogitsProcessor(CONSTRAINT, VOCABULARY)

    def step(input_ids, scores):
        tallies.append(Tally())
        with tallies[-1]:
            return processor(input_ids, scores)

    run(step, settings)
    assert len(tallies) == STEPS
    for tally in tallies[1:-1]:
        assert tally.counts["kernels"] == tally.counts["host reads"] == 1
        assert tally.counts["advances"] <= ROWS
        assert tally.counts["largest tensor"] <= ROWS * VOCABULARY.size


@pytest.mark.parametrize("settings", [*MODES, {"num_beams": 7, "do_sample": True}])
def test_every_mask_is_that_of_the_rows_own_tokens(settings):
    processor = LogitsProcessor(CONSTRAINT, VOCABULARY)
    index = guided.compile(CONSTRAINT, VOCABULARY)
    checked = []

    def step(input_ids, scores):
        masked = processor(input_ids, scores)
        for tokens, row in zip(input_ids[:, 2:].tolist(), masked, strict=True):
            matcher = index.matcher()
            if all(map(matcher.advance, tokens)):
                checked.append(tokens)
                assert row.isfinite().tolist() == [matcher.fork().advance(n) for n in range(5)]
        return masked

    run(step, settings)
    assert len(checked) > STEPS * 3


class Operations(TorchDispatchMode):
    """Those that compute or copy. Views cost a device nothing."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not function.is_view:
            self.names.append(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("rows", [1, ROWS])
def test_a_step_on_a_device_takes_five_operations_besides_its_kernel(rows, monkeypatch):
    monkeypatch.setattr(processor_module, "_is_on_host", lambda _: False)
    monkeypatch.setattr(guided, "apply_bitmask", without_dispatch(guided.apply_bitmask))
    processor, steps = LogitsProcessor(CONSTRAINT, VOCABULARY), []

    def step(input_ids, scores):
        with Operations() as operations:
            steps.append(operations.names)
            return processor(input_ids, scores)

    run(step, {"do_sample": True, "num_return_sequences": rows})
    assert {tuple(names) for names in steps[1:-1]} == {("cat", "clone", "amax", "gt", "where")}


def without_dispatch(function):
    def call(*arguments):
        with torch._C._DisableTorchDispatch():
            return function(*arguments)

    return call


def test_generate_sends_for_a_steps_ids_before_the_model_is_given_them(monkeypatch):
    events = []

    class Noted(processor_module.Download):
        def __init__(self, tensor):
            events.append("copy")
            super().__init__(tensor)

        def read(self):
            events.append("read")
            return super().read()

    monkeypatch.setattr(processor_module, "_is_on_host", lambda _: False)
    monkeypatch.setattr(processor_module, "Download", Noted)
    model, tokenizer = load_model(SMOLLM), load_tokenizer(SMOLLM)
    with model.register_forward_pre_hook(lambda *_: events.append("forward")):
        text = generate(model, tokenizer, "1, 2, 3", guided.Regex(", [0-9]"), raw=True, max_time=99)
    assert text == ", 4"
    assert events == ["forward", *["copy", "forward", "read"] * 3, "copy"]
