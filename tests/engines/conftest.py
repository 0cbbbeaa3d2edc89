"""Tests in real engines. scripts/test-engines runs each engine's in an environment of its own."""

import importlib
import os
import signal

import pytest

ENGINE = os.environ.get("GUIDED_TEST_ENGINE")
if ENGINE is None:
    collect_ignore_glob = ["*.py"]
else:  # so that the fixtures stop their servers
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def engine():
    """`engine.run(asks)` gives an `Answer` for each, from one batch if the engine has batches."""
    with importlib.import_module(f"drive_{ENGINE}").start() as driver:
        yield driver


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if ENGINE and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
