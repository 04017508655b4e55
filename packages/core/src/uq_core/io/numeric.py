"""Arrays of any framework as NumPy, and fields of any shape as (points, channels)."""

import sys
from dataclasses import dataclass
from math import prod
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


@dataclass(frozen=True)
class FieldShape:
    """Maps between the user's field and (points, channels)."""

    shape: tuple[int, ...]
    channel_axis: int | None = None  # counted within `shape`

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def point_axes(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis != self.channel_axis]

    def flatten(self, fields: Array) -> Array:
        if self.channel_axis is not None:
            fields = np.moveaxis(fields, self.channel_axis + 1, -1)
        return fields.reshape(len(fields), prod(self.shape) // self.channels, self.channels)

    def restore(self, flat: Array) -> Array:
        if self.channel_axis is None:
            return flat.reshape(len(flat), *self.shape)
        others = [self.shape[axis] for axis in self.point_axes]
        fields = flat.reshape(len(flat), *others, self.channels)
        return np.moveaxis(fields, -1, self.channel_axis + 1)

    def spread(self, name: str, values: Array, samples: int = 1) -> Array:
        """Broadcast to so many fields, and flatten."""
        try:
            return self.flatten(np.broadcast_to(values, (samples, *self.shape)))
        except ValueError:
            raise InputError(
                f"{name} has shape {values.shape}, which does not broadcast to "
                f"{(samples, *self.shape)}."
            ) from None
