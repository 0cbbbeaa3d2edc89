"""LMDeploy needs a GPU. Its own functions gather, merge and mask here, on transformers' logits."""

import contextlib
import copy
from types import SimpleNamespace

import numpy as np
import torch
import transformers
from asks import MODEL, Answer, answer_of, attempt
from lmdeploy.pytorch.engine.logits_process import (
    SamplingInputsDelta,
    _apply_custom_logits_processors,
)
from lmdeploy.pytorch.strategies.ar import step_inputs
from lmdeploy.pytorch.strategies.ar.sampling import _gather_all_ids

import guided


class Row:
    def __init__(self, prompt_ids, hook, limit):
        self.ids, self.output, self.hook, self.limit = list(prompt_ids), [], hook, limit
        self.cache, self.fed = transformers.DynamicCache(), 0


class Driver:
    def __init__(self):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
        self.end = self.tokenizer.eos_token_id

    def run(self, asks):
        made = [attempt(self._row, ask) for ask in asks]
        self.decode([row for row in made if isinstance(row, Row)], self.tokenizer.bos_token_id)
        return [self._answer(row) if isinstance(row, Row) else answer_of(row) for row in made]

    def _row(self, ask):
        hook = guided.LogitsHook(ask.constraint(), self.tokenizer)
        return Row(self.tokenizer.encode(ask.prompt), hook, ask.max_tokens)

    def _answer(self, row):
        if error := attempt(row.hook.check):
            return answer_of(error)
        text = self.tokenizer.decode(row.output, skip_special_tokens=True)
        return Answer(text, "stop" if row.output[-1] == self.end else "length")

    @torch.no_grad()
    def logits(self, row):
        new, row.fed = row.ids[row.fed :], len(row.ids)
        return self.model(torch.tensor([new]), past_key_values=row.cache).logits[0, -1]

    def decode(self, waiting, pad, send=copy.deepcopy):
        """One or two rows join after each step. `send` takes a hook to the model's process."""
        waiting, rows, delta = list(waiting), [], None
        while waiting or rows:
            if new := [waiting.pop(0) for _ in range(min(len(waiting), 2 if rows else 1))]:
                sequences = [
                    SimpleNamespace(num_valid_ids=len(r.ids), valid_ids=np.array(r.ids))
                    for r in new
                ]
                ids = _gather_all_ids(pad, sequences, SimpleNamespace(logits_processors=[True]))
                counts = torch.zeros(len(new))
                joining = self._step(new, SamplingInputsDelta(counts, counts, ids), send)
                delta = step_inputs.merge_sampling_delta(delta, joining, pad) if rows else joining
                rows, delta = self._drop_finished([*rows, *new], delta)
            if rows:
                rows, delta = self._drop_finished(rows, self._step(rows, delta, send))

    def _step(self, rows, delta, send):
        logits = torch.stack([self.logits(row) for row in rows])
        hooks = [[send(row.hook)] for row in rows]
        tokens = _apply_custom_logits_processors(hooks, delta.all_ids, logits).argmax(dim=1)
        for row, token in zip(rows, tokens.tolist(), strict=True):
            row.ids.append(token)
            row.output.append(token)
        return step_inputs.step_sampling_delta(delta, tokens)

    def _drop_finished(self, rows, delta):
        kept = [
            n
            for n, row in enumerate(rows)
            if row.output[-1] != self.end and len(row.output) < row.limit
        ]
        indices = SimpleNamespace(indices=torch.tensor(kept, dtype=torch.long))
        return [rows[n] for n in kept], step_inputs.reindex_sampling_delta(delta, indices)


@contextlib.contextmanager
def start():
    yield Driver()
