import contextlib

import mlx.core as mx
import mlx_lm
from asks import Answer, answer_of, attempt, model_folder
from mlx_lm.generate import BatchGenerator

import guided
from guided.mlx import LogitsProcessor, generate


class Driver:
    def __init__(self):
        self.model, self.tokenizer = mlx_lm.load(model_folder())
        self.model.set_dtype(mx.float32)

    def run(self, asks):
        """An exception ends `BatchGenerator`'s step, so such a batch is run again row by row."""
        if len(asks) > 1:
            with contextlib.suppress(guided.GuidedError):
                processors = [LogitsProcessor(ask.constraint(), self.tokenizer) for ask in asks]
                return self.batch(asks, processors)
        return [answer_of(attempt(self._generate, ask)) for ask in asks]

    def _generate(self, ask):
        return generate(
            self.model,
            self.tokenizer,
            ask.prompt,
            ask.constraint(),
            max_tokens=ask.max_tokens,
            raw=True,
        )

    def batch(self, asks, processors):
        batch = BatchGenerator(
            self.model, stop_tokens=[[end] for end in self.tokenizer.eos_token_ids]
        )
        uids = batch.insert(
            [self.tokenizer.encode(ask.prompt) for ask in asks],
            [ask.max_tokens for ask in asks],
            logits_processors=[[each] for each in processors],
        )
        tokens, endings = {uid: [] for uid in uids}, {}
        with contextlib.closing(batch):
            while steps := batch.next_generated():
                for step in steps:
                    tokens[step.uid].append(step.token)
                    endings[step.uid] = step.finish_reason
        return [Answer(processors[0].vocabulary.decode(tokens[uid]), endings[uid]) for uid in uids]


@contextlib.contextmanager
def start():
    yield Driver()
