"""Handing the inbox's readings to the feed, as a push would."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uq_serve import clock
from uq_serve.monitoring.link import Link
from uq_serve.plant.inbox import Change, Inbox
from uq_serve.plant.stepping import stepping_for
from uq_serve.readings.snapshots import rows_of
from uq_serve.service import Service
from uq_serve.work_queue import WorkQueue


class Relay:
    """A change stays marked until its rows are on disk, so a kill only repeats the work."""

    def __init__(self, service: Service, link: Link) -> None:
        rows = rows_of(service.sensor)
        self._service = service
        self._stepping = stepping_for(rows)
        self._settle_seconds = min(service.limits.settle_seconds, rows.step.seconds / 4)
        self.seconds = self._settle_seconds / 2  # between turns
        periods = self._stepping.periods
        self.inbox = Inbox(service.feed.store, rows, service.limits.keep, periods, link)

    async def turn(self, queue: WorkQueue) -> None:
        """Pass on all that is due."""
        changes = await asyncio.to_thread(self.inbox.changes, self._settle_seconds)
        if any(change.due for change in changes):
            await queue.run(lambda: self.pass_on(changes))

    def pass_on(self, changes: Sequence[Change]) -> None:
        """This runs on the model's thread."""
        held = self._service.feed.dated_rows()
        merged = self._stepping.merged(held, self.inbox, changes)
        if held.dropped is not None:
            kept = merged.times > held.dropped
            merged = replace(merged, times=merged.times[kept], values=merged.values[kept])
        same = np.array_equal(merged.times, held.times)
        if not (same and np.array_equal(merged.values, held.values, equal_nan=True)):
            # A backlog is no sign of a live plant, so a reading counts as having come at its time.
            newest = merged.times[-1] if merged.last_reading is None else merged.last_reading
            came = min(clock.now(), newest if held.step.instants else newest + held.length)
            self._service.keep(held.succeeded_by(merged, self._service.limits.keep, came))
        self.inbox.done([change for change in changes if change.due])
