"""Why a window is not `ok`, as values. Their words are made here and nowhere else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from uq_core.arrays import Array


class Cause(Enum):
    """What was found. Each value is the pattern of its sentence."""

    NO_BAND = "no band"
    NO_BAND_FOR_OUTAGE = "no band for this outage ({why})"
    TOO_LITTLE_LEFT = "too little is left"
    SILENT = "no newer reading has come, so this window does not show the present"
    FROZEN = "the readings keep repeating, as from a frozen logger"
    UNUSUAL_INPUT = "the whole input is outside what was calibrated"
    STUCK = "{sensors} is stuck"
    SPIKING = "{sensors} is spiking"
    SWAPPED = "{sensors} seems swapped with {other}"
    OTHER_UNITS = "{sensors} seems to be in other units, at {ratio:.3g} times the expected reading"
    DISAGREES = "{sensors} disagrees with the other sensors"
    WILD_READING = (
        "{sensors} reads {reading:.6g}{units}, {ratio:.3g} times its training median, far outside "
        "the training range (accepted: {low:.6g} to {high:.6g})"
    )
    BEYOND_RANGE = "{sensors} is beyond its training range"
    OUTSIDE_OWN_BAND = "the reading of {sensors} lies outside the band at its own point"
    BEYOND_BOUND = "the field seems to pass a value that it never passed in training"
    UNLIKE_PLANT = "the recent log is unlike the training data at {sensors}"
    LOW_COVERAGE = "recent bands held at {coverage:.0%} where {target:.4g}% was promised"
    PARTLY_LOGGED = "a step is only partly logged for {sensors}"
    KEEPS_MISSING = "truths keep missing {count:,} of the values, whose bands cannot be widened"
    UNTESTED_QUANTITY = "the field has changed, and too few whole truths have come to test {names}"
    MORPHED = "coordinates mean nothing on a morphed mesh without the design's own nodes"
    INTERPOLATED = "{count:,} of the values are interpolated, with an error that was not measured"
    UNLIKE_GAP = "a gap is much further from readings, or nearer, than any that was calibrated"
    FAR = "{count:,} of the places are over {reach} from any station that reports"
    UNLIKE_STATIONS = "at {count:,} of the places, {name} is outside the stations' {low} to {high}"
    NO_COVARIATE = "{count:,} of the places have no {name} for this time"
    UNLIKE_DESIGNS = "its {name} is {value:.4g}, where the study's is {low:.4g} to {high:.4g}"
    UNLIKE_DETAIL = "near {place}, its boundary is unlike any in the study"
    OTHER_MESH = "its {name} is {value:.4g}, but its mesh is like those with {implied:.4g}"
    UNLIKE_SHAPE = "its shape is unlike any in the study"
    MISSING = "missing: {sensors}"

    @property
    def is_of_place(self) -> bool:
        """Whether it lies in the points that were asked for, and in nothing that the plant did."""
        of_network = (Cause.FAR, Cause.UNLIKE_STATIONS, Cause.NO_COVARIATE)
        return self in (Cause.INTERPOLATED, Cause.MORPHED, *of_network)


@dataclass(frozen=True, eq=False)
class Reason:
    """One finding about a window. `str()` gives its words."""

    cause: Cause
    sensors: tuple[str, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)  # the others that its words name
    # The outputs that it concerns, as (points, channels), or None if it concerns them all.
    outputs: Array | None = None

    @property
    def withdraws(self) -> bool:
        """Whether it puts its outputs outside the promise. A band is calibrated for its gaps."""
        return self.cause is not Cause.MISSING

    def __str__(self) -> str:
        return self.cause.value.format(sensors=", ".join(self.sensors), **self.facts)


def in_words(reasons: Iterable[Reason]) -> str:
    """The reasons as one line, which is empty if there are none."""
    return "; ".join(map(str, reasons))
