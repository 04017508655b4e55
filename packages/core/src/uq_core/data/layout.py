"""What goes into a model and what comes out, without the samples."""

from dataclasses import dataclass
from typing import ClassVar

from uq_core.data.geometry import Geometry, Quantity


@dataclass(frozen=True)
class Histories:
    """Inputs of shape (samples, steps, sensors), oldest step first."""

    kind: ClassVar[str] = "history"
    channels: tuple[Quantity, ...]  # the sensors
    steps: int
    # Set where samples are windows of one long record; finer readings are averaged to this step.
    step_seconds: int | None = None
    zero_is_gap: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.steps, len(self.channels))


@dataclass(frozen=True)
class InputFields:
    """Inputs of shape (samples, *grid, channels), on the same grid as the output."""

    kind: ClassVar[str] = "field"
    channels: tuple[Quantity, ...]
    grid_shape: tuple[int, ...]
    logarithmic: bool = False  # positive values whose ratios matter, such as a permeability

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.grid_shape, len(self.channels))


@dataclass(frozen=True, eq=False)
class Layout:
    inputs: Histories | InputFields
    geometry: Geometry
    channels: tuple[Quantity, ...]  # of the output field

    @property
    def field_shape(self) -> tuple[int, ...]:
        """The shape in which users get one field: a lone channel has no axis."""
        channels = len(self.channels)
        return self.geometry.shape + ((channels,) if channels > 1 else ())
