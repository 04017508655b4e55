"""The health of a connection to the plant. Its own thread writes it, and any other may read it."""

import logging
from typing import Literal, get_args

import numpy as np

from uq_serve import clock
from uq_serve.messages.views import LinkState, Rejection

_log = logging.getLogger("uq_serve")


class Link:
    """What the page and the metrics say of a source or a publisher."""

    def __init__(self, role: Literal["source", "publisher"], address: str) -> None:
        self._role = role
        self._address = address
        self._connected = False
        self._troubles = {"connection": "It has not answered yet.", "service": ""}
        self._messages = 0
        self._last: np.datetime64 | None = None
        self._rejected = dict.fromkeys(get_args(Rejection) if role == "source" else (), 0)
        self._last_rejected = ""

    def up(self, trouble: str = "") -> None:
        """It is connected, and works unless there is `trouble`."""
        self._connected = True
        self._note("connection", trouble)

    def down(self, trouble: str) -> None:
        """It is not connected, for this reason."""
        self._connected = False
        self._note("connection", trouble)

    def held_up(self, trouble: str) -> None:
        """Say why the service cannot do its own part, or with no words, that it can again."""
        self._note("service", trouble)

    def count(self, messages: int = 1) -> None:
        """These were just taken or published."""
        self._messages += messages
        self._last = clock.now()

    def reject(self, reason: Rejection, words: str) -> None:
        """Only the first of each kind is logged, since a thousand may come each second."""
        if not self._rejected[reason]:
            _log.warning("%s: %s /state counts any more of these.", self._address, words)
        self._rejected[reason] += 1
        self._last_rejected = words

    def state(self) -> LinkState:
        """As it is now."""
        return LinkState(
            role=self._role,
            address=self._address,
            connected=self._connected,
            trouble=" ".join(filter(None, self._troubles.values())),
            messages=self._messages,
            age_seconds=None if self._last is None else clock.seconds_since(self._last),
            rejected=dict(self._rejected),
            last_rejected=self._last_rejected,
        )

    def _note(self, part: str, trouble: str) -> None:
        if trouble != self._troubles[part]:
            _log.warning("%s: %s", self._address, trouble or f"The {self._role} works.")
        self._troubles[part] = trouble
