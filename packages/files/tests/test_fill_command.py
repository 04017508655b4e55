"""`uq fill` on the forms that users' data takes."""

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from uq_core.errors import InputError
from uq_files import fill
from uq_files.commands import signatures
from uq_files.filling import trials


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    monkeypatch.setattr(trials, "_MOST_TRIALS", 3)


def waves(steps=200, stations=4, step="h"):
    """A table of true values, with a column for each station."""
    noise = 0.02 * np.random.default_rng(0).standard_normal((steps, stations))
    values = 5 + np.sin(np.arange(steps)[:, None] / 7 + np.arange(stations) / 9) + noise
    times = pd.date_range("2024-01-01", periods=steps, freq=step, name="time")
    return pd.DataFrame(values, times, [f"S{at}" for at in range(stations)])


def with_gaps(table):
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.1)


def labelled(table):
    return xr.DataArray(table, dims=("time", "station"), name="T", attrs={"units": "K"})


def test_a_wide_table_keeps_its_readings_and_gains_its_absent_steps(tmp_path, capsys):
    truth = waves()
    gappy = with_gaps(truth)
    gappy.iloc[50:52] = np.nan
    gappy.drop(gappy.index[50:52]).fillna(-999).to_csv(tmp_path / "log.csv")

    signatures.fill(tmp_path / "log.csv", tmp_path / "out.nc", ["missing=-999"], limit=5)

    out = xr.load_dataset(tmp_path / "out.nc")
    known = gappy.notna().to_numpy()
    np.testing.assert_array_equal(out.time, truth.index)
    np.testing.assert_array_equal(out.filled, ~known)
    for part in ("mean", "lower", "upper"):
        np.testing.assert_allclose(out[part].values[known], truth.values[known], rtol=1e-15)
    assert np.abs(out["mean"].values - truth.values).max() < 0.2
    high = truth.values > 5.5
    np.testing.assert_array_equal(out.decision.values[high], out.promised.values[high])
    assert "in the shapes of the real gaps" in out.guarantee
    assert "2 of the 200 steps were absent" in capsys.readouterr().out


def test_absent_months_are_put_on_the_calendar():
    truth = waves(150, step="ME")
    band = fill(labelled(with_gaps(truth).drop(truth.index[[13, 60, 61, 62]])))
    np.testing.assert_array_equal(band.times, truth.index)
    assert band.filled[[13, 60, 61, 62]].all()


def test_a_long_table_gives_a_table(tmp_path):
    truth = waves(60, 6)
    rows = with_gaps(truth).rename_axis(columns="station").stack().dropna().rename("pm25")
    rows.to_csv(tmp_path / "long.csv")
    signatures.fill(tmp_path / "long.csv", tmp_path / "out.csv", ["field=pm25"], alpha=0.2)
    out = pd.read_csv(tmp_path / "out.csv", parse_dates=["time"])
    assert (~out.filled).sum() == len(rows)
    means = out.pivot(index="time", columns="name", values="mean")
    assert np.abs(means.to_numpy() - truth.to_numpy()).max() < 0.3


def test_channels_are_filled_apart_within_their_bounds_and_precision(tmp_path):
    truth = labelled(waves().clip(upper=5.8)).astype(np.float32)
    data = xr.Dataset({"u": truth.where(labelled(with_gaps(waves())).notnull()), "v": truth - 9})
    data.to_netcdf(tmp_path / "wind.nc", engine="h5netcdf")
    signatures.fill(tmp_path / "wind.nc", tmp_path / "out.npz", ["field=u,v", "upper_bound=5.8"])
    out = np.load(tmp_path / "out.npz")
    assert out["upper"].max() == np.float32(5.8)
    assert out["mean"].dtype == np.float32
    np.testing.assert_array_equal(out["filled"][..., 0], data.u.isnull())
    np.testing.assert_array_equal(out["lower"][..., 1], data.v)


@pytest.mark.parametrize("placing", ["", "x,y", "sites.csv"])
def test_a_survey_in_a_table_has_every_gap_filled(tmp_path, placing):
    x, y = np.random.default_rng(0).uniform(0, 3, (2, 150))
    truth = np.sin(x) + np.cos(y)
    table = pd.DataFrame({"x": x, "y": y, "dose": np.where(np.arange(150) % 6 < 5, truth, np.nan)})
    table.insert(0, "station", [f"S{at}" for at in range(150)])
    table.to_csv(tmp_path / "survey.csv", index=False)
    table[["station", "x", "y"]][::-1].to_csv(tmp_path / "sites.csv", index=False)
    options = ["field=dose", f"coordinates={placing}"]
    signatures.fill(tmp_path / "survey.csv", tmp_path / "out.vtu", options, alpha=0.2)
    out = meshio.read(tmp_path / "out.vtu")
    assert out.point_data["filled"].sum() == 25
    expected = np.sin(out.points[:, 0]) + np.cos(out.points[:, 1])
    assert np.abs(out.point_data["mean"] - expected).max() < 0.1


def test_a_mesh_keeps_its_cells(tmp_path):
    x, y = np.indices((12, 12)).reshape(2, -1) / 6
    corners = np.flatnonzero((x < x.max()) & (y < y.max()))[:, None] + [0, 12, 13, 1]
    values = np.where(np.arange(144) % 7 == 3, np.nan, x * y)
    mesh = meshio.Mesh(np.column_stack([x, y, 0 * x]), [("quad", corners)], {"T": values})
    mesh.write(tmp_path / "plate.vtu")
    signatures.fill(tmp_path / "plate.vtu", tmp_path / "out.vtu", ["field=T"], alpha=0.2)
    out = meshio.read(tmp_path / "out.vtu")
    np.testing.assert_array_equal(out.cells[0].data, corners)
    np.testing.assert_allclose(out.point_data["mean"], x * y, atol=0.05)


def test_a_station_that_never_reported_is_filled_only_if_asked_for():
    truth = waves(40, 30)
    gappy = labelled(truth.assign(S7=np.nan))
    gappy[20] = np.nan
    placed = gappy.assign_coords(x=("station", np.arange(30.0)), y=("station", np.arange(30) % 2))

    assert np.isnan(fill(placed, 0.2).mean[:, 7]).all()
    band = fill(placed, 0.2, unobserved=True)
    assert np.abs(band.mean[:, 7] - truth.S7).max() < 0.2
    assert np.argwhere(~band.promised).tolist() == [[20, 7]]
    with pytest.raises(InputError, match="only from its position"):
        fill(gappy, unobserved=True)
    with pytest.raises(InputError, match=r"29 points have readings.* needs 99"):
        fill(placed, 0.01, unobserved=True)


def test_one_series_and_a_constant_one_are_filled(tmp_path):
    with_gaps(waves(400, 1)).to_csv(tmp_path / "one.csv")
    assert np.abs(fill(tmp_path / "one.csv").mean - waves(400, 1).values).max() < 0.2
    constant = fill(labelled(with_gaps(waves() * 0 + 3)))
    np.testing.assert_allclose([constant.lower, constant.upper], 3, atol=1e-3)


def test_data_with_no_gap_is_returned_with_no_claim():
    band = fill(labelled(waves()))
    np.testing.assert_array_equal(band.upper, waves())
    assert band.guarantee.startswith("No value was filled")


def test_no_data_is_overwritten(tmp_path):
    waves().to_csv(tmp_path / "log.csv")
    (tmp_path / "other.csv").write_text("mine")
    signatures.fill(tmp_path / "log.csv", tmp_path / "out.nc")
    with pytest.raises(InputError, match="not an earlier prediction"):
        signatures.fill(tmp_path / "log.csv", tmp_path / "other.csv")
    with pytest.raises(InputError, match="is or lies in the data"):
        signatures.fill(tmp_path / "out.nc", tmp_path / "out.nc", ["field=mean"])
    assert (tmp_path / "other.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (labelled(with_gaps(waves(8))), {}, "readings could be hidden"),
        (labelled(waves() * np.nan), {}, "Every value of T is missing"),
        (labelled(waves() * np.inf), {}, "holds infinity"),
        (labelled(waves()), {"lower_bound": 5}, "lower_bound is 5, but T reaches 3.9"),
        (labelled(waves()), {"window": 3}, "no option `window`"),
        (labelled(waves()), {"alpha": 5}, "between 0 and 1"),
        (labelled(waves()), {"learn_from": [True]}, "each of the 200 steps"),
        (xr.DataArray(np.ones((9, 9))), {}, "axes=y,x"),
        (xr.DataArray(np.broadcast_to(1.0, (9000, 9000)), dims=("y", "x")), {}, "at most"),
    ],
)
def test_bad_input_is_refused(data, options, words):
    with pytest.raises(InputError, match=words):
        fill(data, **options)
