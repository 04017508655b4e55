import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from uq_core.conformal import Level
from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity, latitude_longitude_grid
from uq_core.data.layout import Histories, Layout
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.data.series import windowed
from uq_core.data.splits import hold_out, split_in_order
from uq_core.plugins.registry import discover
from uq_core.runtime import Progress
from uq_core.workflows.preparation import divide


def layout(steps):
    line = Grid((Quantity("x"),), (np.arange(2.0),))
    return Layout(Histories((Quantity("a"),), steps), line, (Quantity("u"),))


@given(st.integers(30, 300), st.integers(1, 9))
def test_no_reading_is_in_the_windows_of_two_splits(days, steps):
    day = np.arange(days)
    fields = Fields.from_array(np.repeat(day, 2).reshape(days, 2, 1).astype(float))
    samples, split = windowed(layout(steps), day, day[:, None], fields, day, (60, 20, 20))
    seen = [np.unique(samples.inputs[rows]) for rows in vars(split).values()]
    assert (np.diff(np.concatenate(seen)) > 0).all()
    assert (samples.targets.read()[:, 0, 0] == samples.inputs[:, -1, 0]).all()


@given(st.integers(40, 3000), st.integers(0, 9))
def test_validation_windows_keep_their_distance_and_include_the_latest(count, gap):
    fitted, held = hold_out(count, 0.15, np.arange(count), gap)
    assert np.abs(fitted[:, None] - held).min() > gap
    assert held[-1] == count - 1


def test_samples_that_repeat_across_splits_are_dropped_and_counted():
    values = np.random.default_rng(0).standard_normal((100, 2, 1))
    values[[70, 90]] = values[[3, 71]]
    samples = Samples(layout(2), values, Fields.from_array(values))
    parts = divide(
        Dataset(samples, split_in_order(100, (60, 20, 20)), Source("", True)),
        discover().method("pointwise", Level(0.1)),
        Progress(),
    )
    assert (len(parts.calibration), len(parts.test), parts.counts["duplicates"]) == (19, 19, 2)


def test_a_spike_does_not_move_the_input_scaling():
    inputs = np.random.default_rng(0).normal(188, 4, (500, 2, 1))
    spiked = inputs.copy()
    spiked[7, 1] = 1e9
    clean, dirty = (InputScaling.fit(Samples(layout(2), at, None)) for at in (inputs, spiked))
    np.testing.assert_allclose(dirty.spread, clean.spread, rtol=0.01)
    assert dirty.apply(spiked).max() > 1e8


def test_fields_far_from_zero_and_constant_ones_scale_to_finite_values():
    wobble = np.random.default_rng(0).standard_normal((200, 3, 1))
    fields = np.concatenate([101_325 + 0.1 * wobble, np.full_like(wobble, 0.1)], axis=2)
    scaling = FieldScaling.fit(Fields.from_array(fields))
    np.testing.assert_allclose(scaling.spread[:, 0], 0.1 * wobble.std(axis=0)[:, 0], rtol=1e-8)
    assert not scaling.varying[:, 1].any()
    restored = scaling.restore(scaling.apply(Fields.from_array(fields)))
    np.testing.assert_allclose(restored, fields, rtol=0, atol=1e-7)


def test_the_tropics_are_half_of_the_globe():
    grid = latitude_longitude_grid(np.arange(90.0, -91, -4), np.arange(-180.0, 181, 4))
    areas = grid.weights / grid.weights.sum()
    assert np.isclose(areas[np.abs(grid.coordinates[:, 0]) < 32].sum(), np.sin(np.radians(32)))
