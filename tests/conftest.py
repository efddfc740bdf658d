import gc
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.chromium", "tests.support.databases"]

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Simulated histories are millions of objects with no cycle, which need not be scanned so often.
gc.set_threshold(50_000, 10, 10)


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    """A developer's own variables must not point a test at a real node or webhook."""
    for name in [*os.environ]:
        if name.startswith("FAIRWATCH_") and not name.startswith("FAIRWATCH_TEST_"):
            monkeypatch.delenv(name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("FAIRWATCH_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


def pytest_collection_finish():
    gc.freeze()
