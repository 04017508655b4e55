"""The point that a typed name stands for."""

import numpy as np
import pytest

from uq_core.data.geometry import Mesh, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError
from uq_serve.page.places import point_named


def test_an_exact_name_wins_and_a_doubtful_one_is_refused():
    stations = Mesh((Quantity("x"), Quantity("y")), np.eye(3, 2), names=("Tin", "TIN", "North"))
    layout = Layout(Histories((Quantity("a"),), 1), stations, (Quantity("T"),))
    assert [point_named(layout, name) for name in ("Tin", "TIN", "north")] == [0, 1, 2]
    with pytest.raises(InputError, match="Tin, TIN"):
        point_named(layout, "tin")
