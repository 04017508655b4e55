import numpy as np
import pytest

from uq_core.conformal.band import Band
from uq_core.errors import InputError

MEAN = np.arange(4.0)[None]
BAND = Band(MEAN, MEAN - 0.5, MEAN + 0.5, "")


@pytest.mark.parametrize("shape", [(4, 1), (1, 4, 1), (3,)])
def test_a_truth_of_another_shape_is_refused_and_not_crossed_with_the_band(shape):
    with pytest.raises(InputError, match=r"but the band has \(1, 4\)"):
        BAND.covers(np.zeros(shape))


def test_one_value_one_field_and_many_fields_can_be_compared_with_a_band():
    assert BAND.covers(1.0).tolist() == [[False, True, False, False]]
    assert BAND.covers([0, 1, 2, 9]).tolist() == [[True, True, True, False]]
    assert BAND.covers(MEAN + np.array([[0], [1]])).sum(axis=1).tolist() == [4, 0]
