"""`--rest`: runs just the tests that the last run did not pass, and lets none of them skip.

CI first runs the suite with only the test extra. It then installs the other engines and the
compilers, and runs the rest.
"""

import pytest

_PASSED = "guided/passed"


def pytest_addoption(parser):
    parser.addoption("--rest", action="store_true", help=__doc__.splitlines()[0])


@pytest.hookimpl(trylast=True)  # after xdist has put each test's group in its id
def pytest_collection_modifyitems(config, items):
    if config.option.rest:
        passed = set(config.cache.get(_PASSED, []))
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_sessionfinish(session):
    config = session.config
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput") or not hasattr(config, "cache"):
        return
    if not config.option.rest:
        reports = [*reporter.stats.get("passed", []), *reporter.stats.get("xfailed", [])]
        config.cache.set(_PASSED, [report.nodeid for report in reports])
    elif reporter.stats.get("skipped"):
        reporter.write_line("\nWith --rest, a skipped test is a failure.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
