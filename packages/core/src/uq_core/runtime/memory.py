"""Saying what to do when an array library runs out of memory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# torch and JAX raise kinds of RuntimeError, which differ by the device and by the version.
_EXHAUSTED = re.compile("out of memory|can't allocate memory", re.IGNORECASE)


@contextmanager
def if_memory_runs_out(advice: str) -> Iterator[None]:
    """Turn a library's failure to allocate into a `MemoryError` that gives this advice."""
    try:
        yield
    except RuntimeError as error:
        if not _EXHAUSTED.search(str(error)):
            raise
        raise MemoryError(f"The device ran out of memory. {advice}") from error
