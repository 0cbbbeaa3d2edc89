import contextlib
import functools
import tempfile
from pathlib import Path

import gguf_files
import llama_cpp
from asks import answer_of, attempt, model_folder

from guided.llama_cpp import generate


class Driver:
    def __init__(self, path):
        self.path = path
        self.load = functools.partial(
            llama_cpp.Llama, path, n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False
        )
        self.llm = self.load()

    def run(self, asks):
        return [answer_of(attempt(self._generate, ask)) for ask in asks]

    def _generate(self, ask):
        return generate(self.llm, ask.prompt, ask.constraint(), max_tokens=ask.max_tokens, raw=True)


def source(folder):
    """A path to give `guided.load`."""
    return gguf_files.smollm(model_folder(), Path(folder, "smollm.gguf"))


@contextlib.contextmanager
def start():
    with tempfile.TemporaryDirectory() as folder:
        yield Driver(source(folder))
