"""What the input checks say of the recent windows. None of it needs the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uq_core import InputError, VirtualSensor
from uq_core.arrays import Array
from uq_core.data.task import Observations
from uq_core.sensor import Verification

VERIFIED_WINDOWS = 50
_MOST_STEPS_TRIED = 32


@dataclass(frozen=True, eq=False)
class Checks:
    """Of the windows up to the one on the page, oldest first. Each is made when first needed."""

    sensor: VirtualSensor
    recent: Observations
    times: Array  # of each window; without dates, when it was asked for

    @cached_property
    def aside(self) -> Array:
        """(windows, sensors): whether each was set aside."""
        aside = np.zeros((len(self.recent), len(self.sensor.sensors)), dtype=bool)
        for flags, finding in zip(aside, self.sensor.checked(self.recent)[1], strict=True):
            flags[list(finding.faulty)] = True
        return aside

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
