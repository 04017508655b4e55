"""Fields of any shape as (points, channels)."""

from dataclasses import dataclass
from math import prod

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError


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
