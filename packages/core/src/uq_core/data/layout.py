"""What goes into a model and what comes out, without the samples."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.table_options import UNSTATED, TableOptions

DAY = 86_400
_SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": DAY, "day": DAY}
# A small seed may have made the user's own data, and the noise would then repeat the signal.
_NOISE_SEED = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Step:
    """The spacing of readings: so many seconds, calendar months, or units of a plain time axis.

    With none of them, the readings have no times, and their rows are their steps.
    """

    seconds: float = 0
    months: int = 0
    offset_seconds: float = 0  # from the Unix epoch to the start of some step
    length: float = 0  # where time is a plain number, as in a simulation
    offset_months: int = 0  # from January to the start of some step of several months
    instants: bool = False  # the fields are snapshots, so a step has the latest reading up to it

    @property
    def dated(self) -> bool:
        """Whether the step is a span of the calendar."""
        return bool(self.seconds or self.months)

    def __str__(self) -> str:
        if self.seconds and self.seconds != DAY:
            return f"steps of {self.seconds:g} s"
        return "days" if self.seconds else {0: "rows", 1: "months"}.get(self.months, "steps")


@dataclass(frozen=True)
class Instrument:
    """How one sensor errs. Preparation draws the noise and the offset; the case applies the lag."""

    noise: float = 0  # standard deviation of each reading, in the sensor's units
    offset: float = 0  # standard deviation of an error that lasts for a whole window
    lag: float = 0  # time constant, in the time axis's units (seconds for dates)


@dataclass(frozen=True)
class Histories:
    """Inputs of shape (samples, steps, sensors), oldest step first."""

    kind: ClassVar[str] = "history"
    logarithmic: ClassVar[bool] = False
    channels: tuple[Quantity, ...]  # the sensors
    steps: int
    # Set where samples are windows of one long record; finer readings are averaged to this step.
    step: Step | None = None
    zero_is_gap: bool = False
    positions: tuple[tuple[float, ...], ...] = ()  # of each sensor on the geometry's axes, if known
    instruments: tuple[Instrument, ...] = ()  # one for each sensor, where their errors are stated
    virtual: bool = False  # the samples' readings are the field's own values, so never faulty
    controls: tuple[str, ...] = ()  # inputs that are commanded, so never stuck or replaced
    times: tuple[float, ...] = ()  # of the steps since the first, where a sample is a whole history
    time_units: str = ""  # of `times` and `step.length`, where the data states them
    missing: float | None = None  # a reading that stands for none, such as -9999
    strides: tuple[int, ...] = ()  # steps between each sensor's readings, where some are slow
    leads: tuple[int, ...] = ()  # ascending steps from a window's end to the predicted fields
    tables: TableOptions = UNSTATED  # how the training tables were read

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one window."""
        return (self.steps, len(self.channels))

    @property
    def overlap(self) -> int:
        """Samples of a record that are at most so many steps apart share a reading or a field."""
        return self.steps - 1 + max(self.leads, default=0)

    def with_errors(self, inputs: Array) -> Array:
        """Add the instruments' noise to each reading, and their offset to each window."""
        if not self.instruments:
            return inputs
        noise, offset = np.array([(each.noise, each.offset) for each in self.instruments]).T
        rng = np.random.default_rng(_NOISE_SEED)
        errors = noise * rng.standard_normal(inputs.shape)
        errors += offset * rng.standard_normal(inputs[:, :1].shape)
        return (inputs + errors).astype(np.result_type(inputs, np.float32))


@dataclass(frozen=True)
class InputFields:
    """Inputs of shape (samples, *grid, channels), on the same grid as the output."""

    kind: ClassVar[str] = "field"
    channels: tuple[Quantity, ...]
    grid_shape: tuple[int, ...]
    logarithmic: bool = False  # positive values whose ratios matter, such as a permeability
    missing: float | None = None  # a value that stands for none, such as -9999
    tables: TableOptions = UNSTATED  # how tables of truths are read

    # What `Histories` says of sensors and time, for inputs that have neither.
    step: ClassVar[None] = None
    time_units: ClassVar[str] = ""
    leads: ClassVar[tuple[int, ...]] = ()
    overlap: ClassVar[int] = 0
    controls: ClassVar[tuple[str, ...]] = ()
    instruments: ClassVar[tuple[Instrument, ...]] = ()
    positions: ClassVar[tuple[tuple[float, ...], ...]] = ()
    virtual: ClassVar[bool] = False
    zero_is_gap: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sample."""
        return (*self.grid_shape, len(self.channels))


Inputs: TypeAlias = Histories | InputFields


@dataclass(frozen=True, eq=False)
class Layout:
    """The form of one sample: its inputs, and the geometry and channels of its field."""

    inputs: Inputs
    geometry: Geometry
    channels: tuple[Quantity, ...]  # of the output field
    # Physical limits of the field, which no band crosses.
    lower_bound: float | None = None
    upper_bound: float | None = None

    @property
    def field_shape(self) -> tuple[int, ...]:
        """The shape in which users get one field: a lone channel has no axis."""
        channels = len(self.channels)
        return self.geometry.shape + ((channels,) if channels > 1 else ())


def seconds_in(units: str) -> float | None:
    """The length of a unit of time such as `min` or `days since 2000-01-01`, or None."""
    word = units.partition(" since ")[0].strip().lower()
    return _SECONDS.get(word) or _SECONDS.get(word.removesuffix("s"))
