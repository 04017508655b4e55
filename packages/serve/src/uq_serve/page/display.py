"""What the page asks for: the maps, and the band at one place."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from uq_core import Band
from uq_core.arrays import Array
from uq_core.conformal import PARTS
from uq_core.evaluation import Map, how_many
from uq_serve.limits import Refusal
from uq_serve.messages import views
from uq_serve.messages.replies import as_json, stamp
from uq_serve.page import scales
from uq_serve.page.headings import forecast_times, heading
from uq_serve.page.places import point_named
from uq_serve.readings.shown import Shown
from uq_serve.service import Service
from uq_serve.work_queue import Turns

HISTORY_WINDOWS = 30
_KEPT_PICTURES = 16
_KEPT_VALUES = 2000
_DECISIONS = {"under": "#92c5de", "undecided": "#fee090", "over": "#b2182b"}
_PROMISE = {"can be relied on": "#d1e5f0", "only a guide": "#f4a582"}
_ASSUMED = "constant in training, so the band assumes that it stays so"


class Display:
    """Runs on the queue's one thread. What it keeps for open pages is bounded."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._sensor = service.sensor
        self._layout = service.sensor.layout
        self._pictures: dict[object, views.Picture] = {}
        self._values: dict[object, tuple[Array, Array]] = {}

    def maps(self, channel: int, limit: float | None) -> Turns[bytes]:
        """The reply to `/maps`, with a turn for each picture that must be drawn."""
        shown = self._shown()
        pictures = []
        if shown and shown.band.has_band[0]:
            subjects: list[str | float] = ["field", "width"]
            subjects += [] if shown.band.partly_promised is None else ["promise"]
            for subject in (*subjects, *([] if limit is None else [limit])):
                key = (shown.revision, channel, subject)
                drawn = key not in self._pictures
                if drawn and isinstance(subject, float):
                    self._pictures[key] = self._decisions(shown, channel, subject)
                elif drawn and subject == "promise":
                    self._pictures[key] = self._promise(shown, channel)
                elif drawn:
                    self._pictures[key] = self._field(shown, channel, subject == "width")
                pictures.append(self._pictures[key])
                _trim(self._pictures, _KEPT_PICTURES)
                if drawn:
                    yield
        about = f"{self._layout.channels[channel].name}: {heading(shown, channel)}" if shown else ""
        return as_json(views.Maps(pictures=pictures, subject=about, frame=self._map.frame))

    def place(
        self, where: str | tuple[float, float], channel: int, limit: float | None
    ) -> Turns[bytes]:
        """The reply to `/place`, for typed text or a spot on a map."""
        layout = self._layout
        shown = self._shown()
        point = point_named(layout, where) if isinstance(where, str) else self._map.point_at(*where)
        if shown is None:
            raise Refusal(409, "There are no readings to show yet.")
        band = shown.band
        found = [*(yield from self._history(shown, point)), self._at(band, 0, point)]
        ahead = forecast_times(shown, channel)
        history = [
            views.Value(
                time=stamp(shown.times[back]),
                valid_time=None if ahead is None else stamp(ahead[back]),
                within_promise=bool(within[channel]),
                **dict(zip(PARTS, values[:, channel].tolist(), strict=True)),
            )
            for back, (values, within) in enumerate(found, start=-len(found))
        ]
        side = np.nan if limit is None else self._sides(band, channel, limit)[point]
        notes = {"The field has no value here.": band.masked, f"This was {_ASSUMED}.": band.assumed}
        place = views.Place(
            name=self._map.names(np.array([point]), digits=6)[0],
            channel=layout.channels[channel].name,
            units=layout.channels[channel].units,
            heading=heading(shown, channel),
            limit=limit,
            decision=None if np.isnan(side) else get_args(views.Decision)[int(side)],
            coordinates=layout.geometry.coordinates[point].tolist(),
            spot=self._map.spots(np.array([point]))[0].tolist() if self._map.shown[point] else None,
            note=" ".join(note for note in notes if self._marked(notes[note], channel)[point]),
            history=history,
        )
        return as_json(place)

    @cached_property
    def _map(self) -> Map:
        return Map(self._layout.geometry, self._layout.inputs)

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        return scales.value_ranges(self._sensor), scales.width_ranges(self._sensor)

    def _shown(self) -> Shown | None:
        self._service.feed.refresh()
        return self._service.feed.shown

    def _at(self, band: Band, window: int, point: int) -> tuple[Array, Array]:
        """The (3, channels) band at a point, and whether each channel is within the promise."""
        values = [self._by_point(getattr(band, part)[window])[point] for part in PARTS]
        return np.stack(values), self._by_point(band.promised[window])[point].copy()

    def _by_point(self, field: Array) -> Array:
        return field.reshape(self._layout.geometry.points, -1)

    def _marked(self, marks: Array | None, channel: int) -> Array:
        """One channel of a band's marks, as (points,) booleans."""
        if marks is None:
            return np.zeros(self._layout.geometry.points, dtype=bool)
        return self._by_point(marks)[:, channel]

    def _sides(self, band: Band, channel: int, limit: float) -> Array:
        """(points,): each one's number among the decisions, and NaN outside the field."""
        return np.ma.filled(self._by_point(band.decide(limit))[:, channel] + 1.0, np.nan)

    def _field(self, shown: Shown, channel: int, width: bool) -> views.Picture:
        quantity = self._layout.channels[channel]
        values = self._by_point(shown.band.width if width else shown.band.mean)[:, channel]
        label = f"width of {quantity.label}" if width else quantity.label
        label += ", simulated" if self._sensor.source.simulated else ""
        low, high = self._scales[width][channel].tolist()
        span = f"From {np.fmin.reduce(values):.4g} to {np.fmax.reduce(values):.4g} {quantity.units}"
        return views.Picture(
            title="Width of the band" if width else "The field",
            caption=f"{span.strip()}. {self._map.note}",
            image=self._map.field(values, label, low, high, "magma" if width else "viridis"),
            scale=[low, high],
        )

    def _promise(self, shown: Shown, channel: int) -> views.Picture:
        outside = ~self._by_point(shown.band.promised)[:, channel]
        codes = np.where(self._marked(shown.band.masked, channel), np.nan, outside)
        points = how_many(np.nansum(codes), "point")
        return views.Picture(
            title="Where the promise holds",
            caption=f"At {points}, the band is only a guide. {self._map.note}",
            image=self._map.classes(codes, _PROMISE),
            scale=None,
        )

    def _decisions(self, shown: Shown, channel: int, limit: float) -> views.Picture:
        band = shown.band
        codes = self._sides(band, channel, limit)
        counts = ", ".join(f"{(codes == at).sum():,} {name}" for at, name in enumerate(_DECISIONS))
        units = self._layout.channels[channel].units
        caption = f"Points: {counts}."
        colours = _DECISIONS
        if not band.within_promise[0]:
            caption += " Nothing is decided where the band cannot be relied on."
        assumed = self._marked(band.assumed, channel)
        if band.promised.any() and assumed.any():
            # A pixel takes its points' highest class, so this one must rank below the graver ones.
            codes = codes + (assumed | (codes > 0))
            colours = {"under": colours["under"], "assumed under": "#d9d0e9"} | colours
            caption += f" Where it is assumed, the field was {_ASSUMED}."
        return views.Picture(
            title=f"Against the limit of {limit:.6g} {units}".strip(),
            caption=f"{caption} {self._map.note}",
            image=self._map.classes(codes, colours),
            scale=None,
        )

    def _history(self, shown: Shown, point: int) -> Turns[list[tuple[Array, Array]]]:
        """What `_at` gives for each earlier window."""
        earlier = shown.recent.take(slice(-HISTORY_WINDOWS, -1))
        keys = [
            (point, time, shown.circumstances[0], hashlib.sha256(window.tobytes()).digest())
            for time, window in zip(shown.times[-HISTORY_WINDOWS:-1], earlier.inputs, strict=True)
        ]
        found = {key: self._values[key] for key in keys if key in self._values}
        first = next((at for at, key in enumerate(keys) if key not in found), None)
        if first is not None:
            log = shown.log.take(slice(first - len(keys) - 1))
            query = replace(earlier.take(slice(first, None)), before=log)
            due = iter(keys[first:])
            for band in self._sensor.bands(query, self._sensor.select(query), by_outage=True):
                for window in range(len(band.mean)):
                    found[next(due)] = self._at(band, window, point)
                yield
            self._values.update(found.items())
            _trim(self._values, _KEPT_VALUES)
        return [found[key] for key in keys]


def _trim(kept: dict[object, Any], most: int) -> None:
    for key in list(kept)[:-most]:
        del kept[key]
