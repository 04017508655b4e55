"""What one client may ask of the service, and how it is told no."""

from dataclasses import dataclass

MOST_WINDOWS = 64
MOST_ROWS = 20_000
MOST_POINTS = 10_000
MOST_QUANTITIES = 16
MOST_REPLY_VALUES = 2**20  # in each of mean, lower and upper; one window is always allowed
MOST_HELD_VALUES = 2**21  # in the rolling window
MOST_CONNECTIONS = 256
LARGEST_NUMBER = 1e30  # leaves room for a change of units in single precision


@dataclass(frozen=True)
class Limits:
    body_mib: int = 8
    queue: int = 16  # requests that are arriving, waiting or running
    keep: int = 100  # steps of pushed readings behind the newest window
    upload_seconds: float = 20
    wait_seconds: float = 30

    @property
    def body_bytes(self) -> int:
        return self.body_mib * 2**20


class Refusal(Exception):
    """A request that gets an HTTP error. Plain bad input is an `InputError`, and gets 422."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
