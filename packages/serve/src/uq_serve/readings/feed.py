"""The readings that the page follows. All that it shows is worked out from what is stored."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from uq_core import Band, VirtualSensor
from uq_core.arrays import Array
from uq_core.conformal import Cause
from uq_core.data.task import Observations
from uq_core.sensor import WholeField
from uq_serve import clock
from uq_serve.checks import Checks
from uq_serve.issuing import issue, run_folder
from uq_serve.limits import Limits, Refusal
from uq_serve.messages import replies
from uq_serve.readings.rolling import SILENT_STEPS, Record, dated_step, step_length
from uq_serve.readings.shown import Latest
from uq_serve.readings.store import Held, Store, identity

RECENT_WINDOWS = 100
_RECENT_VALUES = 2**18  # in those windows together, so that checking them stays quick


class Feed:
    """Pushed rows, or for a run without dates, the windows of its last whole-field requests."""

    def __init__(self, sensor: VirtualSensor, path: Path, limits: Limits) -> None:
        step, size = dated_step(sensor.layout), prod(sensor.layout.inputs.shape)
        self.sensor, self.takes_pushes = sensor, step is not None
        self.store = Store(
            path, identity(sensor), len(sensor.sensors) if self.takes_pushes else size
        )
        self.latest: Latest | None = None
        self._held = self.store.held  # what `latest` was made from
        self._recent = max(2, min(RECENT_WINDOWS, _RECENT_VALUES // size))
        self._silent_seconds = limits.silent_seconds
        if limits.silent_seconds is None and step is not None:
            self._silent_seconds = SILENT_STEPS * float(step_length(step) / np.timedelta64(1, "s"))

    def refresh(self) -> None:
        """Take up what another process has stored, new truths, and a silence that has begun."""
        held = self.store.load()
        if held is not self._held:
            if self.takes_pushes:
                held = self.store.held = Record.of(self.sensor, held)
            self._held, self.latest = held, self._latest(held)
        elif self.is_stale():
            self.latest = self._latest(held)

    def is_stale(self) -> bool:
        """Whether the window on the page would now get another band or another ruling."""
        if (latest := self.latest) is None:
            return False
        return latest.circumstances != self._circumstances(self._held)

    def record(self) -> Record:
        """The pushed rows."""
        held = self.store.load()
        if held is not self._held:
            self.refresh()
        return self._held if isinstance(self._held, Record) else Record.of(self.sensor)

    def newest(self, held: Held) -> Observations:
        """The last window, with its log."""
        return replace(self._log(held).at(-1), silent=self._is_silent(held))

    def with_log(self, query: Observations) -> Observations:
        """What the plant has shown of late bears on any window that is asked about."""
        with suppress(Refusal):  # the request asked for a band, and for nothing that is stored
            if self.store.load() is not self._held:
                self.refresh()
        held = self._held
        if not len(held.times):
            return query
        if isinstance(held, Record):
            in_order = query.in_order or len(query) == 1
            return replace(query.after(held.before(query)), in_order=in_order)
        end = len(held.times) - len(query) * self._is_last(query)
        start = max(0, end + len(query) - self._recent)
        return replace(query, before=self._log(held).take(slice(start, end)))

    def keep(self, record: Record) -> Band:
        """Store the record and show it. Return the band of its newest window."""
        circumstances = self._circumstances(record)
        band = self._band(self.newest(record))
        latest = self._latest(record, band, circumstances)
        self.store.save(record)
        self._held, self.latest = record, latest
        return band

    def show(self, query: Observations) -> None:
        """Hold the windows of a request and show the last, in a run without dates."""
        held = self._held
        if not self._is_last(query):
            tick = np.timedelta64(1, "us")
            now = np.max([clock.now(), *(held.times[-1:] + tick)]) + tick * np.arange(len(query))
            times = np.append(held.times, now)[-self._recent :]
            values = np.vstack([held.values, _as_rows(query)])[-self._recent :]
            held = Held(times, values, now[0])
            with suppress(Refusal):
                self.store.save(held)
            self.latest = self._latest(held)
            self._held = self.store.held = held

    def _is_last(self, query: Observations) -> bool:
        """Whether these windows were the last to be held, and so are only asked for again."""
        return np.array_equal(_as_rows(query), self._held.values[-len(query) :], equal_nan=True)

    def _log(self, held: Held) -> Observations:
        if isinstance(held, Record):
            return held.log()
        return Observations(held.values.reshape(-1, *self.sensor.layout.inputs.shape))

    def _is_silent(self, held: Held) -> bool:
        if isinstance(held, Record) and held.only_controls:
            return True
        allowed, advanced = self._silent_seconds, held.advanced
        return (
            allowed is not None and advanced is not None and clock.seconds_since(advanced) > allowed
        )

    def _circumstances(self, held: Held) -> tuple[str, bool]:
        with run_folder(self.sensor):
            return self.sensor.revision, self._is_silent(held)

    def _latest(
        self, held: Held, band: Band | None = None, circumstances: tuple[str, bool] | None = None
    ) -> Latest:
        sensor, collected, incomplete = self.sensor, None, ""
        circumstances = circumstances or self._circumstances(held)
        log, band = self._log(held), band or self._band(self.newest(held))
        if isinstance(held, Record):
            if _still_arriving(log, band):
                earlier = self._band(replace(log.at(-2), silent=circumstances[1]))
                if earlier.has_band[0]:
                    band, log, incomplete = earlier, log.take(slice(-1)), _reported(log)
            collected = _collected(held, log)
        recent = log.take(slice(-self._recent, None))
        assert held.advanced is not None
        times = held.times[-len(recent) :] if recent.times is None else recent.times
        about = replies.about(band, sensor.layout.channels, sensor.source)
        checks = Checks(sensor, recent, times)
        return Latest(band, about, log, checks, held.advanced, circumstances, collected, incomplete)

    def _band(self, query: Observations) -> Band:
        return issue(self.sensor, query, WholeField(self.sensor.layout))


def _as_rows(query: Observations) -> Array:
    return query.inputs.reshape(len(query), -1).astype(np.float64)


def _reported(recent: Observations) -> str:
    assert recent.times is not None
    reported, time = ~np.isnan(recent.inputs[-1, -1]), replies.time_in_words(recent.times[-1])
    return f"Only {reported.sum()} of {len(reported)} sensors have reported for {time}"


def _still_arriving(recent: Observations, band: Band) -> bool:
    """Whether the newest step has readings, but too few for a band."""
    too_few = any(reason.cause is Cause.TOO_LITTLE_LEFT for reason in band.causes[0])
    return too_few and len(recent) > 1 and 0 < np.isnan(recent.inputs[-1, -1]).mean() < 1


def _collected(record: Record, recent: Observations) -> int | None:
    """How many of the window's steps have come, if the feed began or came back within it."""
    filled = ~np.isnan(recent.inputs[-1]).all(axis=1)
    if not filled.any():
        young = record.times[-1] - record.times[0] < record.length
        return 0 if young and not np.isnan(record.values).all() else None
    return None if filled[0] else record.steps - int(np.argmax(filled))
