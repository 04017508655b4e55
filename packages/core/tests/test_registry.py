from importlib.metadata import EntryPoint

import pytest

from uq_core.conformal.level import Level
from uq_core.errors import InputError
from uq_core.plugins.registry import discover
from uq_core.plugins.specs import BackendSpec

CORE = EntryPoint("core", "uq_core.plugins.builtin", "uq")


def test_a_broken_plugin_is_listed_and_the_others_work():
    registry = discover([EntryPoint("bad", "no_such_module", "uq"), CORE])
    assert "no_such_module" in registry.broken["bad"]
    assert registry.backend("pod").name == "pod"
    with pytest.raises(InputError, match="failed to load"):
        registry.case("bad")


def test_a_plugin_cannot_take_the_name_of_a_built_in():
    registry = discover([EntryPoint("a_copy", "uq_core.plugins.builtin", "uq"), CORE])
    assert list(registry.broken) == ["a_copy"]


@pytest.mark.parametrize(
    ("name", "words"), [("torch", r'pip install "\.\[torch\]"'), ("torhc", "Did you mean 'torch'")]
)
def test_an_absent_backend_gets_its_install_command_or_a_suggestion(name, words):
    with pytest.raises(InputError, match=words):
        discover([CORE]).backend(name)


def test_a_pair_that_cannot_work_names_the_backends_that_can():
    gridded = BackendSpec(
        name="fno", summary="", implementation="", options="", geometries=("grid",)
    )
    with pytest.raises(InputError, match=r"not on a mesh.*can: auto, pod"):
        discover([CORE]).check_fit(gridded, "bracket", "history", "mesh")


def test_a_delta_that_the_calibrator_would_ignore_is_refused():
    with pytest.raises(InputError, match="choose functional"):
        discover([CORE]).method("pointwise", Level(0.1, delta=0.1))


def test_without_the_readers_a_table_gets_their_install_command():
    with pytest.raises(InputError, match=r'not installed.*pip install "\.\[readers\]"'):
        discover([CORE]).reader()
    with pytest.raises(InputError, match=r"failed to load.*no_such_module"):
        discover([CORE, EntryPoint("readers", "no_such_module", "uq")]).reader()
