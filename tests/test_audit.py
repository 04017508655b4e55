"""A few fixed draws of the audit. `nox -s audit` searches for as long as it is told."""

import pytest

for package in ("uq_files", "uq_serve", "uq_export"):
    pytest.importorskip(package)

from tests.audit.mends import REMOVALS  # noqa: E402
from tests.audit.networks.search import NetworkDraw  # noqa: E402
from tests.audit.plants.search import PlantDraw  # noqa: E402
from tests.audit.search import Draw  # noqa: E402
from tests.audit.studies.search import StudyDraw  # noqa: E402

# Together they hold each kind of world, and take about half a minute.
SEEDS = [1, 2, 9, 10, 11, 14, 21]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_draw_finds_no_wrong_answer(seed):
    draw = Draw(seed)
    assert not [draw.describe(find) for find in draw.finds()]


@pytest.mark.parametrize("seed", [5, 7])
def test_a_network_draw_finds_no_wrong_answer(seed):
    draw = NetworkDraw(seed)
    assert not [draw.describe(find) for find in draw.finds()]


@pytest.mark.parametrize("seed", [26])
def test_a_draw_of_plants_finds_no_wrong_answer(seed):
    draw = PlantDraw(seed)
    assert not [draw.describe(find) for find in draw.finds()]


@pytest.mark.parametrize("seed", [0, 4, 6])
def test_a_draw_of_a_design_study_finds_no_wrong_answer(seed):
    draw = StudyDraw(seed)
    assert not [draw.describe(find) for find in draw.finds()]


@pytest.mark.parametrize("mend", REMOVALS)
def test_each_mend_can_still_be_taken_out(mend, request):
    (file,) = request.config.rootpath.glob(f"packages/*/src/{REMOVALS[mend].file}")
    assert REMOVALS[mend].old in file.read_text()
