import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import uq_core as uq
from uq_core.conformal.scoring import map_points
from uq_core.data.geometry import Mesh, Quantity
from uq_core.evaluation.report.painting import paint
from uq_core.runtime import disk_arrays as scratch

AXES = (Quantity("x"), Quantity("y"))
ends = st.none() | st.integers(-12, 12)


@given(
    st.slices(6) | st.integers(-6, 5) | st.lists(st.integers(0, 5), min_size=1).map(np.array),
    st.builds(slice, ends, ends),
)
def test_an_array_on_disk_reads_like_one_in_memory(samples, points):
    values = np.arange(6 * 9 * 2, dtype=np.float32).reshape(6, 9, 2)
    stored = scratch.DiskArray((6, 9, 2), np.float32)
    stored[4:], stored[:4] = values[4:], values[:4]
    np.testing.assert_array_equal(stored[samples, points], values[samples, points], strict=True)
    np.testing.assert_array_equal(stored, values)


def test_blocks_of_points_cover_each_point_once_and_in_order():
    values = np.random.default_rng(0).random((300, 1300, 2))
    stored = scratch.DiskArray(values.shape, values.dtype)
    stored[:] = values
    pieces = map_points(np.copy, stored, 60_000)
    assert max(piece.size for piece in pieces) == 60_000
    np.testing.assert_array_equal(np.concatenate(pieces, axis=1), values)


@pytest.mark.parametrize("calibrator", ["pointwise", "pooled", "functional", "simultaneous"])
def test_a_run_from_disk_equals_one_in_memory(calibrator, tmp_path, monkeypatch):
    pytest.importorskip("uq_darcy")

    def thresholds(name):
        sensor = uq.run("pod", "darcy", preset="quick", calibrator=calibrator, out=tmp_path / name)
        return sensor.run.calibration.thresholds

    monkeypatch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")
    in_memory = thresholds("memory")
    monkeypatch.setattr(scratch, "MOST_BYTES_IN_MEMORY", 0)
    np.testing.assert_array_equal(thresholds("disk"), in_memory)


def test_a_large_mesh_is_an_image_under_its_coarse_cells():
    ticks = np.r_[np.linspace(0, 0.4, 160), 1]
    corners = np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1).reshape(-1, 2)
    first = np.arange(161**2).reshape(161, 161)[:-1, :-1].ravel()
    mesh = Mesh(AXES, corners, cells=(("quad", first[:, None] + [0, 161, 162, 1]),))
    axes = Figure().subplots()
    paint(axes, mesh, [0, 1], corners[:, 0], "mean")
    image, coarse = axes.collections
    corners = np.concatenate([path.vertices for path in coarse.get_paths()])
    assert corners.max(axis=1).min() > 0.399  # only the coarse cells, whose values are interpolated
    np.testing.assert_allclose(coarse.get_array(), corners[:, 0])
    centres = (image.get_coordinates()[1:, 1:, 0] + image.get_coordinates()[1:, :-1, 0]) / 2
    assert np.abs(image.get_array() - centres).max() < 0.005
    assert image.get_clim() == coarse.get_clim()
