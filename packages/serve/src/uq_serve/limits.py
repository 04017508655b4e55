"""What one client may ask of the service, and how it is told no."""

from dataclasses import dataclass

from uq_core.errors import RunFolderError

MOST_WINDOWS = 64
MOST_ROWS = 20_000
MOST_POINTS = 10_000
MOST_QUANTITIES = 16
MOST_REPLY_VALUES = 2**20  # in each of mean, lower and upper; one window is always allowed
MOST_HELD_VALUES = 2**21  # in the rolling window
MOST_PLACED_STATIONS = 1000  # that are held with their own places, in a network
MOST_PLACED_READINGS = 2**17
MOST_CONNECTIONS = 256
LARGEST_NUMBER = 1e30  # leaves room for a change of units in single precision
RUN_FOLDER_TROUBLE = (RunFolderError, OSError)  # what any call of the sensor may raise


@dataclass(frozen=True)
class Limits:
    """Those limits that can be chosen."""

    body_mib: int = 8
    queue: int = 16  # requests that are arriving, waiting or running
    keep: int = 500  # steps of pushed readings behind the newest window, by which it is judged
    upload_seconds: float = 20
    wait_seconds: float = 30  # for each turn at the model
    work_seconds: float = 60  # for all turns of one request
    stall_seconds: float = 10  # for a request's headers, or with no part of a reply taken
    silent_seconds: float | None = None  # with no new reading; by default, two steps
    settle_seconds: float = 1  # for the rest of a source's readings of one time


class Refusal(Exception):
    """A request that gets an HTTP error. Plain bad input is an `InputError`, and gets 422."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
