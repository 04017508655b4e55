import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from typer.testing import CliRunner

import uq_core as uq
from uq_core.cli.app import app
from uq_core.evaluation.paired import FieldFigures, differences


def figures(series, times=None, weights=1.0):
    values = np.tile(series, (5, 1))
    marks = np.c_[np.arange(len(series)) if times is None else times, np.ones(len(series))]
    return FieldFigures(values, weights * np.ones(values.shape), marks, times)


def test_independent_fields_and_one_seed_give_student_s_paired_interval():
    ours, theirs = np.random.default_rng(0).uniform(1, 2, (2, 40))
    found = differences([figures(ours)], [figures(theirs)])
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert (found["mae"].low, found["mae"].high) == pytest.approx(expected)
    assert found["rmse"].difference == pytest.approx(ours.mean() ** 0.5 - theirs.mean() ** 0.5)


def test_seeds_alone_give_welch_s_interval():
    ours, theirs = [1.0, 1.5, 1.2], [2.0, 3.0, 2.2, 2.9]
    found = differences(*([figures(np.full(20, own)) for own in side] for side in (ours, theirs)))
    expected = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert (found["mae"].low, found["mae"].high) == pytest.approx(expected)


@pytest.mark.parametrize(("memory", "count"), [(0, 60), (0.8, 100), (0.95, 300)])
def test_the_interval_holds_for_a_series_with_memory(memory, count):
    shocks = np.random.default_rng(0).standard_normal((300, count + 100))
    times = np.arange(count)
    level = [figures(np.full(count, 50.0), times)]
    series = signal.lfilter([1], [1, -memory], shocks)[:, 100:]
    found = [differences([figures(50 + own, times)], level)["mae"] for own in series]
    assert np.mean([own.low <= 0 <= own.high for own in found]) == pytest.approx(0.95, abs=0.035)


def test_runs_are_paired_on_the_times_that_they_share_and_never_on_other_truths():
    times, series = np.arange(30), np.random.default_rng(0).uniform(1, 2, 30)
    found = differences([figures(series[4:] + 1, times[4:])], [figures(series, times)])["mae"]
    assert found == pytest.approx((1, 1, 1, 26))
    assert differences([figures(series).take(times[::-1])], [figures(series)]) == {}


class Jittered:
    """Least squares on the first sensors, with noise that its seed sets."""

    def __init__(self, sensors, seed):
        self.sensors, self.seed = sensors, seed

    def fit(self, features, targets):
        self.weights = np.linalg.lstsq(features[:, : self.sensors], targets)[0]
        self.weights += 0.01 * np.random.default_rng(self.seed).standard_normal(self.weights.shape)

    def predict(self, features):
        return features[:, : self.sensors] @ self.weights


def test_the_command_groups_seeds_and_writes_its_table(tmp_path, monkeypatch):
    pytest.importorskip("uq_files")
    from own_worlds import OPTIONS, linear, record

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")
    given = {"case": "files", "data": record(150), "options": OPTIONS}
    best = uq.run(linear, out="true", **given)
    seeds = [uq.run(Jittered(1, seed), seed=seed, out=f"=a|{seed}", **given) for seed in (0, 1)]

    def command(*words):
        words = ["compare", "true", "=a|0", "=a|1", *words]
        return CliRunner().invoke(app, words, catch_exceptions=False).output

    assert "95% interval" in command("--out", "t.csv")
    table = pd.read_csv("t.csv").set_index(["setting", "metric"])
    row = table.loc["'=a|0", "rmse"]
    errors = [own.metrics["rmse"] for own in seeds]
    assert (row.seeds, row["mean"], row.sd) == pytest.approx(
        (2, np.mean(errors), np.std(errors, ddof=1))
    )
    assert 0 < row.low < row.difference == pytest.approx(np.mean(errors) - best.metrics["rmse"])
    np.testing.assert_allclose(uq.compare([best, *seeds]).high, table.high)
    command("--out", "t.md")
    command("--out", "t.md")
    assert "\n| =a\\|0 | 2 | mean_width | " in (tmp_path / "t.md").read_text()
    (tmp_path / "mine.csv").write_text("a,b\n")
    with pytest.raises(uq.InputError, match="not an earlier comparison"):
        command("--out", "mine.csv")
