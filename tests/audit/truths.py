"""How truth arrives: which values are observed, and by which route they reach the product.

A twin of the run gets the same truths by `plainly`. No route may end differently from that.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import uq_core as uq

from .interfaces import as_json, command, saved, served, stamp
from .registry import Registry
from .timeline import Timeline
from .writing import labelled

FORMS = Registry()
ROUTES = Registry()
FEW_PROBES = 3
_HISTORY = 30  # windows, so that a stuck sensor shows in a parcel of any size, and leads fit


@FORMS.add(weight=5)
def whole_fields(places, harmed, steps, rng):
    """Like each form, return which of the (steps, points) are observed."""
    return np.ones((steps, places), dtype=bool)


@FORMS.add()
def fields_with_gaps(places, harmed, steps, rng):
    return rng.random((steps, places)) > 0.2


@FORMS.add()
def half_of_the_field(places, harmed, steps, rng):
    return np.tile((np.arange(places) < places // 2) == rng.integers(2), (steps, 1))


@FORMS.add(weight=2)
def probe_at_the_fault(places, harmed, steps, rng):
    point = rng.choice(np.flatnonzero(harmed) if harmed.any() else places)
    return np.tile(np.arange(places) == point, (steps, 1))


@FORMS.add(weight=2)
def probes_anywhere(places, harmed, steps, rng):
    points = rng.choice(places, rng.integers(1, FEW_PROBES + 1))
    return np.tile(np.isin(np.arange(places), points), (steps, 1))


@dataclass
class Parcel:
    """The truths of some windows in a row. Dated ones are the fields at the windows' own times."""

    timeline: Timeline
    windows: range
    values: np.ndarray  # (windows, points, channels), NaN where not observed
    dated: bool
    probes: bool  # whether they come as a table of points

    @property
    def world(self):
        return self.timeline.world

    @property
    def times(self) -> pd.DatetimeIndex:
        return self.timeline.times[self.windows.start : self.windows.stop]

    def part(self, start: int, stop: int | None = None) -> "Parcel":
        return replace(self, windows=self.windows[start:stop], values=self.values[start:stop])

    def readings(self):
        if not self.dated:
            return self.timeline.array(self.windows)
        return self.timeline.table(self.windows, history=_HISTORY)

    def array(self) -> np.ndarray:
        channels = self.values.shape[2:] if self.values.shape[2] > 1 else ()
        return self.values.reshape(len(self.values), *self.world.places.shape, *channels)

    def truth(self):
        if self.probes:
            return self._table()
        return labelled(self.world, self.values, time=self.times) if self.dated else self.array()

    def _table(self) -> pd.DataFrame:
        places = self.world.places
        rows, points = np.nonzero(~np.isnan(self.values).all(axis=2))
        columns = np.hstack([places.own[points], self.values[rows, points]])
        index = self.times[rows] if self.dated else pd.Index(rows, name="sample")
        table = pd.DataFrame(columns, index, [*places.axes, *self.world.channels])
        return table if self.dated else table.reset_index()


@ROUTES.add()
def plainly(sensor: uq.VirtualSensor, parcel: Parcel, rng=None):
    sensor.update(parcel.readings(), parcel.truth())


@ROUTES.add()
def by_command(sensor, parcel, rng):
    command("update", sensor, saved(sensor, parcel.readings()), saved(sensor, parcel.truth()))


@ROUTES.add(weight=3)
def by_service(sensor, parcel, rng):
    places = parcel.world.places
    with served(sensor) as service:
        if parcel.dated:
            service.push(parcel.readings(), restart=True)
        for at, values in enumerate(parcel.values):
            if parcel.dated:
                window = {"time": stamp(parcel.times[at])}
            else:
                window = {"readings": as_json(parcel.part(at, at + 1).readings())}
            if parcel.probes:
                seen = ~np.isnan(values).all(axis=1)
                found = values[seen] if values.shape[1] > 1 else values[seen, 0]
                truth = {"points": places.own[seen].tolist(), "values": as_json(found)}
            else:
                truth = {"field": as_json(parcel.array()[at])}
            service.post("/truth", **window, **truth)


@ROUTES.add(lambda supply: supply.dated or supply.predicted_first)
def shuffled(sensor, parcel, rng):
    for at in rng.permutation(len(parcel.values)):
        plainly(sensor, parcel.part(at, at + 1))


@ROUTES.add()
def twice(sensor, parcel, rng):
    plainly(sensor, parcel)
    plainly(sensor, parcel)


def _mistaken(parcel: Parcel) -> Parcel:
    error = np.median(parcel.timeline.trained.reference.field_error())
    return replace(parcel, values=parcel.world.shifted(parcel.values, min(5 * error, 0.7)))


@ROUTES.add()
def corrected(sensor, parcel, rng):
    plainly(sensor, _mistaken(parcel))
    plainly(sensor, parcel)


@ROUTES.add(lambda supply: supply.dated and not supply.world.leads)
def taken_back_and_sent_again(sensor, parcel, rng):
    plainly(sensor, _mistaken(parcel))
    sensor.forget(parcel.times[0], parcel.times[-1])
    plainly(sensor, parcel)


@ROUTES.add(lambda supply: not supply.probes)
def in_two_parts(sensor, parcel, rng):
    first = (np.arange(parcel.world.places.count) % 2 == 0)[:, None]
    for part in (first, ~first):
        plainly(sensor, replace(parcel, values=np.where(part, parcel.values, np.nan)))


@ROUTES.add(lambda supply: supply.world.missing is not None and not supply.whole, weight=8)
def with_the_missing_mark(sensor, parcel, rng):
    marked = np.nan_to_num(parcel.values, nan=parcel.world.missing)
    plainly(sensor, replace(parcel, values=marked))


@ROUTES.add(lambda supply: supply.dated or supply.probes, weight=2)
def in_other_units(sensor, parcel, rng):
    """Kelvin for degrees Celsius, and metres for millimetres."""
    world, truth = parcel.world, parcel.truth()
    lengths = [axis for axis, units in world.places.units.items() if units == "mm"]
    heats = () if world.decades or not world.sites else world.channels
    changes = [(name, "m", 1e-3, 0) for name in lengths]
    changes += [(name, "K", 1, 273.15) for name in heats]
    for name, units, factor, offset in changes:
        if parcel.probes:
            truth[f"{name} [{units}]"] = factor * truth.pop(name) + offset
        else:
            truth[name] = (factor * truth[name] + offset).assign_attrs(units=units)
    sensor.update(parcel.readings(), truth)
