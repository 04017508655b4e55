"""Which readings of a window count as missing."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from uq_core.arrays import Array

LEAST_SHARE_PRESENT = 0.25


@dataclass(frozen=True)
class Outage:
    """Whole sensors, and single (step, sensor) readings. Bands are calibrated for each outage."""

    sensors: frozenset[int] = frozenset()
    readings: frozenset[tuple[int, int]] = frozenset()
    undated: bool = False  # the readings lack the dates that the model's calendar terms need

    def mask(self, shape: tuple[int, ...]) -> Array:
        """In the shape of one window: True where missing."""
        mask = np.zeros(shape, dtype=bool)
        mask[..., list(self.sensors)] = True
        for reading in self.readings:
            mask[reading] = True
        return mask

    def without(self, sensors: tuple[int, ...]) -> "Outage":
        """This outage, with those sensors lost as well."""
        return replace(self, sensors=self.sensors.union(sensors))


INTACT = Outage()
UNDATED = Outage(undated=True)


def sensors_needed(sensors: int) -> int:
    return ceil(LEAST_SHARE_PRESENT * sensors)


def outage_of(gaps: Array, measured: Array) -> Outage | None:
    """Return the outage for (steps, sensors) gaps, or None if too little is left.

    A sensor with any gap is dropped for the whole window, which keeps the outages few. Where that
    would leave under half of the sensors, as after a day with no rows, only the gaps are dropped.
    Inputs that are not `measured`, such as controls, stand in for no sensor and may have no gap.
    """
    if gaps[:, ~measured].any():
        return None
    steps = len(gaps)
    sensors = int(measured.sum())
    gapped = gaps.any(axis=0)
    absent = gaps.all(axis=0)
    if 2 * gapped.sum() <= sensors:
        return Outage(frozenset(np.flatnonzero(gapped).tolist()))
    enough = (~gaps & measured).sum(axis=1) >= sensors_needed(sensors)
    if not enough[-1] or 2 * enough.sum() < steps:
        return None
    readings = frozenset((step, at) for step, at in np.argwhere(gaps & ~absent).tolist())
    return Outage(frozenset(np.flatnonzero(absent).tolist()), readings)
