import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.interpolate import RectBivariateSpline

from uq_core.conformal import Level
from uq_core.errors import InputError
from uq_core.plugins.registry import discover
from uq_core.protocols import CaseContext
from uq_core.workflows.preparation import divide
from uq_dose.case import DoseOptions, load
from uq_dose.model import dose_fields, global_grid
from uq_dose.simulation import simulate
from uq_dose.stations import STATIONS, implied_activity

GRID = global_grid(30)


@pytest.fixture(scope="module")
def year():
    counts, activity = simulate(0)
    return counts[:365], dose_fields(activity[:365], GRID).read()[..., 0]


@pytest.fixture
def folder(year, tmp_path):
    counts, dose = year
    counts.to_csv(tmp_path / "counts.csv", index_label="date")
    axes = {"time": counts.index, "lat": GRID.ticks[0], "lon": GRID.ticks[1]}
    maps = xr.DataArray(dose.reshape(-1, *GRID.shape), axes, name="dose")
    maps.transpose("lon", "time", "lat").to_netcdf(tmp_path / "dose.nc")
    return tmp_path


def opened(data, **options):
    return load(DoseOptions(**options), CaseContext(data))


def assert_holds(dataset, year):
    days = year[0].index.get_indexer(dataset.samples.times)
    assert len(days) == 365 - 3 * 6
    np.testing.assert_allclose(dataset.samples.inputs[:, -1], year[0].iloc[days])
    np.testing.assert_array_equal(dataset.samples.targets.read()[..., 0], year[1][days])
    assert dataset.source.covers is None


def test_a_folder_pairs_each_week_with_its_last_days_map(folder, year):
    assert_holds(opened(folder), year)


@pytest.mark.parametrize("name", ["neutron_data_22yrs.npy", "neutron_data_22_yrs.npy"])
def test_the_authors_arrays_are_read_in_any_order_of_points(tmp_path, year, name):
    order = np.random.default_rng(0).permutation(GRID.points)
    np.save(tmp_path / name, year[0].to_numpy())
    np.save(tmp_path / "dose_array.npy", year[1][:, order])
    np.save(tmp_path / "grid_points.npy", GRID.coordinates[order, ::-1])
    assert_holds(opened(tmp_path), year)


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "neutron_data_22yrs.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="array of numbers"):
        opened(tmp_path)


def test_counts_alone_get_built_in_labels_and_say_so(folder, year):
    dataset = opened(folder / "counts.csv", stride=30, stations="oulu,APTY,THUL")
    days = year[0].index.get_indexer(dataset.samples.times)
    np.testing.assert_allclose(dataset.samples.targets.read()[..., 0], year[1][days], rtol=0.015)
    assert "not the real dose" in dataset.source.covers
    assert dataset.samples.inputs.shape[1:] == (7, 3)


def test_undeclared_counts_a_minute_get_no_labels(folder, year):
    (60 * year[0]).to_csv(folder / "counts.csv", index_label="date")
    with pytest.raises(InputError, match="units=counts/min"):
        opened(folder / "counts.csv")
    assert len(opened(folder / "counts.csv", units="counts/min", stride=30).samples) == 347


def test_a_missing_station_and_dates_that_do_not_overlap_are_named(folder, year):
    with pytest.raises(InputError, match="no column KIEL"):
        opened(folder, stations="OULU,KIEL")
    year[0].shift(1000, freq="D").to_csv(folder / "counts.csv", index_label="date")
    with pytest.raises(InputError, match="do not overlap"):
        opened(folder)


def test_simulated_counts_imply_the_activity_behind_them():
    counts, activity = simulate(3)
    assert np.std(implied_activity(counts) - activity) < 2 < 20 < activity.std()


def test_the_model_is_within_one_and_a_half_percent_of_parma(shared_data):
    table = pd.read_csv(shared_data / "dose/parma_dose_usv_per_h.csv", index_col=0)
    cutoff = pd.read_csv(shared_data / "dose/parma_cutoff_gv.csv", index_col=0).to_numpy().ravel()
    parma = RectBivariateSpline(table.index, table.columns.astype(float), table.to_numpy())
    activities = np.arange(0.0, 201, 25)
    ours = dose_fields(activities, global_grid()).read()[..., 0]
    errors = ours / [parma.ev(activity, cutoff) for activity in activities] - 1
    assert np.sqrt((errors**2).mean(axis=1)).max() < 0.015


def test_simulated_rates_are_within_five_percent_of_measured_medians(shared_data):
    measured = pd.read_csv(shared_data / "dose/stations.csv", index_col=0)["median_counts_per_s"]
    assert list(measured.index) == list(STATIONS)
    np.testing.assert_allclose(simulate(0)[0].median(), measured, rtol=0.05)


def test_on_real_counts_a_spike_is_blamed_and_forbush_decreases_are_not(shared_data):
    events = {
        "nmdb_46_stations_2011_2017.txt": {
            "2011-09-19": ["INVK"],
            "2012-03-09": [],
            "2015-06-24": [],
        },
        "nmdb_5_stations_2001_2021.csv": {"2003-10-30": [], "2005-01-19": [], "2005-09-13": []},
    }
    for name, days in events.items():
        dataset = opened(shared_data / "dose" / name, stride=45)
        samples, sensors = dataset.samples, dataset.samples.layout.inputs.channels
        rows = pd.DatetimeIndex(samples.times).get_indexer(pd.DatetimeIndex(days))
        _, findings = divide(dataset, discover().method("pointwise", Level(0.1))).check.apply(
            samples.inputs[rows]
        )
        assert [[sensors[at].name for at in found.faulty] for found in findings] == [*days.values()]
        assert all(found.usable for found in findings)
