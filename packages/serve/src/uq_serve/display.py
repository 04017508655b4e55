"""What the page asks for: the state, the maps, and the band at one place."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal import PARTS
from uq_core.evaluation import Map
from uq_serve import clock, scales, views
from uq_serve.issuing import issue_in_turns, run_folder
from uq_serve.latest import Latest
from uq_serve.limits import Refusal
from uq_serve.places import point_name, point_named
from uq_serve.replies import as_json, named, stamp
from uq_serve.service import Service
from uq_serve.work_queue import Turns

HISTORY_WINDOWS = 30
_KEPT_PICTURES, _KEPT_VALUES = 16, 2000
_DECISIONS = {"under": "#92c5de", "undecided": "#fee090", "over": "#b2182b"}
_ASSUMED = "constant in training, so the band assumes that it stays so"


class Display:
    """Runs on the queue's one thread. What it keeps for open pages is bounded."""

    def __init__(self, service: Service) -> None:
        self._service, self._sensor, self._layout = service, service.sensor, service.sensor.layout
        self._pictures: dict[object, views.Picture] = {}
        self._values: dict[object, tuple[Array, bool]] = {}

    def state(self) -> bytes:
        """The reply to `/state`."""
        service, layout = self._service, self._layout
        service.feed.refresh()
        latest, drift = service.feed.latest, service.drift()
        conditions, relied_on = service.conditions(drift), self._relied_on()
        about, widths = latest.about if latest else None, []
        if latest and about:
            width = np.ma.masked_invalid(latest.band.width.reshape(-1, len(layout.channels)))
            widths = width.mean(axis=0).tolist()
            if not relied_on:
                about = about.model_copy(update={"guarantee": "NO GUARANTEE: see the conditions."})
        verified = latest.checks.verification if latest else None
        state = views.State(
            name=self._sensor.path.resolve().name,
            simulated=service.source.simulated,
            source=service.source.description,
            channels=named(layout.channels),
            axes=named(layout.geometry.axes),
            conditions=conditions,
            guarantee=about.guarantee if about and relied_on else None,
            sensors=latest.sensors if latest else [],
            verified_windows=verified.windows if verified else None,
            drift=drift,
            latest=about,
            widths=widths,
            pushed=service.feed.takes_pushes,
            age_seconds=clock.seconds_since(latest.advanced) if latest else None,
            revision=f"{latest.revision} {relied_on}" if latest else "",
        )
        return as_json(state)

    def maps(self, channel: int, limit: float | None) -> Turns[bytes]:
        """The reply to `/maps`, with a turn for each picture that must be drawn."""
        latest, relied_on, pictures = self._service.feed.latest, self._relied_on(), []
        if latest and latest.band.has_band[0]:
            for subject in ("field", "width", *([] if limit is None else [(limit, relied_on)])):
                key = (latest.revision, channel, subject)
                drawn = key not in self._pictures
                if drawn and isinstance(subject, tuple):
                    self._pictures[key] = self._decisions(latest, channel, *subject)
                elif drawn:
                    self._pictures[key] = self._field(latest, channel, subject == "width")
                pictures.append(self._pictures[key])
                _trim(self._pictures, _KEPT_PICTURES)
                if drawn:
                    yield
        return as_json(views.Maps(pictures=pictures))

    def place(self, where: str | tuple[float, float], channel: int) -> Turns[bytes]:
        """The reply to `/place`, for typed text or a spot on a map."""
        layout, latest = self._layout, self._service.feed.latest
        point = point_named(layout, where) if isinstance(where, str) else self._map.point_at(*where)
        if latest is None:
            raise Refusal(409, "There is no window to show yet.")
        band = latest.band
        now = np.stack([self._by_point(getattr(band, part))[point] for part in PARTS])
        found = [*(yield from self._history(latest, point)), (now, self._relied_on())]
        history = [
            views.Value(
                time=stamp(time),
                within_promise=within,
                **dict(zip(PARTS, values[:, channel].tolist(), strict=True)),
            )
            for time, (values, within) in zip(
                latest.checks.times[-len(found) :], found, strict=True
            )
        ]
        notes = {"The field has no value here.": band.masked, f"This was {_ASSUMED}.": band.assumed}
        place = views.Place(
            name=point_name(layout, point),
            units=layout.channels[channel].units,
            coordinates=layout.geometry.coordinates[point].tolist(),
            spot=self._map.spots(np.array([point]))[0].tolist() if self._map.shown[point] else None,
            note=" ".join(
                note
                for note, marks in notes.items()
                if marks is not None and self._by_point(marks)[point, channel]
            ),
            history=history,
        )
        return as_json(place)

    @cached_property
    def _map(self) -> Map:
        return Map(self._layout.geometry, self._layout.inputs)

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        with run_folder(self._sensor):
            return scales.value_ranges(self._sensor), scales.width_ranges(self._sensor)

    def _relied_on(self) -> bool:
        latest, conditions = (
            self._service.feed.latest,
            self._service.conditions(self._service.drift()),
        )
        alarmed = any(condition.level == "alarm" for condition in conditions)
        return latest is not None and bool(latest.band.within_promise[0]) and not alarmed

    def _by_point(self, field: Array) -> Array:
        return field.reshape(self._layout.geometry.points, -1)

    def _field(self, latest: Latest, channel: int, width: bool) -> views.Picture:
        band, quantity = latest.band, self._layout.channels[channel]
        values = self._by_point(band.width if width else band.mean)[:, channel]
        label = "width of " * width + quantity.label + ", simulated" * latest.about.simulated
        low, high = self._scales[width][channel].tolist()
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
        return views.Picture(
            title="Width of the band" if width else "The field",
            caption=f"From {least:.4g} to {most:.4g} {quantity.units}".strip()
            + f". {self._map.note}",
            image=self._map.field(values, label, low, high, "magma" if width else "viridis"),
            scale=[low, high],
        )

    def _decisions(
        self, latest: Latest, channel: int, limit: float, relied_on: bool
    ) -> views.Picture:
        band = replace(latest.band, within_promise=np.array([relied_on]))
        codes = np.ma.filled(self._by_point(band.decide(limit))[:, channel] + 1.0, np.nan)
        counts = ", ".join(f"{(codes == at).sum():,} {name}" for at, name in enumerate(_DECISIONS))
        units = self._layout.channels[channel].units
        caption, colours = f"Points: {counts}.", _DECISIONS
        if not relied_on:
            caption += " Nothing is decided while the band cannot be relied on."
        elif band.assumed is not None and self._by_point(band.assumed)[:, channel].any():
            assumed = self._by_point(band.assumed)[:, channel] & (codes == 0)
            # A cell takes its points' highest class, so this one must rank below the graver ones.
            codes = codes + (assumed | (codes > 0))
            colours = {"under": colours["under"], "assumed under": "#d9d0e9"} | colours
            caption += f" Where it is assumed, the field was {_ASSUMED}."
        return views.Picture(
            title=f"Against the limit of {limit:.6g} {units}".strip(),
            caption=f"{caption} {self._map.note}",
            image=self._map.classes(codes, colours),
            scale=None,
        )

    def _history(self, latest: Latest, point: int) -> Turns[list[tuple[Array, bool]]]:
        """Each earlier window's (3, channels) band, and whether it is within the promise."""
        earlier = latest.checks.recent.take(slice(-HISTORY_WINDOWS, -1))
        keys = [
            (point, time, hashlib.sha256(window.tobytes()).digest())
            for time, window in zip(
                latest.checks.times[-HISTORY_WINDOWS:-1], earlier.inputs, strict=True
            )
        ]
        found = {key: self._values[key] for key in keys if key in self._values}
        new = np.flatnonzero([key not in found for key in keys])
        if len(new):
            selection = self._sensor.select(earlier, self._layout.geometry.coordinates[[point]])
            band = yield from issue_in_turns(self._sensor, earlier.take(new), selection)
            for row, at in enumerate(new):
                values = np.stack([getattr(band, part)[row].ravel() for part in PARTS])
                found[keys[at]] = values, bool(band.within_promise[row])
            self._values.update(found.items())
            _trim(self._values, _KEPT_VALUES)
        return [found[key] for key in keys]


def _trim(kept: dict[object, Any], most: int) -> None:
    for key in list(kept)[:-most]:
        del kept[key]
