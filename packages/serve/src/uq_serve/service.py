"""What the endpoints do. All but `drift` and `description` run on the queue's one thread.

The virtual sensor reads a string as a path, so it is only ever handed arrays and tables.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
import pandas as pd

from uq_core import Band, VirtualSensor
from uq_core.arrays import Array
from uq_core.conformal import PARTS, joined
from uq_core.data.geometry import Grid
from uq_core.errors import InputError, RunFolderError
from uq_core.io import Query
from uq_core.sensor import Selection, WholeField
from uq_serve import replies
from uq_serve.bodies import Predict, Push, Truth, Windows
from uq_serve.limits import MOST_REPLY_VALUES, MOST_WINDOWS, Limits, Refusal
from uq_serve.metrics import Metrics
from uq_serve.picture import picture
from uq_serve.replies import About, named
from uq_serve.rolling import Record, dated_step

_REASONS = {
    "applied": "",
    "repeated": "A truth for this window was counted before.",
    "skipped": "The window has no band or is from before the run's test period, or the truth has "
    "no value where the field varies.",
}


@dataclass(frozen=True, eq=False)
class Latest:
    """The band on show. It is kept as issued, since looking at it must not issue another."""

    band: Band
    about: About
    issued: float = field(default_factory=time.monotonic)
    pictures: dict[int, str] = field(default_factory=dict)


class Service:
    def __init__(self, sensor: VirtualSensor, limits: Limits) -> None:
        self.sensor, self.limits, self.source = sensor, limits, sensor.source
        self.metrics = Metrics(sensor.sensors, self.source.simulated)
        self._record: Record | None = None
        self._latest: Latest | None = None

    def predict(self, body: Predict, binary: bool) -> bytes:
        query = self._query(body)
        with self._folder():
            selection = self.sensor.select(query, body.points, body.quantities or ())
        most = max(1, min(MOST_WINDOWS, MOST_REPLY_VALUES // prod(selection.layout.field_shape)))
        if len(query) > most:
            raise InputError(
                f"The request holds {len(query)} windows, but a reply of this kind holds at most "
                f"{most}. Send fewer at a time."
            )
        band, about = self._issue(query, selection)
        # A question about some other day must not displace a live feed.
        if isinstance(selection, WholeField) and self._record is None:
            self._show(band, about)
        if body.quantities:  # a lone quantity keeps its axis too
            band = replace(band, **{p: getattr(band, p).reshape(len(query), -1) for p in PARTS})
        return replies.band_bytes(band, about, binary)

    def push(self, body: Push) -> bytes:
        now = np.datetime64(time.time_ns() // 1000, "us")
        record = self._held().pushed(body.rows, body.units, self.limits.keep, now, body.restart)
        band, about = self._issue(record.newest(), WholeField(self.sensor.layout))
        self._record = record
        self._show(band, about)
        return replies.as_json(replies.Pushed(**dict(about), held_rows=len(record.times)))

    def truth(self, body: Truth) -> bytes:
        if body.readings is None and body.rows is None and body.time is None:
            raise InputError("Say which window this is the truth of: give time, rows or readings.")
        query, truth = self._query(body).take(slice(-1, None)), self._true_values(body)
        with self._folder():
            update = self.sensor.update(query, truth)  # returns once it is on disk
        outcome = "applied" if update.applied else "repeated" if update.repeated else "skipped"
        self.metrics.truths.labels(outcome).inc()
        counted = {"outcome": outcome, "reason": _REASONS[outcome], "coverage": update.coverage}
        return replies.as_json(replies.Counted.model_validate(counted | {"drift": self.drift()}))

    def state(self, channel: int) -> bytes:
        latest, layout = self._latest, self.sensor.layout
        if latest and latest.about.windows[0].has_band and channel not in latest.pictures:
            latest.pictures[channel] = picture(latest.band, layout, channel, self.source.simulated)
        state = replies.State(
            name=self.sensor.path.resolve().name,
            simulated=self.source.simulated,
            source=self.source.description,
            sensors=list(self.sensor.sensors),
            channels=named(layout.channels),
            drift=self.drift(),
            latest=latest.about if latest else None,
            pushed=self._record is not None,
            age_seconds=time.monotonic() - latest.issued if latest else None,
            picture=latest.pictures.get(channel) if latest else None,
        )
        return replies.as_json(state)

    def drift(self) -> replies.Drift:
        with self._folder():
            drift = self.sensor.drift
        return replies.Drift(
            updates=drift.updates,
            recent_coverage=drift.recent_coverage,
            target=1 - self.sensor.run.risk,
            multiplier=drift.multiplier,
        )

    def description(self) -> bytes:
        layout, geometry = self.sensor.layout, self.sensor.layout.geometry
        with self._folder():
            guarantee = self.sensor.guarantee
        description = replies.Description(
            guarantee=guarantee,
            simulated=self.source.simulated,
            source=self.source.description,
            sensors=named(layout.inputs.channels),
            window_shape=list(layout.inputs.shape),
            takes_pushes=dated_step(layout) is not None,
            channels=named(layout.channels),
            field_shape=list(layout.field_shape),
            axes=named(geometry.axes),
            ticks=[t.tolist() for t in geometry.ticks] if isinstance(geometry, Grid) else None,
            coordinates=None,
        )
        mesh = {} if isinstance(geometry, Grid) else {"coordinates": geometry.coordinates}
        return replies.as_json(description, **mesh)

    def _held(self) -> Record:
        return self._record or Record.empty(self.sensor)

    def _query(self, body: Windows) -> Query:
        if sum(given is not None for given in (body.readings, body.rows, body.time)) > 1:
            raise InputError("Give only one of readings, rows and time.")
        if body.readings is not None:
            return self.sensor.query(np.array(body.readings, dtype=np.float64), body.units)
        if body.rows is None:
            if body.units:
                raise InputError("`units` is for readings in this request, but it has none.")
            held = self._held()
            return held.newest() if body.time is None else held.at(np.datetime64(body.time))
        record = Record.empty(self.sensor).merged(body.rows, body.units)
        first, last = record.times[[0, -1]]
        if last - first > (record.steps + MOST_WINDOWS) * record.length:
            raise InputError(
                f"The rows run from {replies.stamp(first)} to {replies.stamp(last)}, which makes "
                f"over {MOST_WINDOWS} windows. Send a shorter period."
            )
        return self.sensor.query(record.table())

    def _true_values(self, body: Truth) -> Array | pd.DataFrame:
        if body.field is not None and body.points is None and body.values is None:
            return np.array(body.field, dtype=np.float64)
        if body.field is not None or not body.points or len(body.points) != len(body.values or ()):
            raise InputError("Give either `field`, or `points` with as many `values`.")
        layout = self.sensor.layout
        names = [quantity.name for quantity in (*layout.geometry.axes, *layout.channels)]
        table = np.column_stack([body.points, np.array(body.values, dtype=np.float64)])
        return pd.DataFrame(table, columns=names)

    def _issue(self, query: Query, selection: Selection) -> tuple[Band, About]:
        with self._folder():
            band = joined(self.sensor.bands(query, selection), len(query))
        about = replies.about(band, selection.layout.channels, self.source)
        self.metrics.count_windows(about)
        return band, about

    def _show(self, band: Band, about: About) -> None:
        last = Band(band.mean[-1:], band.lower[-1:], band.upper[-1:], band.promise)
        self._latest = Latest(last, about.model_copy(update={"windows": about.windows[-1:]}))
        self.metrics.show_latest(self._latest.about)

    @contextmanager
    def _folder(self) -> Iterator[None]:
        """Trouble with the run folder is not the client's fault, and its path is not theirs."""
        try:
            yield
        except (RunFolderError, OSError) as error:
            folder = str(self.sensor.path.resolve())
            raise Refusal(503, str(error).replace(folder, "RUN")) from None
