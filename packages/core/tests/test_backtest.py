"""Records in time: blocks that no model has seen, the margin, and the test period."""

import numpy as np
import pytest
from scipy import stats
from toy_worlds import pipe, record, trained_on, without_report

import uq_core as uq
from uq_core.conformal.backtest import margin
from uq_core.data import low_rank
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling
from uq_core.models.pod import PodBackend
from uq_core.protocols import FitContext
from uq_core.sensor.storage.stored_samples import read_held_out
from uq_core.workflows import make_plan
from uq_core.workflows.fitting import checkpoint_for


def wandering(seed, hours=1500):
    """The relation between the gauges and the field moves slowly."""
    log, field = pipe(hours, seed)
    return log, field + np.random.default_rng(seed).normal(0, 0.03, (hours, 1)).cumsum(axis=0)


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        (np.exp([-0.02, -0.01, 0, 0.01, 0.02]), np.exp(stats.t.ppf(0.95, 4) * np.sqrt(3e-4))),
        ([0.9] * 5, 1),
        ([1.4, 0.3, 0.4, 0.5, 0.4], 1.3),
        ([0.4, 0.5, 0.7, 1.0, 1.4], 1.54),
    ],
)
def test_the_margin_is_a_prediction_bound_that_only_the_newest_block_takes_far(factors, expected):
    assert margin(factors) == pytest.approx(expected, rel=1e-4)


def test_no_model_is_scored_on_readings_that_it_saw(tmp_path, monkeypatch):
    seen, fit = [], PodBackend.fit
    monkeypatch.setattr(
        PodBackend,
        "fit",
        lambda self, data, *rest: seen.append(data.times) or fit(self, data, *rest),
    )
    dataset = record(*pipe(600, 0), window=4)
    sensor, times = trained_on(dataset, tmp_path), dataset.samples.times
    everything, *blocks = seen
    np.testing.assert_array_equal(everything, np.delete(times, dataset.split.test))
    held = read_held_out(sensor.path, sensor.run.trained, "cpu")
    for fitted, (_, rows) in zip(blocks, held.blocks(), strict=True):
        apart = np.abs(fitted[:, None] - held.samples.times[rows]).min()
        assert apart >= np.timedelta64(4, "h")
    assert sum(len(rows) for _, rows in held.blocks()) == len(everything)


@pytest.mark.parametrize("backend", ["auto", pytest.param("torch", marks=pytest.mark.torch)])
def test_a_block_that_errs_most_is_scored_on_the_saved_model_s_scale(backend, tmp_path):
    pytest.importorskip("uq_core" if backend == "auto" else "uq_torch")
    log, field = pipe(1000, 0)
    field[:150, :20] += np.random.default_rng(1).normal(0, 2, (150, 20))
    options = {"steps": 40, "backtest_steps": 10} if backend == "torch" else {}
    sensor = trained_on(record(log, field), tmp_path, backend, options=options)
    held = read_held_out(sensor.path, sensor.run.trained, "cpu")
    some = held.samples.inputs[:50]
    saved, blind = (model.predict(some).scale for model in (sensor.model, held.models[0]))
    assert blind[:, :20].mean() == pytest.approx(saved[:, :20].mean(), rel=0.25)


def test_a_steady_record_gets_almost_no_margin_and_the_guarantee_claims_no_theorem(tmp_path):
    sensor = trained_on(record(*pipe(1500, 0)), tmp_path)
    assert sensor.metrics["backtest"]["margin"] < 1.05
    assert sensor.metrics["coverage"] == pytest.approx(0.95, abs=0.012)
    assert "backtest from 2020-01-01T02:00:00 to 2020-02-23" in sensor.guarantee
    assert "not a proof" in sensor.guarantee


def test_a_wandering_record_is_covered_better_than_by_one_split(tmp_path):
    def coverage(seed, preset):
        out = tmp_path / f"{preset}{seed}"
        return trained_on(record(*wandering(seed, 600)), out, preset=preset).metrics["coverage"]

    backtested, split = ([coverage(s, preset) for s in range(6)] for preset in ("default", "paper"))
    assert np.mean(backtested) > 0.9
    assert np.mean(backtested) > np.mean(split)


def test_a_miss_in_the_test_period_is_reported_and_then_widens_the_saved_band(tmp_path):
    log, field = pipe(1000, 0, roughness=np.where(np.arange(1000) < 850, 1, 2))
    sensor = trained_on(record(log, field), tmp_path / "run")
    assert sensor.metrics["coverage"] < 0.8
    assert sensor.metrics["saved_multiplier"] == pytest.approx(2, rel=0.15)
    assert sensor.predict(log[850:]).covers(field[852:]).mean() >= 0.95
    with without_report():
        again = uq.recalibrate(sensor.path, tmp_path / "again")
    for name in ("coverage", "mean_width", "saved_multiplier", "backtest"):
        assert again.metrics[name] == sensor.metrics[name]


def test_outages_and_quantities_keep_their_level_on_a_record(tmp_path):
    sensor = uq.load(trained_on(record(*pipe(1500, 0)), tmp_path).path)
    log, field = pipe(1500, 1, "2021-01-01")
    assert 0.93 < sensor.predict(log.drop(columns=["g1", "g2"])).covers(field[2:]).mean() < 0.98
    assert 0.93 < sensor.predict(log, quantities=["peak"]).covers(field[2:].max(1)).mean() < 0.99


def smooth_fields(count=300):
    modes = np.random.default_rng(0).standard_normal((3, 200, 2)) * [1, 1e4]
    values = 300 + np.tensordot(np.random.default_rng(1).standard_normal((count, 3)), modes, 1)
    values[:, :5], values[:, -5:] = 7, np.nan
    return values


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_compact_form_stays_within_its_stated_error(dtype, monkeypatch):
    monkeypatch.setattr(low_rank, "LEAST_VALUES", 0)
    values = smooth_fields().astype(dtype)
    fields = low_rank.compact(Fields.from_array(values))
    assert len(fields.factors.modes) <= 12
    assert not (np.abs(fields.read() - values) > fields.factors.error).any()
    exact, compact = FieldScaling.fit(Fields.from_array(values)), FieldScaling.fit(fields)
    np.testing.assert_allclose(compact.spread, exact.spread, rtol=1e-3)
    np.testing.assert_array_equal(compact.varying, exact.varying)
    values[151, 100, 0] += 1
    rough = low_rank.compact(Fields.from_array(values))
    np.testing.assert_allclose(rough.read()[151, 100, 0], values[151, 100, 0], atol=1e-3)


def test_a_band_from_compact_truths_holds_the_exact_one(tmp_path, monkeypatch):
    log, field = pipe(600, 0, roughness=1e-5)
    exact = trained_on(record(log, field), tmp_path / "exact", preset="paper")
    monkeypatch.setattr(low_rank, "LEAST_VALUES", 0)
    compact = uq.load(trained_on(record(log, field), tmp_path / "compact", preset="paper").path)
    assert not list(compact.path.glob("*.npy"))
    gapped = log[:5].drop(columns="g1")
    ratios = compact.predict(gapped).width / exact.predict(gapped).width
    assert 1 <= ratios.min() <= ratios.max() < 1.02


def test_a_checkpoint_belongs_to_every_training_field():
    pytest.importorskip("uq_dose")
    plan = make_plan({"backend": "pod", "case": "dose"})
    log, field = pipe(100, 0)
    swapped = field[[0, 2, 1, *range(3, 100)]]  # the same mean, spread and first field
    context = FitContext(FieldScaling.fit(Fields.from_array(field[..., None])))
    slots = (checkpoint_for(plan, record(log, f, 1).samples, context) for f in (field, swapped))
    assert len({slot.path for slot in slots}) == 2


def test_a_rare_field_gets_a_mode_of_its_own(monkeypatch):
    monkeypatch.setattr(low_rank, "LEAST_VALUES", 0)
    rng = np.random.default_rng(3)
    values = (rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 50)))[..., None]
    values[[1, 2]] += rng.normal(size=(2, 50, 1))  # between the fields that are surveyed
    fields = low_rank.compact(Fields.from_array(values))
    assert len(fields.factors.modes) == 4
    assert np.all(np.abs(fields.read() - values) <= fields.factors.error)
