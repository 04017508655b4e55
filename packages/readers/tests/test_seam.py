"""Core reaches the readers through its `Reader` protocol, and only for inputs that need them."""

import inspect
import subprocess
import sys

import pytest

from uq_core.io import Reader
from uq_core.io.reader import reader

ARRAYS_ALONE = """
import sys
import numpy as np
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.io.readings import coordinates_in, observations_in
from uq_core.io.truths import issued_within, truths_for

sys.modules["uq_readers"] = None
grid = Grid((Quantity("x"),), (np.arange(3.0),))
layout = Layout(Histories((Quantity("a"),), 2), grid, (Quantity("T"),))
observed = observations_in(np.ones((4, 2, 1)), layout, "", "files")
assert len(truths_for(np.ones((4, 3)), observed, layout)[0]) == 4
assert coordinates_in([[1.0]], grid.axes) == [[1.0]]
assert issued_within(layout, None, None) is None
observations_in({"a": [1, 2]}, layout, "", "files")
"""


@pytest.mark.parametrize("name", [name for name in vars(Reader) if not name.startswith("_")])
def test_the_readers_keep_the_protocol(name):
    promised = list(inspect.signature(getattr(Reader, name)).parameters)[1:]
    assert list(inspect.signature(getattr(reader(), name)).parameters) == promised


def test_arrays_need_no_readers_and_a_table_says_how_to_install_them():
    done = subprocess.run([sys.executable, "-c", ARRAYS_ALONE], capture_output=True, text=True)
    last = done.stderr.splitlines()[-1]
    assert "InputError" in last and 'pip install ".[readers]"' in last
