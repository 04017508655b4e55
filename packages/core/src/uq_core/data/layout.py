"""What goes into a model and what comes out, without the samples."""

from dataclasses import dataclass
from typing import ClassVar

from uq_core.data.geometry import Geometry, Quantity

DAY = 86_400


@dataclass(frozen=True)
class Step:
    """The spacing of a long record: so many seconds, or calendar months.

    With neither, the record has no dates, and its rows are its steps.
    """

    seconds: float = 0
    months: int = 0
    offset_seconds: float = 0  # from the Unix epoch to the start of some step

    @property
    def dated(self) -> bool:
        return bool(self.seconds or self.months)

    def __str__(self) -> str:
        if self.seconds and self.seconds != DAY:
            return f"steps of {self.seconds:g} s"
        return "days" if self.seconds else {0: "rows", 1: "months"}.get(self.months, "steps")


@dataclass(frozen=True)
class Histories:
    """Inputs of shape (samples, steps, sensors), oldest step first."""

    kind: ClassVar[str] = "history"
    channels: tuple[Quantity, ...]  # the sensors
    steps: int
    # Set where samples are windows of one long record; finer readings are averaged to this step.
    step: Step | None = None
    zero_is_gap: bool = False
    positions: tuple[tuple[float, ...], ...] = ()  # of each sensor on the geometry's axes, if known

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
