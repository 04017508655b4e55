"""Threads that each keep their own work in their own core's cache.

torch divides every operation among the cores anew, so a chain of short ones spends up to half of
its time passing values between them.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

Item = TypeVar("Item")

# Beyond this the threads would queue for the interpreter.
_MOST_THREADS = 8


def share_out(work: Callable[[Sequence[Item]], None], items: Sequence[Item]) -> None:
    """Give each thread an equal part of the items."""
    threads = min(torch.get_num_threads(), _MOST_THREADS)
    if threads == 1 or len(items) < 2 * threads:
        work(items)
    else:
        parts = (items[first::threads] for first in range(threads))
        list(_pool(threads, os.getpid()).map(work, parts))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child does not inherit the threads."""
    pool, started, before = ThreadPoolExecutor(threads), Barrier(threads), torch.get_num_threads()

    def go_serial(_: int) -> None:
        torch.get_num_threads()  # a thread's first call applies the default, so it must come first
        torch.set_num_threads(1)
        started.wait()

    list(pool.map(go_serial, range(threads)))
    torch.set_num_threads(before)  # the calls above also changed the default for new threads
    return pool
