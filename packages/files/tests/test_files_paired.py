"""Independent samples: axes, pairing and splits."""

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.conformal.pointwise import Pointwise
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions
from uq_files.sampling.splitting import arrange

RNG = np.random.default_rng(1)
POINTS = np.array([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [3, 0, 0]])
CELLS = [("quad", np.array([[0, 1, 2, 3]])), ("triangle", np.array([[1, 4, 2]]))]
RUNS = 12


def dataset(path, **options):
    return load(FilesOptions(**options), CaseContext(path))


def from_npz(tmp_path, arrays, **options):
    np.savez(tmp_path / "d.npz", **arrays)
    return dataset(tmp_path / "d.npz", **{"inputs": "a", "field": "u", **options}).samples


def at_level(alpha):
    enough = Method("pointwise", Level(alpha), Pointwise()).require
    return CaseContext(require_calibration=enough)


@pytest.mark.parametrize(
    ("inputs", "field", "options", "kind", "shape", "grid"),
    [
        ((), (7,), {}, "history", (1, 1), (7,)),
        ((3,), (7,), {}, "history", (1, 3), (7,)),
        ((40,), (7,), {}, "history", (40, 1), (7,)),
        ((3,), (7,), {"input_axes": "sample,time"}, "history", (3, 1), (7,)),
        ((9, 2), (7,), {}, "history", (9, 2), (7,)),
        ((7,), (7,), {}, "field", (7, 1), (7,)),
        ((2, 5, 6), (1, 5, 6), {}, "field", (5, 6, 2), (5, 6)),
        ((5, 6, 7), (5, 6, 7), {}, "field", (5, 6, 7, 1), (5, 6, 7)),
        ((3,), (5, 6, 8), {"axes": "sample,y,x,time"}, "history", (1, 3), (8, 5, 6)),
        ((3,), (2, 6), {"axes": "sample,channel,x"}, "history", (1, 3), (6,)),
    ],
)
def test_shapes_are_read_as_documented(tmp_path, inputs, field, options, kind, shape, grid):
    arrays = {"a": RNG.random((20, *inputs)), "u": RNG.random((20, *field))}
    samples = from_npz(tmp_path, arrays, **options)
    assert samples.layout.inputs.kind == kind
    assert samples.inputs.shape[1:] == samples.layout.inputs.shape == shape
    assert samples.layout.geometry.shape == grid
    rows = samples.targets.rows
    for read, saved in ((samples.inputs, arrays["a"]), (samples.targets.read(), arrays["u"])):
        np.testing.assert_allclose(read.reshape(20, -1).sum(1), saved.reshape(20, -1).sum(1)[rows])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"a": (6, 6, 20), "u": (6, 6, 20)}, "which axis counts samples"),
        ({"a": (19, 3), "u": (20, 6)}, "which axis counts samples"),
        ({"a": (20, 3), "u": (20, 6, 2)}, "channels or space"),
        ({"a": (20, 3), "u": (20, 6, 6), "x": (6,)}, "more than one axis"),
        ({"a": (20, 3), "u": (20, 6), "xy": (6, 2)}, "coordinates=xy"),
    ],
)
def test_an_ambiguous_axis_is_asked_for(tmp_path, shapes, message):
    with pytest.raises(InputError, match=message):
        from_npz(tmp_path, {name: RNG.random(shape) for name, shape in shapes.items()})


def test_samples_may_come_last_and_fields_become_y_by_x(tmp_path):
    x, y, a = np.array([0, 1, 2, 4, 8.0]), np.arange(6.0), RNG.random(20)
    u = (x[:, None] + 100 * y)[..., None] + a
    samples = from_npz(tmp_path, {"a": a, "u": u, "x": x, "y": y}, axes="x,y,sample")
    grid = samples.layout.geometry
    assert [axis.name for axis in grid.axes] == ["y", "x"]
    expected = grid.coordinates @ [100, 1] + samples.inputs[:, 0]
    np.testing.assert_allclose(samples.targets.read()[..., 0], expected)
    np.testing.assert_allclose(grid.weights[:5], [1, 1, 1.5, 3, 4])


def test_input_fields_follow_the_axes_of_the_field_by_name(tmp_path):
    u = xr.DataArray(RNG.random((20, 6, 6)), dims=("design", "x", "y"))
    xr.Dataset({"u": u, "a": 2 * u.transpose("y", "design", "x")}).to_netcdf(tmp_path / "d.nc")
    samples = dataset(tmp_path / "d.nc", inputs="a", field="u").samples
    np.testing.assert_array_equal(samples.inputs.ravel(), 2 * samples.targets.read().ravel())


def test_scattered_points_take_their_coordinates_and_a_stand_in_becomes_nan(tmp_path):
    arrays = {"a": RNG.random(20), "u": RNG.random((20, 6)), "xy": RNG.random((6, 2))}
    arrays["u"][:, 2] = -9999
    samples = from_npz(tmp_path, arrays, coordinates="xy", missing=-9999)
    np.testing.assert_array_equal(samples.layout.geometry.coordinates, arrays["xy"])
    assert np.isnan(samples.targets.read()).all(axis=0).ravel().tolist() == [0, 0, 1, 0, 0, 0]


def test_a_sorted_file_is_shuffled_unless_it_is_ordered(tmp_path):
    arrays = {"a": np.arange(400.0), "u": RNG.random((400, 5))}
    shuffled = from_npz(tmp_path, arrays)
    assert abs(np.corrcoef(shuffled.inputs.ravel(), arrays["a"])[0, 1]) < 0.15
    assert shuffled.times is None
    np.testing.assert_array_equal(from_npz(tmp_path, arrays).inputs, shuffled.inputs)
    ordered = from_npz(tmp_path, arrays, ordered=True)
    np.testing.assert_array_equal(ordered.inputs.ravel(), ordered.times)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.booleans(), st.integers(0, 9))
def test_every_sample_is_used_once_and_no_group_is_cut(labels, ordered, seed):
    labels = np.array(labels)
    cut = arrange(len(labels), labels, ordered, FilesOptions(data_seed=seed), CaseContext())
    parts = [cut.order[part] for part in vars(cut.split).values()]
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    assert sum(len(set(labels[part])) for part in parts) == len(set(labels))


def test_the_calibration_share_grows_to_suit_the_level():
    def calibration(count, **options):
        return arrange(
            count, None, False, FilesOptions(**options), at_level(0.05)
        ).split.calibration

    assert len(calibration(1000)) == 150
    assert 19 <= len(calibration(60)) <= 24
    with pytest.raises(InputError, match=r"needs at least 19.*has 30 samples"):
        calibration(30)
    with pytest.raises(InputError, match="needs at least 19"):
        calibration(60, split="70,15,15")


@pytest.fixture
def folder(tmp_path):
    """Run n holds n at every point and cell."""
    for run in range(1, RUNS + 1):
        points = {"s": np.full(5, float(run)), "d": np.full((5, 2), [run, -run], float)}
        cells = {"e": [np.array([run + 0.0]), np.array([run + 0.5])]}
        meshio.Mesh(POINTS, CELLS, points, cells).write(tmp_path / f"run{run}.vtu")
    return tmp_path


def long_table(key):
    rows = [(key(run), time, run + time) for run in range(1, RUNS + 1) for time in (0, 0.25, 0.5)]
    return pd.DataFrame(rows, columns=["Run", "time", "load [kN]"]).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "key", [int, "run{}".format, "RUN{}.vtu".format, "C:\\out\\run{}.vtu".format, "{:03d}".format]
)
def test_shuffled_load_histories_find_their_mesh_files(folder, key):
    long_table(key).to_csv(folder / "loads.csv")
    samples = dataset(folder, field="s").samples
    assert [(c.name, c.units) for c in samples.layout.inputs.channels] == [("load", "kN")]
    runs = samples.targets.read()[:, 0]
    np.testing.assert_array_equal(samples.inputs[..., 0], runs + np.array([0, 0.25, 0.5]))


@pytest.mark.parametrize("turned", [False, True], ids=["a column a run", "a row a run"])
def test_histories_may_lie_side_by_side(folder, turned):
    table = long_table("run{}".format).pivot(index="time", columns="Run", values="load [kN]")
    (table.T if turned else table).to_csv(folder / "loads.csv")
    samples = dataset(folder, field="s").samples
    expected = samples.targets.read()[:, 0] + np.array([0, 0.25, 0.5])
    np.testing.assert_array_equal(samples.inputs.reshape(RUNS, 3), expected)


def test_parameters_cell_data_vectors_and_groups_are_read(folder):
    runs = np.arange(RUNS, 1, -1)
    table = {"file": [f"run{run}.vtu" for run in runs], "t": runs, "design": runs // 2}
    pd.DataFrame(table).to_csv(folder / "parameters.csv", index=False)
    cells = dataset(folder, field="e", group="design")
    samples = cells.samples
    assert any("run1.vtu" in note for note in cells.source.notes)
    np.testing.assert_array_equal(samples.targets.read()[..., 0], samples.inputs[:, 0] + [0, 0.5])
    np.testing.assert_allclose(samples.layout.geometry.weights, [2, 0.5])
    assert len(set(zip(samples.groups, samples.inputs.ravel() // 2, strict=True))) == 6
    vectors = dataset(folder, field="d,s", inputs="t").samples
    assert [channel.name for channel in vectors.layout.channels] == ["d_0", "d_1", "s"]
    np.testing.assert_array_equal(vectors.targets.read()[:, 0], vectors.inputs[:, 0] * [1, -1, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="Run"), "key=row"),
        (lambda table: table.assign(Run=table["Run"] - 1), "No column"),
        (lambda table: table.iloc[1:], "has . rows, but that of"),
        (lambda table: table.assign(time=table["time"] * table["Run"]), "other times"),
        (lambda table: table.assign(time=0), "more than once"),
    ],
)
def test_a_table_that_does_not_fit_the_files_is_refused(folder, change, message):
    change(long_table(int)).to_csv(folder / "loads.csv", index=False)
    with pytest.raises(InputError, match=message):
        dataset(folder, field="s")


def test_a_file_on_another_mesh_is_named(folder):
    long_table(int).to_csv(folder / "loads.csv")
    meshio.Mesh(2 * POINTS, CELLS, {"s": np.ones(5)}).write(folder / "run7.vtu")
    with pytest.raises(InputError, match=r"run7\.vtu has another mesh"):
        dataset(folder, field="s").samples.targets.read()


def test_mesh_files_are_steps_in_natural_order_only_when_the_user_says_so(folder):
    with pytest.raises(InputError, match="samples=file or --set time=file"):
        dataset(folder, field="s", sensors=1)
    samples = dataset(folder, field="s", sensors=1, time="file").samples
    assert samples.inputs.ravel().tolist() == list(range(1, RUNS + 1))
    assert dataset(folder, field="s", sensors=1, samples="file").samples.times is None
