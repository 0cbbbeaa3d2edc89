"""The earlier interface, driven by that release's own batch through random changes."""

import itertools
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from vllm.config import ModelConfig
from vllm.sampling_params import SamplingParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.sample.logits_processor import LogitsProcessors, MoveDirectionality
from vllm.v1.worker.gpu_input_batch import CachedRequestState, InputBatch

import guided
from guided.vllm import LogitsProcessor

ROWS = 6
CONSTRAINTS = [
    (None, None),
    ({"guided_regex": "[0-9]+;"}, guided.Regex("[0-9]+;")),
    ({"guided_regex": "(ab|c)+d"}, guided.Regex("(ab|c)+d")),
    ({"guided_choice": ["yes", "maybe not"]}, guided.Choice(["yes", "maybe not"])),
    ({"guided_json": {"type": "array"}}, guided.JsonSchema({"type": "array"})),
]
row_numbers = st.integers(0, ROWS - 1)
# In the order in which vLLM's runner makes its changes.
steps = st.fixed_dictionaries(
    {
        "preempt": st.sets(row_numbers, max_size=3),
        "abort": st.sets(row_numbers, max_size=2),
        "resume": st.booleans(),
        "add": st.lists(st.tuples(st.sampled_from(CONSTRAINTS), st.integers(9, 14)), max_size=3),
        "swap": st.lists(st.tuples(row_numbers, row_numbers), max_size=3),
        "prefilling": st.sets(row_numbers, max_size=2),
    }
)


class Runner:
    """Keeps a plain matcher beside each request, to say what its row must look like."""

    def __init__(self, config, seen):
        self.size = config.get_vocab_size()
        tokenizer = cached_tokenizer_from_config(config)
        self.vocabulary = guided.Vocabulary.from_tokenizer(tokenizer, self.size)
        device = torch.device("cpu")
        self.processor = LogitsProcessor(SimpleNamespace(model_config=config), device, False)
        self.batch = InputBatch(
            *(ROWS, 64, 64, device, self.size, [32], [2]),
            logitsprocs=LogitsProcessors([self.processor]),
            logitsprocs_need_output_token_ids=True,
        )
        self.requests, self.matchers, self.preempted, self.finished = {}, {}, [], set()
        self.names = map(str, itertools.count())
        self.generator = torch.Generator().manual_seed(0)
        self.seen = seen

    def rearrange(self, step):
        batch = self.batch
        for row, name in enumerate(list(batch.req_ids)):
            if name in self.finished or row in step["abort"]:
                batch.remove_request(name)
            elif row in step["preempt"]:
                batch.remove_request(name)
                self.preempted.append(name)
        if step["resume"] and self.preempted and batch.num_reqs < ROWS:
            batch.add_request(self.requests[self.preempted.pop(0)])
        for (extra_args, constraint), budget in step["add"][: ROWS - batch.num_reqs]:
            name, params = (
                next(self.names),
                SamplingParams(max_tokens=budget, extra_args=extra_args),
            )
            self.requests[name] = CachedRequestState(name, [5], [], params, None, ([0],), 0, [])
            if constraint is not None:
                self.matchers[name] = guided.compile(constraint, self.vocabulary).matcher(budget)
            batch.add_request(self.requests[name])
        batch.condense()
        for first, second in step["swap"]:
            if first != second and max(first, second) < batch.num_reqs:
                batch.swap_states(first, second)
        self.seen.update(move[2] for move in batch.batch_update_builder.moved)

    def sample(self, prefilling):
        # Under asynchronous scheduling, the last token is a placeholder until just before `apply`.
        outputs = [self.requests[name].output_token_ids for name in self.batch.req_ids]
        held = [(output, output[-1]) for output in outputs if output]
        for output, _ in held:
            output[-1] = -1
        self.batch.refresh_metadata()
        for output, token in held:
            output[-1] = token
        scores = torch.rand(len(outputs), self.size, generator=self.generator)
        masked = self.processor.apply(scores.clone())
        for row, name in enumerate(self.batch.req_ids):
            bitmask = guided.allocate_bitmask(1, self.size)
            if matcher := self.matchers.get(name):
                matcher.fill_bitmask(bitmask)
            guided.apply_bitmask(scores[row], bitmask[0])
            assert torch.equal(masked[row], scores[row])
            if row not in prefilling:
                outputs[row].append(token := int(masked[row].argmax()))
                if matcher and matcher.advance(token) and matcher.is_finished:
                    self.finished.add(name)


@pytest.fixture
def config(wide_model):
    return ModelConfig(wide_model, max_model_len=64, dtype="float32")


def test_every_row_has_its_own_requests_mask(config, monkeypatch):
    monkeypatch.setenv("GUIDED_VLLM_BUDGET", "1")
    seen = set()

    @settings(max_examples=200, deadline=None, derandomize=True, database=None)
    @given(st.lists(steps, min_size=5, max_size=25))
    def run(history):
        runner = Runner(config, seen)
        for step in history:
            runner.rearrange(step)
            runner.sample(step["prefilling"])

    run()
    assert seen == set(MoveDirectionality)


def test_free_requests_cause_no_read_from_the_device(config):
    """This release has the later interface too. What is on the device is left out here."""
    states = SimpleNamespace(device=torch.device("cpu"), prompt_len=SimpleNamespace(np=[1, 1]))
    processor = LogitsProcessor(SimpleNamespace(model_config=config), states)
    constrained = SamplingParams(extra_args={"guided_regex": "a"})
    assert processor.add_request(0, constrained) and processor.add_request(1, constrained)
    assert not processor.add_request(1, SamplingParams())  # The slot is recycled.
    logits = torch.zeros(1, config.get_vocab_size())
    assert processor.apply(logits, SimpleNamespace(idx_mapping_np=torch.tensor([1]))) is logits
    assert not logits.any()
