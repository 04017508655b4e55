"""The readings that the page follows. All that it shows is worked out from what is stored."""

from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np

from uq_core import Band, VirtualSensor
from uq_core.io import Query
from uq_core.sensor import WholeField
from uq_serve import clock, replies
from uq_serve.checks import Checks
from uq_serve.issuing import issue
from uq_serve.latest import Latest
from uq_serve.limits import Refusal
from uq_serve.rolling import Record, dated_step
from uq_serve.store import Held, Store, identity

RECENT_WINDOWS = 100
_RECENT_VALUES = 2**18  # in those windows together, so that checking them stays quick


class Feed:
    """Pushed rows, or for a run without dates, the windows of its last whole-field requests."""

    def __init__(self, sensor: VirtualSensor, path: Path) -> None:
        self.sensor, self.takes_pushes = sensor, dated_step(sensor.layout) is not None
        size = prod(sensor.layout.inputs.shape)
        self.store = Store(
            path, identity(sensor), len(sensor.sensors) if self.takes_pushes else size
        )
        self.latest: Latest | None = None
        self._held = self.store.held  # what `latest` was made from
        self._recent = max(2, min(RECENT_WINDOWS, _RECENT_VALUES // size))

    def refresh(self) -> None:
        """Take up what an earlier process, or another service of this run, has stored."""
        held = self.store.load()
        if held is not self._held:
            if self.takes_pushes:
                held = self.store.held = Record.of(self.sensor, held)
            self._held, self.latest = held, self._latest(held)

    def record(self) -> Record:
        """The pushed rows."""
        self.refresh()
        return self._held if isinstance(self._held, Record) else Record.of(self.sensor)

    def keep(self, record: Record, band: Band) -> None:
        """Store the record and show it. `band` is that of its newest window."""
        latest = self._latest(record, band)
        self.store.save(record)
        self._held, self.latest = record, latest

    def show(self, query: Query, band: Band) -> None:
        """Show the last window of a request, in a run without dates."""
        with suppress(Refusal):
            self.refresh()
        held, row = self._held, query.inputs[-1].reshape(1, -1).astype(np.float64)
        if not np.array_equal(row, held.values[-1:], equal_nan=True):
            now = np.max([clock.now(), *(held.times[-1:] + np.timedelta64(1, "us"))])
            times, values = np.append(held.times, now), np.vstack([held.values, row])
            held = Held(times[-self._recent :], values[-self._recent :], now)
            with suppress(Refusal):  # the request asked for a band, and for nothing to be stored
                self.store.save(held)
        self.latest = self._latest(held, band if len(query) == 1 else None)
        self._held = self.store.held = held

    def _latest(self, held: Held, band: Band | None = None) -> Latest:
        sensor, collected, incomplete = self.sensor, None, ""
        if isinstance(held, Record):
            recent = held.recent(self._recent)
        else:
            recent = Query(held.values.reshape(-1, *sensor.layout.inputs.shape))
        band = band or self._band(recent)
        if isinstance(held, Record):
            if _still_arriving(recent, band):
                earlier = self._band(recent.take(slice(-1)))
                if earlier.has_band[0]:
                    band, recent, incomplete = earlier, recent.take(slice(-1)), _reported(recent)
            collected = _collected(held, recent)
        assert held.advanced is not None
        times = held.times if recent.times is None else recent.times
        about = replies.about(band, sensor.layout.channels, sensor.source)
        checks = Checks(sensor, recent, times)
        return Latest(band, about, checks, held.advanced, collected, incomplete)

    def _band(self, recent: Query) -> Band:
        return issue(self.sensor, recent.take(slice(-1, None)), WholeField(self.sensor.layout))


def _reported(recent: Query) -> str:
    assert recent.times is not None
    reported, time = ~np.isnan(recent.inputs[-1, -1]), replies.time_in_words(recent.times[-1])
    return f"Only {reported.sum()} of {len(reported)} sensors have reported for {time}"


def _still_arriving(recent: Query, band: Band) -> bool:
    """Whether the newest step has readings, but too few for a band."""
    too_few = not band.has_band[0] and band.status[0] != "suspect"
    return too_few and len(recent) > 1 and 0 < np.isnan(recent.inputs[-1, -1]).mean() < 1


def _collected(record: Record, recent: Query) -> int | None:
    """How many of the window's steps have come, if the feed began or came back within it."""
    filled = ~np.isnan(recent.inputs[-1]).all(axis=1)
    if not filled.any():
        young = record.times[-1] - record.times[0] < record.length
        return 0 if young and not np.isnan(record.values).all() else None
    return None if filled[0] else record.steps - int(np.argmax(filled))
