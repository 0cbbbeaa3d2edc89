"""The prompts that a job would give a model with a real tokenizer."""

import functools

import guided
from guided.jobs.classification import Classify
from guided.jobs.engines import engine_of
from guided.jobs.generation import Generate
from guided.jobs.settings import Settings
from models import SMOLLM, load_tokenizer


class _Unused(guided.Backend):
    score = truncate = None


@functools.cache
def _engine(name):
    backend = _Unused()
    backend.width = len(load_tokenizer(name))
    return engine_of(backend, load_tokenizer(name))


def shown(prompts, wanted, name=SMOLLM, *, job="generate", decode=True, passes=1, **options):
    kind = {"generate": Generate, "classify": Classify}[job]
    requests = kind(_engine(name), prompts, wanted, Settings(**options)).requests
    requests += [each.sequel("I reason.") for each in requests if passes == 2]
    found = [each.prompt.token_ids for each in requests]
    found = list(map(load_tokenizer(name).decode, found)) if decode else found
    return found[0] if len(found) == 1 else found
