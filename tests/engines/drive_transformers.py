import contextlib

import transformers
from asks import MODEL, answer_of, attempt

from guided.hf import generate_batch


class Driver:
    def __init__(self):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")

    def config(self, **options):
        return transformers.ContinuousBatchingConfig(
            **{"num_blocks": 16, "max_batch_tokens": 64, **options}
        )

    def generate(self, prompts, constraint, **options):
        options.setdefault("continuous_batching_config", self.config())
        return generate_batch(self.model, self.tokenizer, prompts, constraint, **options)

    def run(self, asks):
        made = [attempt(ask.constraint) for ask in asks]
        good = [
            (ask.prompt, each)
            for ask, each in zip(asks, made, strict=True)
            if not isinstance(each, Exception)
        ]
        options = {"max_new_tokens": asks[0].max_tokens, "return_exceptions": True, "raw": True}
        results = iter(self.generate(*zip(*good, strict=True), **options))
        return [answer_of(each if isinstance(each, Exception) else next(results)) for each in made]


@contextlib.contextmanager
def start():
    yield Driver()
