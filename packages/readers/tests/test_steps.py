"""Rows that are steps already are taken as they are."""

from unittest import mock

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from uq_core.data.layout import Step
from uq_readers.steps import dated


@settings(max_examples=40)
@given(
    seconds=st.sampled_from([0.5, 60, 3600, 86400, 7 * 86400]),
    offset=st.sampled_from([0, 0.25]),
    late=st.sampled_from([0, 0, 0, 0.6]),
    instants=st.booleans(),
    slow=st.booleans(),
    rows=st.integers(1, 9),
    unit=st.sampled_from(["ms", "us", "ns"]),
)
def test_the_short_way_gives_what_resampling_gives(
    seconds, offset, late, instants, slow, rows, unit
):
    step = Step(seconds, offset_seconds=offset * seconds, instants=instants)
    times = pd.to_datetime(seconds * (2000 + offset + late + np.arange(rows)), unit="s")
    values = np.random.default_rng(rows).standard_normal((rows, 3))
    readings = pd.DataFrame(values, times.round("ms").as_unit(unit).rename("time"), list("abc"))
    readings = readings.mask(readings > 0.3)
    with mock.patch.object(dated, "_are_steps", return_value=False):
        resampled = dated.at_steps(readings, step, slow)
    assert dated._are_steps(readings.index, step) == (late == 0)
    pd.testing.assert_frame_equal(dated.at_steps(readings, step, slow), resampled)
