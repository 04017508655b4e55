"""What the endpoints do. All that needs the model runs on the queue's one thread.

The virtual sensor reads a string as a path, so it is only ever handed arrays and tables.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd

from uq_core import Band, Sensor
from uq_core.arrays import Array
from uq_core.conformal import PARTS, joined
from uq_core.data.forecast import at_one_lead
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io import DatedField
from uq_serve import clock
from uq_serve.limits import MOST_REPLY_VALUES, MOST_WINDOWS, RUN_FOLDER_TROUBLE, Limits, Refusal
from uq_serve.messages import replies, views
from uq_serve.messages.bodies import Predict, Push, Row, TruthBody, Windows, point_columns
from uq_serve.messages.replies import named
from uq_serve.monitoring.conditions import conditions
from uq_serve.monitoring.link import Link
from uq_serve.monitoring.metrics import ServiceMetrics
from uq_serve.readings.feed import Feed
from uq_serve.readings.rolling import DatedRows
from uq_serve.readings.snapshots import rows_of
from uq_serve.readings.store import FILE
from uq_serve.work_queue import Turns

_REASONS = {
    "applied": "",
    "repeated": "This truth was counted before.",
    "skipped": "The window has no band or is from before the run's test period, or the truth has "
    "no value that counts.",
}


class Service:
    """One run's predictions, readings and truths."""

    def __init__(
        self, sensor: Sensor, limits: Limits, store: Path | None = None, connected: bool = False
    ) -> None:
        self.sensor = sensor
        self.limits = limits
        self.metrics = ServiceMetrics(sensor.source.simulated)
        self.links: Sequence[Link] = ()
        self.feed = Feed(sensor, store or sensor.path / FILE, limits, connected)
        # An alarm must be back in the metrics before any request. Trouble shows in `/state`.
        with suppress(Refusal, *RUN_FOLDER_TROUBLE):
            self.feed.refresh()

    def predict(self, body: Predict, binary: bool) -> Turns[bytes]:
        """The reply to `/predict`."""
        query = self._query(body)
        if query.before is None:
            query = self.feed.with_log(query)
        selection = self.sensor.select(query, body.points, body.quantities or ())
        most = max(1, min(MOST_WINDOWS, MOST_REPLY_VALUES // prod(selection.layout.field_shape)))
        if len(query) > most:
            raise InputError(
                f"The request holds {len(query)} windows, but a reply of this kind holds at most "
                f"{most}. Send fewer at a time."
            )
        if body.quantities:  # choosing them may have calibrated them
            yield
        bands = []
        for part in self.sensor.bands(query, selection, by_outage=True):
            bands.append(part)
            if sum(len(each.mean) for each in bands) < len(query):
                yield  # calibrating a new outage is slow, so each has a turn
        band = joined(bands, len(query))
        about = self._counted(band, selection.layout)
        whole = body.points is None and not body.quantities
        if body.show and whole and not self.feed.follows_rows:
            self.feed.show(query)
        if body.quantities:  # a lone quantity keeps its axis too
            band = replace(band, **{p: getattr(band, p).reshape(len(query), -1) for p in PARTS})
        return replies.band_bytes(band, about, binary)

    def push(self, body: Push) -> bytes:
        """The reply to `/readings`, once they are on disk."""
        held = self.feed.dated_rows()
        held = held.pushed(body.rows, body.units, self.limits.keep, clock.now(), body.restart)
        return replies.as_json(replies.Pushed(**dict(self.keep(held)), held_rows=len(held.times)))

    def keep(self, held: DatedRows) -> replies.About:
        """Store these rows in place of those that are held, and issue their newest band."""
        return self._counted(self.feed.keep(held), self.sensor.layout)

    def truth(self, body: TruthBody) -> bytes:
        """The reply to `/truth`, once it is on disk."""
        if body.readings is None and body.rows is None and body.time is None:
            raise InputError("Say which window this is the truth of: give time, rows or readings.")
        query, truth = self._matched(body)
        update = self.sensor.update(query, truth)  # returns once it is on disk
        outcome = "applied" if update.applied else "repeated" if update.repeated else "skipped"
        self.metrics.truths.labels(outcome).inc()
        counted = {"outcome": outcome, "reason": _REASONS[outcome], "coverage": update.coverage}
        return replies.as_json(replies.Counted.model_validate(counted | {"drift": self.drift()}))

    def scraped(self, queue: int) -> bytes:
        """The reply to `/metrics`."""
        links = self.link_states()
        found = conditions(self.feed, links)
        return self.metrics.text(self.feed.shown, found, self.drift(), queue, links)

    def link_states(self) -> list[views.LinkState]:
        """Of the source, and of the broker that is published to."""
        return [link.state() for link in self.links]

    def drift(self) -> replies.Drift:
        """The tracker's state now."""
        drift = self.sensor.drift
        return replies.Drift(
            updates=drift.updates,
            recent_coverage=drift.recent_coverage,
            target=self.sensor.target,
            multiplier=drift.multiplier,
        )

    def description(self) -> bytes:
        """The reply to `/run`."""
        layout = self.sensor.layout
        geometry = layout.geometry
        description = replies.Description(
            guarantee=self.sensor.guarantee,
            simulated=self.sensor.source.simulated,
            source=self.sensor.source.description,
            sensors=named(layout.inputs.channels),
            window_shape=list(layout.inputs.shape),
            takes_pushes=self.feed.takes_pushes,
            channels=named(layout.channels),
            field_shape=list(layout.field_shape),
            axes=named(geometry.axes),
            ticks=[t.tolist() for t in geometry.ticks] if isinstance(geometry, Grid) else None,
            coordinates=None,
        )
        mesh = {} if isinstance(geometry, Grid) else {"coordinates": geometry.coordinates}
        return replies.as_json(description, **mesh)

    def _query(self, body: Windows) -> Observations:
        if sum(given is not None for given in (body.readings, body.rows, body.time)) > 1:
            raise InputError("Give only one of readings, rows and time.")
        if body.readings is not None:
            return self.sensor.query(np.array(body.readings, dtype=np.float64), body.units)
        if body.rows is not None:
            return self._cut(body.rows, body.units)
        if body.units:
            raise InputError("`units` is for readings in this request, but it has none.")
        held = self.feed.dated_rows()
        return self.feed.newest(held) if body.time is None else held.at(np.datetime64(body.time))

    def _cut(self, rows: Sequence[Row], units: str) -> Observations:
        given = rows_of(self.sensor).merged(rows, units)
        first, last = given.times[[0, -1]]
        if last - first > (given.steps + MOST_WINDOWS) * given.length:
            raise InputError(
                f"The rows run from {replies.stamp(first)} to {replies.stamp(last)}, which makes "
                f"over {MOST_WINDOWS} windows. Send a shorter period."
            )
        return given.cut(given.table())

    def _matched(self, body: TruthBody) -> tuple[Observations, Array | pd.DataFrame | DatedField]:
        """The truth, and its windows. For a forecast, `time` is when the truth holds."""
        layout = self.sensor.layout
        if body.time is None or not layout.inputs.leads:
            return self._query(body).take(slice(-1, None)), _true_values(body, layout)
        if body.readings is not None:
            raise InputError("`readings` have no dates, so leave out `time`, or give `rows`.")
        time = np.datetime64(body.time)
        truth = _true_values(body, at_one_lead(layout))
        if body.rows:
            query = self._cut(body.rows, body.units)
        else:
            query, time = self.feed.dated_rows().valid_at(time)
        if isinstance(truth, pd.DataFrame):
            return query, truth.set_axis(pd.DatetimeIndex([time] * len(truth), tz="UTC"))
        return query, DatedField(time, truth)

    def _counted(self, band: Band, layout: Layout) -> replies.About:
        about = replies.about(band, layout.channels, self.sensor.source)
        self.metrics.count_windows(about)
        return about


def _true_values(body: TruthBody, layout: Layout) -> Array | pd.DataFrame:
    whole = body.field is not None and body.points is None and body.values is None
    probed = body.field is None and body.points and len(body.points) == len(body.values or ())
    if not (whole or probed):
        raise InputError("Give either `field`, or `points` with as many `values`.")
    values = np.array(body.field if whole else body.values, dtype=np.float64)
    if values.size != len(layout.channels) * (layout.geometry.points if whole else len(values)):
        raise InputError(
            "With `time`, a truth is the field at that one time. With `readings` or `rows` alone, "
            "it has a value for each lead, as the band does."
        )
    if whole:
        return values
    names = [quantity.name for quantity in (*point_columns(layout), *layout.channels)]
    return pd.DataFrame(np.column_stack([body.points, values]), columns=names)
