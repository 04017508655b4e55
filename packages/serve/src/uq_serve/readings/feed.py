"""The readings that the page follows. All that it shows is worked out from what is stored."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from uq_core import Band, Sensor
from uq_core.arrays import Array
from uq_core.conformal import Cause, joined
from uq_core.data.task import Observations
from uq_serve import clock
from uq_serve.limits import RUN_FOLDER_TROUBLE, Limits, Refusal
from uq_serve.messages import replies
from uq_serve.readings.cadence import live_step
from uq_serve.readings.rolling import SILENT_STEPS, DatedRows
from uq_serve.readings.shown import Shown
from uq_serve.readings.snapshots import rows_of
from uq_serve.readings.store import Held, Store, identity

RECENT_WINDOWS = 100
_RECENT_VALUES = 2**18  # in those windows together, so that checking them stays quick


class Feed:
    """Pushed rows. Until a run without dates has any, the windows of its whole-field requests.

    Args:
        connected: whether a source feeds it, so that no request may take over the page.
    """

    def __init__(self, sensor: Sensor, path: Path, limits: Limits, connected: bool = False) -> None:
        step = sensor.layout.inputs.step
        size = prod(sensor.layout.inputs.shape)
        self.sensor = sensor
        self.takes_pushes = live_step(sensor.layout) is not None
        self.store = Store(path, identity(sensor), size)
        self._dated = step is not None and step.dated
        self._connected = connected
        self.shown: Shown | None = None
        self._held = self.store.held  # what `shown` was made from
        self._loaded = self._held  # the same, unless what is stored is of no use
        self._recent = max(2, min(RECENT_WINDOWS, _RECENT_VALUES // size))
        self._silent_seconds = limits.silent_seconds

    @property
    def follows_rows(self) -> bool:
        """Whether the page is kept for dated rows, and so shows no requests."""
        return self._dated or self._connected or isinstance(self._held, DatedRows)

    def refresh(self) -> None:
        """Take up what another process has stored, new truths, and a silence that has begun."""
        if not self._take_up() and self.is_stale():
            self.shown = self._shown(self._held)

    def is_stale(self) -> bool:
        """Whether the window on the page would now get another band or another ruling."""
        shown = self.shown
        return shown is not None and shown.circumstances != self._circumstances(self._held)

    def dated_rows(self) -> DatedRows:
        """The pushed rows."""
        self._take_up()
        return self._held if isinstance(self._held, DatedRows) else rows_of(self.sensor)

    def newest(self, held: Held) -> Observations:
        """The last window, with its log."""
        return replace(self._log(held).at(-1), silent=self._is_silent(held))

    def with_log(self, query: Observations) -> Observations:
        """What the plant has shown of late bears on any window that is asked about."""
        # The request asked for a band, and for nothing that is stored.
        with suppress(Refusal, *RUN_FOLDER_TROUBLE):
            self._take_up()
        held = self._held
        if not len(held.times):
            return query
        if isinstance(held, DatedRows):
            in_order = query.in_order or len(query) == 1
            log = held.before(query)
            # A network's windows may be of other stations, whose repeats do not continue these.
            alike = log.inputs.shape[1:] == query.inputs.shape[1:]
            return replace(
                query.after(log) if alike else replace(query, before=log), in_order=in_order
            )
        end = len(held.times) - (len(query) if self._is_last(query) else 0)
        start = max(0, end + len(query) - self._recent)
        return replace(query, before=self._log(held).take(slice(start, end)))

    def keep(self, rows: DatedRows) -> Band:
        """Store the rows and show them. Return the band of their newest window."""
        shown = self._shown(rows)
        self.store.save(rows)
        self._held = self._loaded = rows
        self.shown = shown
        return shown.newest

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
                # A plant's rows outlast a start without --step.
                if not self._loaded.dated:
                    self.store.save(held)
                self._loaded = self.store.held
            self.shown = self._shown(held)
            self._held = held

    def _take_up(self) -> bool:
        """Show what another process has stored, and return whether there was any."""
        held = self.store.load()
        if held is self._loaded:
            return False
        # Early releases did not mark rows as dated, since only dated runs had any.
        if self._dated or (held.dated and self.takes_pushes):
            held = self.store.held = rows_of(self.sensor, held)
        elif held.dated or self._connected:  # the service was started with other options then
            self._loaded = held
            return False
        self.shown = self._shown(held)
        self._held = self._loaded = held
        return True

    def _is_last(self, query: Observations) -> bool:
        """Whether these windows were the last to be held, and so are only asked for again."""
        return np.array_equal(_as_rows(query), self._held.values[-len(query) :], equal_nan=True)

    def _log(self, held: Held) -> Observations:
        if isinstance(held, DatedRows):
            return held.log()
        return Observations(held.values.reshape(-1, *self.sensor.layout.inputs.shape))

    def _is_silent(self, held: Held) -> bool:
        if isinstance(held, DatedRows) and held.only_controls:
            return True
        allowed = self._silent_seconds
        if allowed is None and isinstance(held, DatedRows):
            allowed = SILENT_STEPS * float(held.length / np.timedelta64(1, "s"))
        if allowed is None or held.advanced is None:
            return False
        return clock.seconds_since(held.advanced) > allowed

    def _circumstances(self, held: Held) -> tuple[str, bool]:
        return self.sensor.revision, self._is_silent(held)

    def _shown(self, held: Held) -> Shown:
        assert held.advanced is not None
        circumstances = self._circumstances(held)
        log = self._log(held)
        band = newest = self._band(self.newest(held))
        incomplete = ""
        if isinstance(held, DatedRows) and _still_arriving(log, newest):
            earlier = self._band(replace(log.at(-2), silent=circumstances[1]))
            if earlier.has_band[0]:
                incomplete = _reported(log)
                band = earlier
                log = log.take(slice(-1))
        recent = log.take(slice(-self._recent, None))
        return Shown(
            self.sensor,
            band,
            newest,
            log,
            recent,
            times=held.times[-len(recent) :] if recent.times is None else recent.times,
            advanced=held.advanced,
            circumstances=circumstances,
            collected=_collected(held, log) if isinstance(held, DatedRows) else None,
            incomplete=incomplete,
        )

    def _band(self, query: Observations) -> Band:
        return joined(self.sensor.bands(query, self.sensor.select(query)), len(query))


def _as_rows(query: Observations) -> Array:
    return query.inputs.reshape(len(query), -1).astype(np.float64)


def _reported(recent: Observations) -> str:
    assert recent.times is not None
    reported = ~np.isnan(recent.inputs[-1, -1])
    time = replies.time_in_words(recent.times[-1])
    return f"Only {reported.sum()} of {len(reported)} sensors have reported for {time}"


def _still_arriving(recent: Observations, band: Band) -> bool:
    """Whether the newest step has readings, but too few for a band."""
    too_few = any(reason.cause is Cause.TOO_LITTLE_LEFT for reason in band.causes[0])
    return too_few and len(recent) > 1 and 0 < np.isnan(recent.inputs[-1, -1]).mean() < 1


def _collected(rows: DatedRows, recent: Observations) -> int | None:
    """How many of the window's steps have come, if the feed began or came back within it."""
    filled = ~np.isnan(recent.inputs[-1]).all(axis=1)
    if not filled.any():
        young = rows.times[-1] - rows.times[0] < rows.length
        return 0 if young and not np.isnan(rows.values).all() else None
    return None if filled[0] else rows.steps - int(np.argmax(filled))
