"""The points of the field that sensors read. A band there must agree with the reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories, Instrument

# A logged sensor reads a point if it errs by the first share of its spread. The second will do if
# every other point is several times as far from its readings.
_CLOSE = 0.02
_NEAR = 0.25
_TIMES_AS_FAR = 3
_ROUNDING = float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)
class OwnPoints:
    """Each array has an entry for each sensor that reads a value of the field."""

    sensors: Array
    places: Array  # in a flattened (points, channels) field
    allowed: Array  # how far a reading may be from the truth
    exact: Array  # the instrument has no error, so the band at its point is its reading

    @classmethod
    def find(cls, samples: Samples, truths: Array, alarm_rate: float) -> "OwnPoints | None":
        """Match the last readings of the samples with their (samples, points, channels) truths."""
        kind = samples.layout.inputs
        if not isinstance(kind, Histories) or kind.leads:
            return None
        truths = truths.reshape(len(truths), -1)
        places = {
            at: place
            for at, sensor in enumerate(kind.channels)
            if sensor.name not in kind.controls
            and (place := _place_of(samples, at, truths)) is not None
        }
        if not places:
            return None
        sensors = np.array(list(places))
        own = np.array(list(places.values()))
        errors = np.abs(samples.inputs[:, -1, sensors] - truths[:, own].astype(np.float64))
        instruments = [kind.instruments[at] if kind.instruments else Instrument() for at in sensors]
        # Stored fields may be in compact form, which loses a known amount.
        lost = samples.targets.factors.error.flat[own] if samples.targets.factors else 0
        largest = np.nanmax(errors, axis=0)
        size = np.nanmax(np.abs(truths[:, own]), axis=0)
        exact = largest <= lost + 2 * _ROUNDING * size
        exact &= [instrument == Instrument() for instrument in instruments]
        sigmas = NormalDist().inv_cdf(1 - alarm_rate / (2 * len(sensors)))
        allowed = sigmas * np.sqrt(np.nanmean(errors**2, axis=0))
        return cls(sensors, own, np.where(exact, 0 if kind.virtual else largest, allowed), exact)

    def excess(self, readings: Array, lower: Array, upper: Array) -> Array:
        """How far each reading lies outside its limits, less its instrument's error."""
        return np.maximum(lower - readings, readings - upper) - self.allowed

    def joined(
        self, readings: Array, band: Sequence[Array], bounds: Array | None, trusted: bool
    ) -> list[Array]:
        """The mean and the limits at these points, made to agree with the readings that there are.

        `bounds` is (2, channels), and holds even against a reading. Exact instruments that are not
        `trusted` only stretch the band, as the others do.
        """
        mean, lower, upper = band
        allowed = self.allowed + _ROUNDING * np.abs(readings)
        least, most = readings - allowed, readings + allowed
        if bounds is not None:
            limits = bounds[:, self.places % bounds.shape[1]]
            readings, least, most = (np.clip(part, *limits) for part in (readings, least, most))
        pinned = ~np.isnan(readings) & (self.exact & trusted)
        return [
            np.where(pinned, readings, mean),
            np.where(pinned, least, np.where(most < lower, most, lower)),
            np.where(pinned, most, np.where(least > upper, least, upper)),
        ]


def _place_of(samples: Samples, sensor: int, truths: Array) -> int | None:
    kind = samples.layout.inputs
    layout = samples.layout
    assert isinstance(kind, Histories)
    readings = samples.inputs[:, -1, sensor].astype(np.float64)
    known = ~np.isnan(readings)
    if known.sum() < 2 or not (spread := readings[known].std()):
        return None
    candidates, stated = _candidates(samples, sensor, truths[known], readings[known])
    differences = np.ma.masked_invalid(truths[:, candidates] - readings[:, None])
    errors = np.sqrt((differences**2).mean(axis=0)).filled(np.inf)
    errors[2 * differences.count(axis=0) < known.sum() / 2] = np.inf
    best, second = np.append(np.sort(errors), np.inf)[:2]
    if stated:
        instrument = kind.instruments[sensor] if kind.instruments else Instrument()
        accepted = best <= max(_NEAR * spread, 2 * np.hypot(instrument.noise, instrument.offset))
    else:
        alone = best <= _NEAR * spread and _TIMES_AS_FAR * best <= second < np.inf
        accepted = alone or best <= _CLOSE * spread
    place = int(candidates[errors.argmin()])
    own = layout.channels[place % len(layout.channels)]
    read = kind.channels[sensor]
    alike = own.units == read.units or not (own.units and read.units)
    return place if accepted and alike else None


def _candidates(
    samples: Samples, sensor: int, truths: Array, readings: Array
) -> tuple[Array, bool]:
    """The places that the sensor may read, and whether its stated position chose them."""
    kind = samples.layout.inputs
    layout = samples.layout
    assert isinstance(kind, Histories)
    channels = len(layout.channels)
    if kind.virtual and sensor < len(kind.positions):
        distances = np.abs(layout.geometry.coordinates - kind.positions[sensor]).sum(axis=1)
        return distances.argmin() * channels + np.arange(channels), True
    few = np.linspace(0, len(readings) - 1, 16).astype(int)  # enough to rule out most places
    distances = np.ma.masked_invalid(np.abs(truths[few] - readings[few, None])).mean(axis=0)
    return np.argsort(distances.filled(np.inf))[:32], False
