"""One bounded queue, so that the model runs one job at a time and off the event loop."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from uq_serve.limits import Limits, Refusal

Result = TypeVar("Result")


class WorkQueue:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.length = limits, 0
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
