import gc
import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")
gc.set_threshold(10_000)  # each full collection walks all the libraries that any test has loaded

# For each marker, the modules that only nox's session of that name has.
FRAMEWORKS = {"torch": "torch|uq_torch|neuralop", "jax": "jax|uq_jax|flax|optax"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests of a framework's own package, and those that have it as a parameter."""
    for item in items:
        words = re.split(r"[^a-z]+", item.callspec.id) if hasattr(item, "callspec") else []
        for name in FRAMEWORKS.keys() & {item.path.parent.parent.name, *words}:
            item.add_marker(name)


def fail_if_never_run(report, is_marked):
    """A test that skips for want of a framework, but lacks its marker, would run nowhere."""
    if report.skipped and isinstance(report.longrepr, tuple):
        for name, modules in FRAMEWORKS.items():
            if re.search(rf"import '({modules})\b", report.longrepr[2]) and not is_marked(name):
                report.outcome = "failed"
                report.longrepr = f"{report.nodeid} needs {name}: give it `pytest.mark.{name}`."
                break
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_never_run((yield), item.get_closest_marker)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    path = collector.path
    return fail_if_never_run((yield), lambda name: f"mark.{name}" in path.read_text("utf-8"))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real measurements, which is not part of the repository."""
    folder = Path(os.environ.get("UQ_SHARED_DATA", Path(__file__).parent.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("the real data is absent: set UQ_SHARED_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Never the user's own. Sessions that are given one UQ_TEST_CACHE simulate each case once."""
    folder = os.environ.get("UQ_TEST_CACHE") or tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UQ_CACHE_DIR", str(folder))
        yield
