"""Values that stand for none, such as -9999."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories, Inputs


def without(missing: float | None, values: Array) -> Array:
    """NaN in place of the value that stands for none, even if it was stored in single precision."""
    if missing is None:
        return values
    with np.errstate(over="ignore"):
        return np.where((values == missing) | (values == np.float32(missing)), np.nan, values)


def without_marks(kind: Inputs, inputs: Array) -> Array:
    """NaN in place of each reading that marks a gap."""
    # Input fields hold 0 at masked points, whatever marks their gaps.
    inputs = without(kind.missing if isinstance(kind, Histories) else kind.missing or None, inputs)
    return without(0, inputs) if kind.zero_is_gap else inputs
