"""`uq adapt` and `uq verify` on simulated plants, whose true fields are known."""

import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import toy_plates as plates
from toy_worlds import GAUGES, X, independent, pipe, record, trained_on, without_report
from typer.testing import CliRunner

import uq_core as uq
from uq_core.cli.app import app
from uq_core.data.layout import Instrument
from uq_core.io.truths import truths_for
from uq_core.runtime.files import file_hash
from uq_core.workflows.adapting.plant_log import PlantLog

pytest.importorskip("uq_files")

LEARNT = 200


class Plant:
    """A run adapts to its first steps, and is scored on the others."""

    def __init__(self, seed, **physics):
        self.fields = plates.plate(1, seed, steps=350, **physics)[0]
        self.readings = plates.log_of(self.fields, seed)
        self.log = self.readings[:LEARNT]
        self.probes = plates.probes(self.fields[:LEARNT], seed)
        self.images = plates.images(self.fields[:LEARNT], seed)
        self.later = self.readings[LEARNT - 3 :]
        self.truths = self.fields[LEARNT:].to_numpy()

    def scores(self, sensor):
        band = sensor.predict(self.later)
        return pd.Series(
            {
                "rmse": np.sqrt(np.mean((band.mean - self.truths) ** 2)),
                "covered": band.covers(self.truths)[:, :, 1:].mean(),
                "width": band.width.mean(),
                "promised": band.within_promise.mean(),
            }
        )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with without_report():
        return plates.trained(tmp_path_factory.mktemp("plate"), runs=260)


@pytest.fixture(scope="module")
def unlike():
    return Plant(11, top_loss=60, conductivity=0.9)


@pytest.fixture
def adapt(tmp_path_factory):
    def adapted(run, log, truth=None):
        report = "uq_core.workflows.adapting.certification.render_adapted"
        with mock.patch(report, lambda *_: ""):
            return uq.adapt(run, log, truth, out=tmp_path_factory.mktemp("adapted"))

    return adapted


def test_a_log_alone_restores_the_band_and_lowers_the_error(run, unlike, adapt):
    before = unlike.scores(run)
    after = unlike.scores(adapt(run, unlike.log))
    assert before.covered < 0.5 and before.promised < 0.2
    assert after.covered > 0.9 and after.promised > 0.9
    assert after.rmse < 0.65 * before.rmse and after.width < 5 * before.width


@pytest.mark.parametrize("physics", [{}, {"conductivity": 0.75}])
def test_a_plant_whose_errors_are_the_usual_ones_keeps_its_mean(run, adapt, physics):
    plant = Plant(12, **physics)
    before = plant.scores(run)
    after = plant.scores(adapt(run, plant.log))
    assert after.rmse < 1.05 * before.rmse and after.covered > 0.91
    assert physics or after.width < 1.3 * before.width


def test_a_log_that_barely_passes_sets_the_test_for_its_successors(run):
    log = Plant(12).log
    for offset, relearnt in [(0, False), (0.5, True)]:
        plant = PlantLog.of(run.run, run.query(log.assign(T_3=log.T_3 + offset)))
        assert plant.agrees and (plant.cross_check is not run.run.trained.cross_check) == relearnt


def test_probes_and_then_fields_tell_more(run, unlike, adapt):
    truths = (None, unlike.probes, unlike.images)
    alone, probed, seen = (unlike.scores(adapt(run, unlike.log, truth)) for truth in truths)
    assert seen.rmse < min(0.4, probed.rmse) and probed.rmse < min(0.5, alone.rmse)
    assert seen.width < probed.width < alone.width
    assert min(seen.covered, probed.covered) > 0.92


def test_a_wall_that_never_varied_in_training_may_differ(run, adapt):
    plant = Plant(15, wall=24)
    band = adapt(run, plant.log, plant.probes).predict(plant.later)
    assert band.covers(plant.truths)[:, :, 0].mean() > 0.95
    assert np.sqrt(np.mean((band.mean - plant.truths) ** 2)) < 0.5


def test_a_biased_sensor_is_named_and_allowed_for(run, adapt):
    plant = Plant(16)
    sound = plant.scores(run)
    plant.later = plant.later.assign(T_3=plant.later.T_3 - 2)
    new = adapt(run, plant.log.assign(T_3=plant.log.T_3 - 2))
    (found,) = new.metrics["adaptation"]["biased_sensors"]
    assert (found["name"], found["offset"]) == ("T_3", pytest.approx(-2, abs=0.2))
    assert plant.scores(new).rmse < 1.15 * sound.rmse


def test_a_log_with_gaps_and_a_dead_sensor_teaches_by_the_rest(run, unlike, adapt):
    dead = np.where(np.arange(LEARNT) < 120, 1372, np.nan)  # an open circuit, and then unplugged
    lost = np.random.default_rng(0).random(unlike.log.shape) < 0.06
    new = uq.load(adapt(run, unlike.log.mask(lost).assign(T_3=dead)).path)
    assert new.metrics["adaptation"]["dead_sensors"] == ["T_3"]
    band = new.predict(unlike.later.assign(T_3=np.nan))
    assert band.covers(unlike.truths).mean() > 0.93 and band.within_promise.mean() > 0.9
    assert np.sqrt(np.mean((band.mean - unlike.truths) ** 2)) < 0.7 * unlike.scores(run).rmse
    assert new.predict(unlike.later).mean == pytest.approx(band.mean, abs=1e-3)


def test_the_suggested_probe_tells_more_than_one_beside_a_sensor(run, unlike, adapt):
    best = adapt(run, unlike.log).metrics["adaptation"]["next_probes"][0]
    y, x = run.layout.geometry.coordinates[best["point"]]
    tables = (plates.probes(unlike.fields[:LEARNT], 1, [at]) for at in [(x, y), (0.05, 0)])
    suggested, beside = (unlike.scores(adapt(run, unlike.log, table)) for table in tables)
    assert suggested.rmse < 0.8 * beside.rmse


def test_truths_that_are_only_noise_leave_the_mean_and_widen_the_band(run, adapt):
    plant = Plant(13)
    noisy = plant.images + np.random.default_rng(0).normal(0, 1, plant.images.shape)
    new = adapt(run, plant.log, noisy)
    assert new.metrics["adaptation"]["moved_share"] < 0.5
    assert plant.scores(new).rmse < 1.2 * plant.scores(run).rmse
    assert plant.scores(new).width > 3.9


def test_an_adapted_run_covers_peaks_and_outages_and_says_what_it_rests_on(run, unlike, adapt):
    new = uq.load(adapt(run, unlike.log, unlike.probes).path)
    peaks = new.predict(unlike.later, quantities=["peak"])
    assert peaks.covers(unlike.truths.max(axis=(1, 2)).reshape(peaks.mean.shape)).mean() > 0.9
    band = new.predict(unlike.later.assign(T_4=np.nan))
    assert band.covers(unlike.truths).mean() > 0.92 and band.within_promise.mean() > 0.9
    for each in (peaks, band):
        assert each.terms.unit == "plant" and "an assumption and no proof" in each.guarantee


def test_a_plant_that_changes_again_is_outside_the_promise(run, unlike, adapt):
    new = adapt(run, unlike.log)
    repaired = Plant(11)
    assert not new.verify(repaired.readings).agrees
    assert repaired.scores(new).promised < 0.2


def test_an_adapted_run_can_be_adapted_and_calibrated_again(run, unlike, adapt, tmp_path):
    first = adapt(run, unlike.log)
    second = adapt(first, unlike.log, unlike.images)
    assert unlike.scores(second).rmse < 0.4 and unlike.scores(second).covered > 0.93
    narrower = uq.recalibrate(first.path, tmp_path / "run", alpha=0.2)
    assert unlike.scores(narrower).width < 0.75 * unlike.scores(first).width
    assert narrower.run.guarantee.unit == "plant"


def test_intervals_on_the_parameters_hold_and_tell_something(run):
    fit = run.run.trained.parameter_fit
    held, errors = [], []
    for fields in plates.plate(40, seed=5, steps=60):
        windows = run.query(plates.log_of(fields, len(held))).inputs
        found = fit.estimate(windows, alpha=0.1)
        true = np.array([fields[own.name].item() for own in run.run.trained.record.parameters])
        held.append((found.lower <= true) & (true <= found.upper))
        errors.append(np.abs(found.values - true) / np.ptp(fit.ranges, axis=0))
    assert (np.mean(held, axis=0) >= 0.8).all()
    # The middle of the range would be a quarter of it away. The cooling shows most clearly.
    assert (np.mean(errors, axis=0) < [0.25, 0.125]).all()


def test_parameters_that_cannot_explain_a_plant_get_no_interval(run, unlike, adapt):
    found = adapt(run, unlike.log).metrics["adaptation"]["parameters"]
    assert not found["explain_the_log"]
    assert found["values"]["cooling"]["lower"] is found["values"]["cooling"]["upper"] is None


def test_parameters_can_be_named_in_a_table(tmp_path):
    simulations = plates.plate(140, seed=2, steps=8)
    simulations.cooling.to_pandas().rename("h [W/m2/K]").to_csv(tmp_path / "designs.csv")
    table = str(tmp_path / "designs.csv")
    with without_report():
        sensor = plates.trained(tmp_path, simulations=simulations, parameters=table)
    assert [own.label for own in sensor.run.trained.record.parameters] == ["h (W/m2/K)"]
    assert sensor.run.trained.parameter_fit.ranges.ravel() == pytest.approx([150, 250], abs=8)


@pytest.mark.parametrize("options", [{"window": 1}, {"window": 2, "lead": 2}])
def test_truths_are_matched_by_plain_times(tmp_path, unlike, options):
    with without_report():
        sensor = plates.trained(tmp_path, simulations=plates.plate(140, 2, steps=8), **options)
    observed = sensor.query(unlike.log[:30])
    ahead = options.get("lead", 0) * plates.STEP
    images = unlike.fields[[9, 20]]
    for truth in (images, plates.probes(images, seed=0)[::-1]):
        pairs, _ = truths_for(truth, observed, sensor.layout)
        assert sorted(observed.ticks[window] + ahead for window, _ in pairs) == [1080, 2400]


def test_a_short_log_that_disagrees_is_said_to_stay_outside_the_promise(run, unlike, adapt):
    new = adapt(run, unlike.log[:60])
    assert new.metrics["adaptation"]["log_still_rejected"]
    assert unlike.scores(new).promised < 0.2


def test_recent_truths_refresh_a_record_that_has_drifted(adapt, tmp_path):
    run = trained_on(record(*pipe(900, seed=0)), tmp_path / "run")
    log, field = pipe(500, seed=1, start="2021-01-01")
    field[:, 10:14] += 1.5 + 0.2 * (field[:, :1] - 80)
    new = adapt(run, log[:200], field[2:200])
    old, band = (sensor.predict(log[198:]) for sensor in (run, new))
    assert old.covers(field[200:])[:, 10:14].mean() < 0.2
    assert band.covers(field[200:])[:, 10:14].mean() > 0.93
    assert band.width.mean() < 1.3 * old.width.mean()
    update = new.update(log, field[2:])
    assert (update.applied, update.skipped) == (300, 198)


def bent_pipe(seed, noise):
    """A pipe with a smooth, steady difference, and one gauge that reads too high."""
    rng = np.random.default_rng(seed)
    log, field = pipe(300, seed, start="2021-01-01")
    field += 0.1 * np.cos(np.outer(X, rng.normal(0, 7, 4)) + rng.uniform(0, 7, 4)).sum(axis=1)
    log[:] = field[:, list(GAUGES.values())] + rng.normal(0, noise, log.shape)
    return log + 1.2 * (np.arange(6) == seed % 6), field


def test_a_long_log_shows_a_difference_that_the_fields_roughness_hides(adapt, tmp_path):
    dataset = record(*pipe(1500, seed=0), instruments=(Instrument(noise=0.05),) * 6)
    run = trained_on(dataset, tmp_path / "run", calibrator="simultaneous")
    log = pipe(200, seed=1, start="2021-01-01")[0]
    logs = log, log + 0.2 * np.cos(9 * X[list(GAUGES.values())])
    like, unlike = (adapt(run, own).predict(own).width.mean() for own in logs)
    assert unlike > 1.2 * like


@pytest.mark.parametrize("noise", [0.05, 0])
def test_a_bias_that_hides_in_a_difference_is_covered(adapt, tmp_path, noise):
    log, field = pipe(1500, seed=0)
    if not noise:
        log[:] = field[:, list(GAUGES.values())]
    dataset = record(log, field, instruments=(Instrument(noise=noise),) * 6)
    run = trained_on(dataset, tmp_path / "run", calibrator="simultaneous")
    failed = []
    for seed in range(1, 13):
        log, field = bent_pipe(seed, noise)
        band = adapt(run, log[:200]).predict(log[198:])
        failed += list(~band.covers(field[200:]).all(axis=1)[band.within_promise])
    assert len(failed) > 1000 and np.mean(failed) < 0.05


def test_an_inferred_bound_stands_only_if_whole_fields_bear_it_out(adapt, tmp_path):
    log, field = pipe(1100, seed=0)
    field[:, 2:7] -= 20
    field = field.clip(min=58)  # reached only between the first two gauges
    run = trained_on(record(log[:900], field[:900]), tmp_path / "run")
    sensors = run, adapt(run, log[900:], field[902:]), adapt(run, log[900:])
    before, measured, unseen = (sensor.predict(log[900:]).lower.min() for sensor in sensors)
    assert before == measured == 58 > unseen


def test_what_the_old_runs_truths_have_shown_stands_until_new_ones_replace_it(adapt, tmp_path):
    run = trained_on(record(*pipe(900, seed=0)), tmp_path / "run")
    log, field = pipe(400, seed=1, start="2021-01-01")
    field[:, 10:14] += 1.5
    run.update(log[:300], field[2:300])
    elsewhere = pd.DataFrame({"x": 1.0, "T": field[:300, -1]}, log.index[:300])
    truths = (None, elsewhere, field[2:300])
    bands = [adapt(run, log[:300], truth).predict(log[298:]) for truth in truths]
    assert all(band.covers(field[300:])[:, 10:14].mean() > 0.9 for band in bands)
    assert bands[2].width[:, 10:14].mean() < 0.5 * bands[1].width[:, 10:14].mean()


def test_inputs_that_are_no_sensors_need_truths(adapt, tmp_path):
    loads = np.random.default_rng(0).uniform(0, 1, (700, 2))
    x = np.linspace(0, 1, 30)
    fields = loads @ [x, 1 - x] + 0.01 * np.random.default_rng(1).standard_normal((700, 30))
    run = trained_on(independent(loads[:400], fields[:400]), tmp_path / "run")
    windows, truths = loads[400:, None], fields[400:] + 0.3 * loads[400:, :1] * np.sin(3 * x)
    with pytest.raises(uq.InputError, match="--truth"):
        adapt(run, windows)
    band = adapt(run, windows[:12], truths[:12]).predict(windows[12:])
    assert np.sqrt(np.mean((band.mean - truths[12:]) ** 2)) < 0.02
    assert band.covers(truths[12:]).mean() > 0.93 and band.within_promise.mean() > 0.9


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda log: log * [1, np.nan, np.nan, np.nan, np.nan, 1], "T_2 has gaps in 197 of"),
        (lambda log: log * 0 + 41.5, "T_1 keeps repeating"),
        (lambda log: log.assign(T_1=log.T_1 + 273.15), "T_1 is far outside"),
        (lambda log: log[:12], "Give a longer log"),
    ],
)
def test_a_faulty_log_teaches_nothing(run, unlike, tmp_path, spoil, complaint):
    with pytest.raises(uq.InputError, match=complaint):
        uq.adapt(run, spoil(unlike.log), out=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_truths_of_other_times_or_units_are_refused(run, unlike, adapt):
    with pytest.raises(uq.InputError, match="do not overlap"):
        adapt(run, unlike.log, unlike.probes.assign(time=unlike.probes.time + 1e6))
    with pytest.raises(uq.InputError, match="Check its units"):
        adapt(run, unlike.log, unlike.probes.assign(T=unlike.probes["T"] + 273.15))


def test_verify_sets_probes_against_the_band_and_names_what_is_untested(run):
    plant = Plant(14)
    alone = run.verify(plant.log)
    probed = run.verify(plant.log, truth=plant.probes)
    assert probed.agrees and len(probed.probes) == 3
    assert 0 < probed.untested_share < alone.untested_share < 1
    assert alone.untested[0] in str(alone)
    hot = plant.probes.assign(T=plant.probes["T"] + 2 * (plant.probes.x == 0.11))
    assert run.verify(plant.log, truth=hot).disagreeing == ("T at y=0.05,x=0.11",)
    assert run.verify(plant.log, truth=plant.images).untested_share == 0
    assert not run.verify(plant.log, truth=plant.images + 1).agrees


def test_the_commands_go_from_a_rejected_log_to_a_report(run, unlike, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = shutil.copytree(run.path, tmp_path / "old")
    hashes = {file.name: file_hash(file) for file in old.iterdir()}
    unlike.log.to_csv("log.csv")
    unlike.probes.to_csv("probes.csv", index=False)

    def command(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False)

    assert command("verify old log.csv --truth probes.csv").exit_code == 1
    assert "One more probe" in command("adapt old log.csv --truth probes.csv --out new").output
    assert command("verify new log.csv --truth probes.csv").exit_code == 0
    assert command("compare old new").exit_code == 0
    report = (tmp_path / "new/report.html").read_text()
    assert "has not been tested" in report and "T at y=0.05,x=0.11" in report
    with pytest.raises(uq.InputError, match="Name a new folder"):
        command("adapt old log.csv --out old --overwrite")
    assert hashes == {file.name: file_hash(file) for file in old.iterdir()}
