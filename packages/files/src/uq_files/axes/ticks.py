"""Whether two arrays lie on the same coordinates."""

import numpy as np
import xarray as xr

from uq_files.axes.vocabulary import units_in
from uq_readers import ticks_in


def same_ticks(first: xr.DataArray, second: xr.DataArray) -> bool:
    """Compare two coordinates in one unit, allowing for single precision."""
    ours = ticks_in(first, units_in(second))
    theirs = second.values
    if ours.shape != theirs.shape:
        return False
    kinds = {ours.dtype.kind, theirs.dtype.kind}
    if "f" not in kinds or not kinds <= set("iuf") or not theirs.size:
        return np.array_equal(ours, theirs)
    spacing = np.ptp(np.nan_to_num(theirs)) / theirs.size
    return np.allclose(ours, theirs, 2e-7, 1e-4 * spacing, equal_nan=True)
