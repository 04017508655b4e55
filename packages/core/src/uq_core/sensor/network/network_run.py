"""All that a network's run folder needs in order to predict."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.guarantee import Basis, Guarantee
from uq_core.conformal.level import Level, percent
from uq_core.data.network import NetworkLayout
from uq_core.evaluation.verdict import amount
from uq_core.models.kriging.place_model import PlaceModel
from uq_core.sensor.records import History, ModelRecord


@dataclass(frozen=True, eq=False)
class Usual:
    """What the record showed, with room to spare. Beyond it, nothing has tested the band."""

    reach: Array  # (): from a place to the nearest station that reports, in features
    fewest: Array  # (): stations that report at one step
    static: Array  # (2, columns after the position): the least and the greatest
    varying: Array  # (2, varying covariates)
    levels: Array  # (2,): of a step's mean reading, on the model's scale
    amplitude: Array  # ()
    surprises: Array  # the largest of each step, ascending
    surprise: Array  # (): beyond which a reading is set aside
    repeats: Array  # (2,): of one station's reading, and of most stations' at once
    medians: Array  # (stations,) of the readings; NaN for one that never reported
    span: Array  # (2,): of nearly all readings


@dataclass(frozen=True, eq=False)
class NetworkRun:
    """A model of places, and the multiple of its deviation that keeps the promise."""

    record: ModelRecord
    history: History
    layout: NetworkLayout
    model: PlaceModel
    usual: Usual
    alpha: float
    sites: int  # that were left out to calibrate it
    threshold: float

    @property
    def guarantee(self) -> Guarantee:
        """For the values that are within the promise."""
        claim = (
            f"a new station's readings lie within the band {percent(1 - self.alpha)} of the time"
        )
        return Guarantee(Basis.SITES, claim, Level(self.alpha), self.sites, rate=1 - self.alpha)

    @property
    def reach(self) -> str:
        """How far from a station that reports the promise extends, with units."""
        frame = self.model.scales.frame
        units = "km" if frame.on_sphere else self.layout.fixed[0].units
        return amount(float(self.usual.reach * frame.spread[0]), units)

    @property
    def ranges(self) -> dict[int, Array]:
        """The two ends of the promise, for each column that is no part of the position."""
        return dict(zip(self.model.scales.frame.others.tolist(), self.usual.static.T, strict=True))

    def interval(
        self,
        centre: Array,
        deviation: Array,
        threshold: Array | float,
        negative: Array | bool = False,
        out: Array | None = None,
    ) -> Array:
        """The mean and the limits in physical units, as (3, steps, places).

        Args:
            negative: (steps, 1), where a station reads under 0, so that an amount can be too.
            out: takes the result. It may be more precise, and then meets stated bounds exactly.
        """
        power = self.model.scales.power
        half = threshold * deviation
        found = np.empty((3, *centre.shape), centre.dtype) if out is None else out
        found[0] = power.mean(centre, np.minimum(deviation, half))
        found[1] = lower = power.inverse(centre - half)
        found[2] = power.inverse(centre + half)
        low = self.layout.lower_bound
        if low is None and power.unit and (lower < 0).any():
            np.maximum(found, np.where(negative, -np.inf, 0).astype(found.dtype), out=found)
        if low is not None or self.layout.upper_bound is not None:
            np.clip(found, low, self.layout.upper_bound, out=found)
        return found
