"""How the suite is shared between the workers that `scripts/test` starts."""

import gc
import os

import pytest

import models

pytest_plugins = ["the_rest"]

if "PYTEST_XDIST_WORKER" in os.environ:
    # Torch's threads spin while they wait for each other, which is ruinous on busy cores.
    # The variable also reaches the processes that tests start.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True, scope="module")
def spare_the_collector():
    """Each full collection would otherwise trace torch, transformers and every loaded tokenizer."""
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()  # or Triton reports its objects as leaked


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(config, items):
    """Keep each file on one worker, and the files that load models all on the same one."""
    if not config.pluginmanager.hasplugin("xdist"):
        return
    for item in items:
        names = vars(item.module)
        loads_models = "load_model" in names or names.get("models") is models
        item.add_marker(pytest.mark.xdist_group("models" if loads_models else item.path.stem))
