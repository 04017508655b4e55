"""What a model may not see: copies of its test samples, and the neighbours of its folds."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from toy_worlds import independent, layout_of, pipe, record, trained_on

from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Step
from uq_core.data.splits import split_in_order
from uq_core.models.auto import networks
from uq_core.plugins.registry import discover
from uq_core.workflows.copies import without_copies

HOURS = 8784


def weather(resolution):
    """A year of hourly readings of five related instruments."""
    rng = np.random.default_rng(0)
    fronts = lfilter([0.3], [1, -0.95], rng.standard_normal((HOURS, 3)), axis=0)
    values = 3 * fronts @ rng.uniform(-1, 1, (3, 5)) + 0.2 * rng.standard_normal((HOURS, 5))
    return np.round(values / resolution)


def dropped(values, ordered=True):
    samples = independent(values[:, :3], values[:, 3:]).samples
    samples = replace(samples, times=np.arange(len(values)) if ordered else None)
    parts = list(vars(split_in_order(len(values), (70, 15, 15))).values())
    kept, count = without_copies(samples, parts)
    rows = np.setdiff1d(np.arange(len(values)), np.concatenate(kept))
    assert len(rows) == count
    return rows


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("resolution", [0.2, 0.5, 1, 3])
def test_rows_that_rounding_makes_equal_are_kept(resolution, ordered):
    values = weather(resolution)
    assert len(np.unique(values, axis=0)) < HOURS - 20
    assert len(dropped(values, ordered)) == 0


@pytest.mark.parametrize("resolution", [1e-6, 0.5, 1, 3])
def test_a_pasted_stretch_is_dropped_however_coarse_the_record(resolution):
    values = weather(resolution)
    values[8000:8200] = values[1000:1200]
    rows = dropped(values)
    assert np.isin(np.arange(8000, 8200), rows).all()
    assert len(rows) < 205


def test_a_cycle_that_a_record_keeps_running_through_is_kept():
    assert len(dropped(np.tile(weather(1e-6)[:24], (50, 1)))) == 0


@pytest.mark.parametrize("points", [1, 30, 500])
def test_simulations_that_were_run_twice_are_dropped(points):
    rng = np.random.default_rng(0)
    designs = rng.integers(0, 8, (400, 3)).astype(float)
    values = np.hstack([designs, np.sin(designs @ rng.standard_normal((3, points)))])
    seen = [set(map(tuple, designs[:end])) for end in (280, 340)]
    copies = [row for row in range(280, 400) if tuple(designs[row]) in seen[row >= 340]]
    assert dropped(values, ordered=False).tolist() == copies


def test_no_fold_learns_from_a_field_or_a_reading_of_its_held_forecasts():
    layout, count = layout_of(Histories((Quantity("a"),), 3, Step(length=1), leads=(1, 30)), 2), 200
    fields = Fields.from_array(np.zeros((count, 2, 1)))
    samples = Samples(layout, np.zeros((count, 3, 1)), fields, np.arange(count))
    steps = np.arange(count)[:, None] + [-2, -1, 0, 1, 30]
    for fold in samples.folds():
        assert not np.intersect1d(steps[fold.held], steps[fold.fitted]).size


@pytest.mark.parametrize(("outages", "share"), [(None, 0.4), (0, 0), (0.8, 0.8)])
def test_the_network_inside_auto_practises_outages(outages, share, tmp_path, monkeypatch):
    log, field = pipe(600, 0)
    real, shares = networks.fit_network, []

    def watched(name, training, options, context):
        filled_in = training.inputs[:, -1] != log.loc[training.times].to_numpy()
        shares.append(filled_in.any(axis=1).mean())
        return real(name, training, options, context)

    # `pod` with a network's share of outages stands in for one, and beats a blend of one mode.
    backends = discover().backends
    monkeypatch.setitem(backends, "pod", replace(backends["pod"], outages=0.4))
    monkeypatch.setattr(networks, "discover", lambda: replace(discover(), backends=backends))
    monkeypatch.setattr(networks, "fit_network", watched)
    options = {"network": "pod", "rank": 1}
    trained_on(record(log, field), tmp_path / "run", "auto", outages=outages, options=options)
    assert shares == pytest.approx([share] * 6, abs=0.08)
