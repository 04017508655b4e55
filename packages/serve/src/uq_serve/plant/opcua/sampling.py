"""What an OPC UA server's values say about the present.

A server reports by exception: a value keeps its old time for as long as it does not change. So a
good value counts as read now, and a frozen one repeats exactly, which the run's own test detects.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from math import isnan, nan

from asyncua import ua

from uq_serve.monitoring.link import Link
from uq_serve.plant.tags import Reading, Rejected, Tag
from uq_serve.readings.rolling import SILENT_STEPS
from uq_serve.readings.snapshots import REACH

_MICROSECOND = timedelta(microseconds=1)
_UNCHANGED = (
    "None of its sensors has changed of late, so their device may be lost. If the plant is really "
    "so steady, raise --silent-after."
)


class Sampler:
    """Turns each poll of the tags into readings. Ages are taken by the server's own clock."""

    def __init__(
        self,
        tags: Sequence[Tag],
        step: int,
        interval: int,
        silent_seconds: float | None,
        link: Link,
    ) -> None:
        """`step` and the `interval` between polls are in microseconds."""
        self._tags = tags
        self._link = link
        self._silence = (1e6 * (silent_seconds or 0) or SILENT_STEPS * step) + interval
        self._lateness = REACH * step + interval
        self._stamps: dict[Tag, datetime | None] = {}
        self._late: set[Tag] = set()
        self._polled: datetime | None = None
        self._has_read = False

    def readings(self, values: Sequence[ua.DataValue], clock: datetime, now: int) -> list[Reading]:
        """Those of one poll, at which the server's clock read `clock` and ours `now`."""
        present = []
        late = []
        ages = []
        for tag, value in zip(self._tags, values, strict=True):
            stamp = value.SourceTimestamp
            age = 0 if stamp is None else (_utc(clock) - _utc(stamp)) // _MICROSECOND
            number = self._number(tag, value)
            if self._stamps.setdefault(tag, stamp) != stamp:
                self._stamps[tag] = stamp
                self._late.discard(tag)
                # It is new, but was measured long ago: the device lags, or is catching up.
                if age > self._lateness + self._unwatched(clock):
                    self._late.add(tag)
                    late.append(Reading(tag.at, now - age, number))
            if tag not in self._late:
                present.append(Reading(tag.at, now, number))
                if not (tag.is_control or isnan(number)):
                    ages.append(age)
        self._polled = clock
        # A server may call its last values good long after it has lost their device.
        if ages and min(ages) > self._silence:
            self._link.up(_UNCHANGED)
            gaps = [reading._replace(value=nan) for reading in present]
            return late + gaps if self._has_read else late
        self._link.up()
        self._has_read |= bool(present)
        return late + present

    def _unwatched(self, clock: datetime) -> int:
        """Since the last poll. What changed during a break in the connection did not come late."""
        return 0 if self._polled is None else (_utc(clock) - _utc(self._polled)) // _MICROSECOND

    def _number(self, tag: Tag, value: ua.DataValue) -> float:
        try:
            if value.StatusCode is not None and not value.StatusCode.is_good():
                raise Rejected("bad quality", f"{tag.name} has the status {value.StatusCode.name}.")
            return tag.value_of(None if value.Value is None else value.Value.Value)
        except Rejected as rejection:
            self._link.reject(rejection.reason, str(rejection))
            return nan


def _utc(time: datetime) -> datetime:
    return time.replace(tzinfo=UTC)
