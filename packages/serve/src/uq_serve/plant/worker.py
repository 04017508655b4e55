"""A thread that keeps one connection going, whatever breaks it."""

import threading
from abc import ABC, abstractmethod
from time import monotonic

from uq_serve.limits import Refusal
from uq_serve.monitoring.link import Link

_FIRST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 5
_STOP_SECONDS = 5


class Worker(ABC):
    """It connects again after each failure, and waits twice as long each time."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, daemon=True)

    def start(self) -> None:
        """Return at once. A plant that does not answer is no reason not to serve."""
        self._thread.start()

    def stop(self) -> None:
        """Let it take leave, unless that takes long."""
        self.stopping.set()
        self._thread.join(_STOP_SECONDS)

    @abstractmethod
    def session(self) -> None:
        """Connect, and work until `stopping` is set. Raise an error if that fails."""

    def _keep_connected(self) -> None:
        wait = _FIRST_WAIT_SECONDS
        while not self.stopping.is_set():
            began = monotonic()
            try:
                self.session()
            except Exception as error:  # libraries meet a broken peer with every kind
                self.link.down(in_words(error))
            if monotonic() - began > _LONGEST_WAIT_SECONDS:
                wait = _FIRST_WAIT_SECONDS
            self.stopping.wait(wait)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)


def in_words(error: Exception) -> str:
    """One sentence or more, for the page."""
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    words = getattr(error, "strerror", None) or str(error)
    if not isinstance(error, OSError | Refusal):
        words = f"{type(error).__name__}: {words}"
    return f"{words.rstrip('.: ')}."
