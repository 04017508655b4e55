"""A virtual sensor on exchangeable toy data, where every promise can be checked by simulation."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from toy_worlds import trained_on

import uq_core as uq
from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.conformal.pointwise import Pointwise
from uq_core.conformal.score import Score
from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.relations import Relations
from uq_core.data.splits import split_in_order
from uq_core.data.task import Observations, Task
from uq_core.evaluation.intervals import consistent_range
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.outages import INTACT
from uq_core.predictors.base import Learnt
from uq_core.predictors.filled import Filled
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.sensor.calibrating.thresholds import calibrate
from uq_core.sensor.storage.stored_samples import read_samples
from uq_core.workflows.prediction import predict_file

NAMES = ("a", "b", "c", "d", "e", "f", "<script>", "=1+1")
RATES = np.linspace(100, 240, 8)
Y, X = np.linspace(0, 1, 4), np.linspace(0, 2, 5)
LAYOUT = Layout(
    Histories(tuple(Quantity(name, "counts/s") for name in NAMES), steps=7),
    Grid((Quantity("y"), Quantity("x")), (Y, X)),
    (Quantity("=u", "K"),),
)


def simulate(count, seed, noise=1.0):
    """Sensors share a wandering signal, and each also sees a little of the field by itself."""
    rng = np.random.default_rng(seed)
    common = rng.standard_normal((count, 1, 1)) + 0.1 * rng.standard_normal((count, 7, 1)).cumsum(1)
    signals = common + 0.1 * rng.standard_normal((count, 7, 8))
    patterns = np.random.default_rng(0).standard_normal((8, 20))
    errors = 0.03 * np.reshape(noise, (-1, 1)) * rng.standard_normal((count, 20))
    fields = 300 + signals[:, -1] @ patterns + errors
    return RATES * (1 + 0.03 * signals), fields.reshape(count, 4, 5)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    inputs, fields = simulate(2400, seed=1)
    samples = Samples(LAYOUT, inputs, Fields.from_array(fields.reshape(-1, 20, 1)))
    dataset = Dataset(samples, split_in_order(2400, (8, 3, 1)), Source("Toy --> data.", True))
    return trained_on(dataset, tmp_path_factory.mktemp("toy"), alpha=0.1, report=True)


@pytest.fixture
def sensor(trained, tmp_path):
    return uq.load(shutil.copytree(trained.path, tmp_path / "run"))


def assert_near_nominal(covered):
    low, high = consistent_range(0.1, 300, len(covered))
    assert low <= covered.mean() <= high


@pytest.mark.parametrize("lost", [*([at] for at in range(8)), [0, 1, 2], [1, 4, 7], [3, 5, 6]])
def test_coverage_survives_lost_sensors_only_through_recalibration(sensor, lost):
    inputs, truth = simulate(600, seed=2)
    usual_half_width = sensor.predict(inputs[:1]).width / 2
    inputs[:, 3, lost] = np.nan
    band = sensor.predict(inputs)
    assert_near_nominal(band.covers(truth))
    assert (np.abs(truth - band.mean) <= usual_half_width).mean() < 0.7
    assert band.status.count("degraded") > 590
    assert band.faulty_sensors[0] == tuple(NAMES[at] for at in lost)


def test_a_worked_example_of_recalibration():
    class Sum:
        def predict(self, inputs):
            return uq.PredictiveDistribution(
                inputs.sum(2, keepdims=True), np.ones((len(inputs), 1, 1))
            )

    kind = Histories((Quantity("a"), Quantity("b")), steps=1)
    check = InputCheck.fit(kind, np.random.default_rng(0).normal(0, 5, (200, 1, 2)))
    check = replace(check, relations=Relations(np.zeros(2), np.full(2, 5.0), np.eye(2)))
    truths = Fields.from_array(np.array([2.0, 5, 5]).reshape(3, 1, 1))
    samples = Samples(
        replace(LAYOUT, inputs=kind), np.array([[[1.0, 1]], [[2, 3]], [[0, 5]]]), truths
    )
    predictor = Filled(check, inner=Learnt(Sum()))
    score = Score(np.array([1e-9]), np.ones((1, 1), bool), np.ones((1, 1)))
    held = HeldOut(samples, (predictor.model,))
    intact = calibrate(predictor, score, held, Method("pointwise", Level(0.25), Pointwise()))
    (outcome,) = CalibratedModel(predictor, intact, lambda: held).predict(
        Task(Observations(np.array([[[4, np.nan]]])))
    )
    assert np.ravel(outcome.limits()) == pytest.approx([-1, 9])


def test_p_values_count_ties_as_at_least_as_unusual(sensor):
    reference = replace(sensor.run.calibration, input_scores=np.array([1, 2, 2, 3]))
    assert [reference.p_value(score) for score in (2, 5, 0)] == [4 / 5, 1 / 5, 1]


def test_a_step_with_no_readings_still_gets_a_valid_band(sensor):
    inputs, truth = simulate(400, seed=3)
    inputs[:, 2] = np.nan
    assert_near_nominal(sensor.predict(inputs).covers(truth))


def test_with_too_little_left_there_is_no_band(sensor):
    inputs, _ = simulate(2, seed=3)
    inputs[0, :, 1:] = np.nan
    with pytest.warns(uq.NoBandWarning, match="too little is left"):
        band = sensor.predict(inputs)
    assert band.has_band.tolist() == [False, True]
    assert not band.decide(300)[0].any()


def test_false_alarms_stay_under_the_stated_rate(sensor):
    status = sensor.predict(simulate(3000, seed=4)[0]).status
    assert status.count("ok") >= 0.99 * 3000


def stick(inputs):
    inputs[:, :, 2] = inputs[:, :1, 2]


def spike(inputs):
    inputs[:, -1, 2] *= 1.1


def swap(inputs):
    inputs[:, :, [2, 3]] = inputs[:, :, [3, 2]]


def per_minute(inputs):
    inputs[:, :, 2] *= 60


@pytest.mark.parametrize(
    ("fault", "blamed", "words"),
    [
        (stick, ("c",), "c is stuck"),
        (spike, ("c",), "c is spiking"),
        (swap, ("c", "d"), "c seems swapped with d"),
        (per_minute, ("c",), "c seems to be in other units"),
    ],
)
def test_a_faulty_sensor_is_named_and_set_aside(sensor, fault, blamed, words):
    inputs, truth = simulate(300, seed=5)
    fault(inputs)
    band = sensor.predict(inputs)
    assert band.status.count("suspect") >= 290
    assert band.faulty_sensors.count(blamed) >= 290
    assert sum(words in reason for reason in band.reasons) >= 280
    assert np.median(band.p_value) <= 0.01
    assert_near_nominal(band.covers(truth))


@pytest.mark.filterwarnings("ignore::uq_core.NoBandWarning")
@pytest.mark.parametrize("depth", [0.05, 0.12, 0.2, 0.5])
def test_an_event_that_all_sensors_see_is_blamed_on_none(sensor, depth):
    inputs, _ = simulate(100, seed=6)
    inputs[:, 4:] *= 1 - depth * np.linspace(0.9, 1.1, 8)
    band = sensor.predict(inputs)
    assert set(band.faulty_sensors) == {()}
    assert depth < 0.1 or set(band.status) == {"suspect"}


def test_an_extreme_parameter_that_nothing_contradicts_is_never_replaced():
    kind = Histories(tuple(map(Quantity, "abcde")), steps=1)
    check = InputCheck.fit(kind, np.random.default_rng(0).uniform(1, 2, (500, 1, 5)))
    inputs = np.array([[[1.5, 1.5, 1.5, 1.5, load]] for load in (3.2, 9)])
    completed, (large, wild) = check.apply(inputs)
    np.testing.assert_array_equal(completed, inputs)
    assert (large.score > 1, large.usable, large.faulty) == (True, True, ())
    assert (wild.usable, wild.faulty) == (False, ())


def test_readings_per_minute_get_no_band_unless_declared(sensor):
    inputs, _ = simulate(3, seed=7)
    with pytest.warns(
        uq.NoBandWarning, match=r"a reads .* [56]\d(\.\d)? times its training median"
    ):
        band = sensor.predict(60 * inputs)
    assert set(band.status) == {"suspect"}
    assert np.isnan(band.mean).all()
    declared = sensor.predict(60 * inputs, units="counts/min")
    np.testing.assert_allclose(declared.upper, sensor.predict(inputs).upper)


def test_a_table_is_matched_by_name_and_an_absent_column_is_an_outage(sensor):
    inputs, _ = simulate(1, seed=8)
    table = pd.DataFrame(inputs[0], columns=NAMES).iloc[:, ::-1].drop(columns="b")
    inputs[..., 1] = np.nan
    np.testing.assert_array_equal(sensor.predict(table).upper, sensor.predict(inputs).upper)
    with pytest.raises(uq.InputError, match="no column b, c"):
        sensor.predict(table[["a"]])


def test_a_table_of_several_histories_may_come_in_any_row_order(sensor):
    inputs, _ = simulate(2, seed=8)
    table = pd.DataFrame(inputs.reshape(14, 8), columns=NAMES)
    table = table.assign(run=np.repeat(["one", "two"], 7), time=np.tile(np.arange(7) / 10, 2))
    shuffled = table.iloc[[3, *range(13, 3, -1), 0, 2, 1]]
    np.testing.assert_array_equal(sensor.predict(shuffled).upper, sensor.predict(inputs).upper)


def test_intervals_on_peaks_and_regional_means_keep_their_level(sensor):
    inputs, truth = simulate(1500, seed=9)
    band = sensor.predict(inputs, quantities=["peak", "minimum", "mean:x=0..1,y=0.5..1"])
    true = [truth.max(axis=(1, 2)), truth.min(axis=(1, 2)), truth[:, 2:, :3].mean(axis=(1, 2))]
    for covered in band.covers(np.column_stack(true)).T:
        assert_near_nominal(covered)
    assert band.width[:, 2].mean() < 0.6 * sensor.predict(inputs[:1]).width.mean()


def test_points_between_the_calibrated_ones_are_marked(sensor):
    inputs, _ = simulate(2, seed=10)
    whole = sensor.predict(inputs)
    on, between = (sensor.predict(inputs, at=[point]) for point in [(1, 0.5), (1, 0.75)])
    np.testing.assert_allclose(on.upper[:, 0], whole.upper[:, 3, 1])
    np.testing.assert_allclose(between.mean[:, 0], whole.mean[:, 3, 1:3].mean(axis=1))
    assert (on.calibrated, between.calibrated) == (True, False)
    assert between.guarantee.startswith("NO GUARANTEE")
    with pytest.raises(uq.InputError, match="x = 3 is outside"):
        sensor.predict(inputs, at=[(1, 3)])


def test_every_output_format_holds_the_same_band_and_decisions(sensor, tmp_path):
    inputs, _ = simulate(3, seed=11)
    np.save(tmp_path / "in.npy", inputs)
    band = sensor.predict(inputs)
    limit = float(band.mean[0, 1, 2])
    for suffix in ("nc", "npz", "csv", "vtu"):
        predict_file(
            sensor, tmp_path / "in.npy", tmp_path / f"out.{suffix}", Progress(), limit=limit
        )
    table, mesh = pd.read_csv(tmp_path / "out.csv"), meshio.read(tmp_path / "out.vtu")
    decision = np.where(band.lower > limit, 1, np.where(band.upper < limit, -1, 0))
    assert set(decision.flat) == {-1, 0, 1}
    with xr.open_dataset(tmp_path / "out.nc") as netcdf, np.load(tmp_path / "out.npz") as archive:
        for name, expected in (("lower", band.lower), ("decision", decision)):
            np.testing.assert_array_equal(netcdf[name].transpose("sample", "y", "x"), expected)
            np.testing.assert_array_equal(archive[name], expected)
            np.testing.assert_array_equal(mesh.point_data[name].T.reshape(3, 4, 5), expected)
        assert netcdf.guarantee == archive["guarantee"] == band.guarantee
        assert netcdf["mean"].units == "K"
    np.testing.assert_allclose(table["lower"], band.lower.ravel())
    assert mesh.points[mesh.cells[0].data[0], :2].tolist() == [
        [0, 0],
        [0.5, 0],
        [0.5, Y[1]],
        [0, Y[1]],
    ]
    assert set(table["channel"]) == {"'=u"}
    assert set(table["note"]) == {"simulated"}


def test_a_sensor_named_like_a_script_stays_text_in_the_report(trained):
    page = (trained.path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert set(trained.metrics["sensor_loss_width"]) == set(NAMES)


def test_when_the_noise_triples_long_run_coverage_stays_nominal(sensor):
    inputs, truth = simulate(900, seed=12, noise=np.where(np.arange(900) < 200, 1, 3))
    covered = []
    for start in range(0, 900, 10):
        step = slice(start, start + 10)
        band = sensor.predict(inputs[step])
        assert np.isfinite(band.width).all()
        covered.append(band.covers(truth[step]).mean())
        sensor.update(inputs[step], truth[step])
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)
    assert uq.load(sensor.path).drift.multiplier == pytest.approx(3, rel=0.2)


def test_late_truth_is_held_against_the_band_that_was_issued_and_counts_once(sensor):
    inputs, truth = simulate(21, seed=13)
    first = sensor.predict(inputs[:1])
    sensor.update(inputs[1:], truth[1:] + 100)
    assert sensor.drift.multiplier == pytest.approx(np.exp(20 * 0.1 * 0.9))
    just_outside = first.upper + 0.01 * first.width
    assert sensor.update(inputs[:1], just_outside).coverage == 0
    state, again = sensor.drift, sensor.update(inputs[:1], just_outside)
    assert (again.applied, again.repeated, sensor.drift) == (0, 1, state)


def test_predictions_that_never_get_truth_do_not_slow_the_tracker(sensor):
    inputs, truth = simulate(200, seed=14)
    sensor.predict(inputs)
    assert sensor.update(inputs[:1], truth[:1] + 100).multiplier == pytest.approx(np.exp(0.09))


def test_probes_widen_bands_but_only_whole_fields_narrow_them(sensor):
    inputs, _ = simulate(3, seed=15)
    mean = sensor.predict(inputs).mean
    probe = {"y": [0], "x": [0.5], "value": [mean[0, 0, 1]]}
    assert sensor.update(inputs[:1], probe).multiplier == 1
    assert sensor.update(inputs[1:2], mean[1:2]).multiplier < 1
    assert "only while truth keeps arriving" in sensor.predict(inputs).guarantee
    assert sensor.update(inputs[2:], probe | {"value": 250}).multiplier > 1


def test_two_writers_lose_nothing(sensor):
    inputs, truth = simulate(60, seed=16)

    def write(rows):
        own = uq.load(sensor.path)
        return sum(own.update(inputs[[at]], truth[[at]] + 100).applied for at in rows)

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(write, [range(40), range(20, 60)])) == 60
    assert sensor.drift.theta == pytest.approx(60 * 0.1 * 0.9)


def test_a_kill_loses_no_acknowledged_update(sensor, tmp_path):
    np.savez(tmp_path / "data.npz", *simulate(2000, seed=17))
    script = (
        "import sys, numpy, uq_core\n"
        "sensor = uq_core.load(sys.argv[1])\n"
        "for x, y in zip(*numpy.load(sys.argv[2]).values()):\n"
        "    print(sensor.update(x[None], y).applied, flush=True)\n"
    )
    command = [sys.executable, "-c", script, sensor.path, tmp_path / "data.npz"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        acknowledged = [process.stdout.readline() for _ in range(20)]
        process.kill()
        acknowledged += process.stdout.readlines()
    assert 0 <= sensor.drift.updates - sum(map(int, acknowledged)) <= 1
    assert sqlite3.connect(sensor.path / "drift.sqlite").execute(
        "PRAGMA integrity_check"
    ).fetchone() == ("ok",)


def test_truth_in_other_units_is_refused_and_changes_nothing(sensor):
    inputs, truth = simulate(5, seed=18)
    with pytest.raises(uq.InputError, match="Check its units"):
        sensor.update(inputs, 1000 * truth)
    assert sensor.drift.updates == 0


def test_a_spike_among_the_calibration_windows_does_not_silence_alarms(sensor):
    calibration = read_samples(sensor.path, LAYOUT, "calibration")
    calibration.inputs[:20, 3, 0] = 5
    scores = HeldOut(calibration, ()).under(INTACT, sensor.run.trained.predictor).input_scores
    assert replace(sensor.run.calibration, input_scores=scores).p_value(np.inf) < 0.01


def test_named_sensors_of_an_xarray_count_by_name(sensor):
    inputs, _ = simulate(2, seed=18)
    named = xr.DataArray(inputs, {"sensor": list(NAMES)}, ("sample", "step", "sensor"))
    crossed = named.isel(sensor=slice(None, None, -1))
    np.testing.assert_array_equal(sensor.predict(crossed).upper, sensor.predict(inputs).upper)


def test_a_replaced_folder_or_damaged_samples_are_errors_and_not_missing_bands(sensor):
    inputs, _ = simulate(1, seed=18)
    inputs[..., 0] = np.nan
    (sensor.path / "calibration_truth.npy").write_bytes(b"torn")
    with pytest.raises(uq.InputError, match="has changed"):
        sensor.predict(inputs)
    (sensor.path / "run.json").write_text("{}")
    with pytest.raises(uq.InputError, match="was replaced"):
        sensor.predict(inputs)


def test_a_damaged_drift_state_is_an_error_and_not_a_reset(sensor):
    (sensor.path / "drift.sqlite").write_bytes(b"torn" * 100)
    with pytest.raises(uq.InputError, match=r"drift\.sqlite"):
        sensor.predict(simulate(1, seed=18)[0])
