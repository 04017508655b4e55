"""`uq check`, and the checks of installed plugins."""

import sys
from importlib.metadata import EntryPoint

import pytest

from uq_core.cli.app import main
from uq_core.testing import checks

PLUGIN = """
{imports}
from uq_core.plugins.specs import *

@hookimpl
def uq_backends():
    return [BackendSpec(
        name="mine", summary="", implementation="uq_core.models.pod:PodBackend", options="{options}"
    )]

@hookimpl
def uq_cases():
    return [CaseSpec(
        name="stored", summary="", implementation="third_case:load", inputs=None, geometry=None,
        options="third_case:CaseOptions", takes_data=True,
    )]
"""

CASE = """
import numpy as np
from uq_core.data.dataset import Dataset, Source
from uq_core.data.splits import Split
from uq_core.errors import InputError
from uq_core.options import Options
from uq_core.testing.toy_data import ToyData

class CaseOptions(Options):
    overlap: int = 0

def load(options, context):
    if context.data is None:
        raise InputError("Give --data.")
    split = Split(np.arange(9 + options.overlap), np.arange(9, 20), np.arange(20, 30))
    return Dataset(ToyData("field", "grid").draw()[0], split, Source(context.data.name, True))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a distribution whose entry point is `third`."""

    def install(imports="", options="uq_core.models.pod:PodOptions"):
        (tmp_path / "third_party.py").write_text(PLUGIN.format(imports=imports, options=options))
        (tmp_path / "third_case.py").write_text(CASE)
        (about := tmp_path / "third-1.dist-info").mkdir()
        (about / "METADATA").write_text("Name: third\nVersion: 1\n")
        (about / "entry_points.txt").write_text("[uq]\nthird = third_party\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    for name in ("third_party", "third_case"):
        sys.modules.pop(name, None)


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uq", "check", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


CORE = checks("core", points=[EntryPoint("core", "uq_core.plugins.builtin", "uq")])


@pytest.mark.parametrize("check", CORE, ids=str)
def test_the_plugins_of_core_conform(check):
    assert check.problem() is None


def test_an_entry_point_stands_for_all_of_its_plugins(install):
    install()
    subjects = {check.subject for check in checks("third")}
    assert subjects == {"plugin third", "backend mine", "case stored"}


def test_the_status_is_0_on_a_pass_and_1_on_a_failure(install, command, tmp_path):
    install()
    status, text = command("stored", "--data", tmp_path)
    assert (status, "FAILED" in text) == (0, False)
    status, text = command("stored", "--data", tmp_path, "--set", "overlap=1")
    assert status == 1
    assert "FAILED  case stored: splits_are_disjoint" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["poolde"], "Did you mean 'pooled'?"),
        (["pod", "--set", "rank"], "KEY=VALUE"),
        (["pod", "--set", "ranks=2"], "Did you mean 'rank'?"),
        (["pod", "--data", "."], "Leave --data out"),
        (["stored", "--data", "absent"], "does not exist"),
        (["stored", "--set", "overlap=some"], "overlap='some' is not allowed"),
        (["stored"], "Give --data."),
    ],
)
def test_the_status_is_2_for_bad_usage(install, command, arguments, message):
    install()
    status, text = command(*arguments)
    assert status == 2
    assert message in text


def test_an_entry_point_that_cannot_load_fails(install, command):
    install(imports="import a_missing_library")
    status, text = command("third")
    assert status == 1
    assert "No module named 'a_missing_library'" in text


def test_an_entry_point_that_imports_numpy_fails(install):
    install(imports="import numpy")
    assert "imports numpy" in checks("mine")[0].problem()


def test_options_that_import_a_framework_fail(install, tmp_path):
    (tmp_path / "keras.py").touch()
    (tmp_path / "heavy.py").write_text("import keras\nOptions = None")
    install(options="heavy:Options")
    found = {check.name: check for check in checks("mine")}
    assert "imports keras" in found["options_import_no_framework"].problem()
