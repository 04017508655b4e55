"""The window on the page, with all that is known about it."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uq_core import Band, InputError, Sensor
from uq_core.arrays import Array
from uq_core.conformal import Cause, Reason
from uq_core.data.task import Observations
from uq_core.sensor import Verification
from uq_serve.messages import replies

VERIFIED_WINDOWS = 50
_MOST_STEPS_TRIED = 32


@dataclass(frozen=True, eq=False)
class Shown:
    """It is issued again only if its circumstances change. Checks are made when first needed."""

    sensor: Sensor
    band: Band  # of one window
    newest: Band  # the same, unless a later step is `incomplete`
    log: Observations  # the held windows up to this one, oldest first
    recent: Observations  # the last of those
    times: Array  # of each recent window; without dates, when it was asked for
    advanced: np.datetime64  # the server's clock when the last new reading came
    circumstances: tuple[str, bool]  # the revision of the truths, and whether the feed is silent
    collected: int | None  # steps of the window, while it fills
    incomplete: str  # says which later step too few sensors have reported for
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @cached_property
    def about(self) -> replies.About:
        """All of its band but the numbers."""
        return replies.about(self.band, self.sensor.layout.channels, self.sensor.source)

    @property
    def disagreement(self) -> Reason | None:
        """What the test of `uq verify` has found. Its facts name any sensors that seem repaired."""
        return next((own for own in self.band.causes[0] if own.cause is Cause.UNLIKE_PLANT), None)

    @property
    def disagreeing(self) -> tuple[str, ...]:
        """The sensors that fail that test."""
        return self.disagreement.sensors if self.disagreement else ()

    @cached_property
    def aside(self) -> Array:
        """(recent windows, sensors): whether each was set aside."""
        sensors = range(len(self.sensor.sensors))
        findings = self.sensor.checked(self.recent)[1]
        return np.array([[at in found.faulty for at in sensors] for found in findings])

    @cached_property
    def verification(self) -> Verification | None:
        """The figures of `uq verify`, where the run has that test and there are enough windows."""
        try:
            return self.sensor.verify(self.recent.take(slice(-VERIFIED_WINDOWS, None)))
        except InputError:
            return None

    def sound_steps(self, at: int) -> int:
        """How many of a sensor's last readings pass the check, with its earlier ones replaced."""
        readings = self.recent.inputs[-1, :, at]
        if self.recent.times is None or not np.abs(np.diff(readings[-2:])).sum() > 0:
            return 0  # the newest is frozen, a gap, or the only one
        completed = self.sensor.checked(self.recent.take(slice(-1, None)))[0]
        trials = np.repeat(completed, min(len(readings) - 1, _MOST_STEPS_TRIED), axis=0)
        for count, trial in enumerate(trials, start=1):
            trial[-count:, at] = readings[-count:]
        findings = self.sensor.checked(Observations(trials))[1]
        passed = [found.usable and found.score <= 1 and not found.missing for found in findings]
        return [*passed, False].index(False)
