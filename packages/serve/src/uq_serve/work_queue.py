"""One bounded queue, so that the model runs one job at a time and off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from uq_serve.limits import Limits, Refusal

Result = TypeVar("Result")
# A job that yields wherever other requests may have a turn.
Turns = Generator[None, None, Result]


class WorkQueue:
    """Gives requests their turns at the model, in order of arrival."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.length = 0
        self._turn = asyncio.Lock()  # first come, first served
        self._worker = ThreadPoolExecutor(1, "model")

    @contextmanager
    def place(self) -> Iterator[None]:
        """Take a place before reading a body, so that the queue bounds their memory too."""
        if self.length >= self.limits.queue:
            raise Refusal(
                429, f"The queue is full, with {self.length} requests. Try again in a second."
            )
        self.length += 1
        try:
            yield
        finally:
            self.length -= 1

    async def run(self, job: Callable[[], Result]) -> Result:
        """Do a job that takes one turn."""
        try:
            async with asyncio.timeout(self.limits.wait_seconds):
                await self._turn.acquire()
        except TimeoutError:
            raise Refusal(
                503,
                f"The model was busy for {self.limits.wait_seconds:g} s, so nothing was done. "
                "Try again.",
            ) from None
        try:
            return await asyncio.get_running_loop().run_in_executor(self._worker, job)
        finally:
            self._turn.release()

    async def run_turns(self, job: Turns[bytes], gone: Callable[[], Awaitable[bool]]) -> bytes:
        """Do a job, going to the back of the queue after each turn, until its client is `gone`."""
        deadline = monotonic() + self.limits.work_seconds
        while (reply := await self.run(lambda: _next_turn(job))) is None:
            if monotonic() > deadline or await gone():
                raise Refusal(
                    503,
                    f"The request was not done in {self.limits.work_seconds:g} s, since each new "
                    "outage must be calibrated. Send fewer windows with gaps at a time.",
                )
        return reply


def _next_turn(job: Turns[bytes]) -> bytes | None:
    try:
        return next(job)
    except StopIteration as finished:
        return bytes(finished.value)
