"""Objects of libraries that core does not import, and their arrays as NumPy's."""

import sys
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError


def is_instance(value: object, library: str, *classes: str) -> bool:
    """Whoever holds a library's object has imported it, so it is never imported here."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, c) for c in classes))


def numbers(name: str, values: Any) -> Array:
    """Return real numbers in main memory, without a copy where possible."""
    if is_instance(values, "torch", "Tensor"):
        narrow = values.is_floating_point() and values.element_size() < 4
        values = (values.float() if narrow else values).numpy(force=True)
    try:
        array = np.asarray(values)
        array = array.astype(np.float64) if array.dtype == object else array  # None is a gap
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as one rectangular array: {error}") from None
    if array.dtype.name.startswith(("bfloat", "float8")):
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values, but must hold real numbers.")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, array)
    return array
