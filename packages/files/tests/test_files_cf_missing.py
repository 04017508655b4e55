"""Missing values, packing and ERA5's versions give what the same numbers in a plain file give."""

import h5py
import numpy as np
import pytest
import xarray as xr

from uq_core.errors import InputError
from uq_files.sources.catalogue import open_data

from .netcdf_records import (
    DATES,
    FULL,
    GAPPY,
    HOURS,
    TIME,
    field_of,
    line,
    loaded,
    new_readings,
    saved,
    truths,
)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize(
    ("mark", "own", "shared"),
    [
        (-999, {"missing_value": "-999"}, {}),
        (-9999, {"missing_value": "-9999.f"}, {}),
        (-999.9, {"missing_value": "-888, -999.9"}, {}),
        (1e20, {"missing_value": "1.0D+20"}, {}),
        (np.finfo("f4").min, {"missing_value": "-3.40282e+38f"}, {}),
        (np.nan, {"missing_value": "NaNf"}, {}),
        (101, {"valid_range": "0, 100"}, {}),
        (-1, {"valid_min": "0"}, {}),
        (-99, {"FillValue": -99.0}, {}),
        (-99, {"Missing_Value": "-99"}, {}),
        (-99, {}, {"missing_value": "-99"}),
        (-99, {}, {"FillValue": -99}),
    ],
)
def test_marks_are_read_however_they_are_written(tmp_path, engine, mark, own, shared):
    values = np.where(np.isnan(GAPPY), mark, GAPPY).astype("f4")
    path = saved(tmp_path, line(values, **own).assign_attrs(shared), engine=engine)
    np.testing.assert_array_equal(open_data(path).array("u"), GAPPY.astype("f4"))


def test_text_unpacks_hdf5(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["u"] = np.int16([[-9, 0, 200, -8]])
        file["u"].attrs.update(scale_factor=np.bytes_("0.005"), add_offset="2", FillValue="-9s")
        file.attrs["missing_value"] = -8
    catalogue = open_data(tmp_path / "d.h5")
    np.testing.assert_allclose(catalogue.array("u"), [[np.nan, 2, 3, np.nan]])
    assert "FillValue or global missing_value" in catalogue.notes[0]


@pytest.mark.parametrize(
    "about",
    [
        {"scale_factor": "0,005"},
        {"missing_value": "see the manual"},
        {"missing_value": "-999,9"},
        {"valid_range": "0"},
        {"valid_range": "0, 100", "scale_factor": 0.5},
    ],
)
def test_a_bad_attribute_refuses_only_its_variable(tmp_path, about):
    path = saved(tmp_path, line(**about).assign(good=(("time", "x"), FULL)))
    message = f"u cannot be read. It is stored with {next(iter(about))} = "
    with pytest.raises(InputError, match=message):
        loaded(path, field="u", sensors=2)
    np.testing.assert_array_equal(field_of(loaded(path, field="good", sensors=2)), FULL)
    with pytest.warns(UserWarning, match=message):
        assert new_readings(path).shape == FULL.shape


def test_a_record_is_not_joined_without_its_bad_piece(tmp_path):
    for at in range(3):
        about = {"add_offset": "?"} if at == 1 else {}
        saved(tmp_path, line(**about).isel(time=slice(80 * at, 80 * at + 80)), f"{at}.nc")
    with pytest.raises(InputError, match="add_offset"):
        loaded(tmp_path, field="u", sensors=2)


def era5(layout):
    grid = {"latitude": [51.0, 50.0], "longitude": [8.0, 9.0, 10.0]}
    values = FULL.reshape(-1, 2, 3)
    if layout == "old":
        both = np.stack([values, values], axis=1)
        both[200:, 1] = np.nan
        both[:200, 0] += 5  # preliminary values that have been replaced
        both[:150, 0] = np.nan
        return xr.Dataset(
            {"u": (("time", "expver", *grid), both)}, TIME | grid | {"expver": [5, 1]}
        )
    versions = ("valid_time", np.where(HOURS < 200, "0001", "0005").astype(object))
    extra = {"valid_time": DATES, "expver": versions, "number": 0, "pressure_level": [850.0]}
    return xr.Dataset(
        {"u": (("valid_time", "pressure_level", *grid), values[:, None])}, grid | extra
    )


@pytest.mark.parametrize("layout", ["old", "new"])
def test_versions_of_era5_are_one_record(tmp_path, layout):
    path = saved(tmp_path, era5(layout))
    data = loaded(path)
    np.testing.assert_array_equal(field_of(data), FULL)
    assert any("expver" in note for note in data.source.notes)
    np.testing.assert_array_equal(truths(path, data.samples.layout), FULL)
    np.testing.assert_array_equal(new_readings(path).values.reshape(FULL.shape), FULL)
    cell = saved(tmp_path, era5(layout).isel(latitude=[0], longitude=[0]), "cell.nc")
    np.testing.assert_array_equal(new_readings(cell), FULL[:, :1])
