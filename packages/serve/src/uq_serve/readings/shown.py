"""The window on the page, with all that is known about it."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uq_core import Band
from uq_core.conformal import Cause
from uq_core.data.task import Observations
from uq_serve.checks import Checks
from uq_serve.messages.replies import About
from uq_serve.messages.views import SensorState
from uq_serve.monitoring.sensor_states import sensor_states


@dataclass(frozen=True, eq=False)
class Latest:
    """It is issued again only if its circumstances change."""

    band: Band  # of one window
    about: About
    log: Observations  # the held windows up to this one
    checks: Checks  # of the last of those
    advanced: np.datetime64  # the server's clock when the last new reading came
    circumstances: tuple[str, bool]  # the revision of the truths, and whether the feed is silent
    collected: int | None = None  # steps of the window, while it fills
    incomplete: str = ""  # says which later step too few sensors have reported for
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def disagreeing(self) -> tuple[str, ...]:
        """The sensors that fail the test of `uq verify`."""
        unlike = (each for each in self.band.causes[0] if each.cause is Cause.UNLIKE_PLANT)
        return next((reason.sensors for reason in unlike), ())

    @cached_property
    def sensors(self) -> list[SensorState]:
        """The state of each."""
        return sensor_states(self.checks, self.band, self.collected, self.disagreeing)
