"""The window on the page, with all that is known about it."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uq_core import Band
from uq_serve.checks import Checks
from uq_serve.replies import About
from uq_serve.sensor_states import sensor_states
from uq_serve.views import SensorState


@dataclass(frozen=True, eq=False)
class Latest:
    """It is kept as issued, since looking at it must not issue another band."""

    band: Band  # of one window
    about: About
    checks: Checks  # of the held windows up to this one
    advanced: np.datetime64  # the server's clock when the last new reading came
    collected: int | None = None  # steps of the window, while it fills
    incomplete: str = ""  # says which later step too few sensors have reported for
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def disagreeing(self) -> tuple[str, ...]:
        """The sensors that fail the test of `uq verify`."""
        return self.checks.verification.disagreeing if self.checks.verification else ()

    @cached_property
    def sensors(self) -> list[SensorState]:
        """The state of each."""
        return sensor_states(self.checks, self.band, self.collected)
