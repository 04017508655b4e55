"""The window on the page, with all that is known about it."""

import secrets
from dataclasses import dataclass, field

import numpy as np

from uq_core import Band
from uq_core.io import Query
from uq_core.sensor import Verification
from uq_serve.replies import About
from uq_serve.views import SensorState


@dataclass(frozen=True, eq=False)
class Latest:
    """It is kept as issued, since looking at it must not issue another band."""

    band: Band  # of one window
    about: About
    recent: Query  # the held windows up to this one, oldest first
    times: list[str]  # of each of them; without dates, when it was asked for
    advanced: np.datetime64  # the server's clock when the last new reading came
    sensors: list[SensorState]
    collected: int | None = None  # steps of the window, while it fills
    incomplete: str = ""  # says which later step too few sensors have reported for
    verification: Verification | None = None  # where there are enough windows for that test
    revision: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def disagreeing(self) -> tuple[str, ...]:
        """The sensors that fail the test of `uq verify`."""
        return self.verification.disagreeing if self.verification else ()
