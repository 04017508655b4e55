"""How many threads a piece of work gets, and threads that keep their work in their own cache.

torch divides every operation among the cores anew, so a chain of short ones spends up to half of
its time passing values between them. On a busy machine, each also waits for its last thread.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from operator import call
from threading import Barrier, Lock, Thread

import torch

# Beyond this the threads would queue for the interpreter.
_MOST_THREADS = 8
# About a quarter of a millisecond. A thread with less to do costs more than it saves.
_MULTIPLICATIONS_A_THREAD = 2**23
_DEFAULT_THREADS = Lock()  # held while torch's default for new threads is not the host's


@contextmanager
def threads_for(multiplications: int) -> Iterator[None]:
    """Give this thread's operations only as many threads as products of this size can use."""
    wanted = max(1, multiplications // _MULTIPLICATIONS_A_THREAD)
    with _DEFAULT_THREADS:
        before = torch.get_num_threads()
        if wanted < before:
            torch.set_num_threads(wanted)
            # That also changed the default for new threads, which another thread can put back.
            other = Thread(target=torch.set_num_threads, args=(before,))
            other.start()
            other.join()
    try:
        yield
    finally:
        if wanted < before:
            torch.set_num_threads(before)


def share_out(work: Callable[[Sequence[slice]], None], blocks: Sequence[slice]) -> None:
    """Give each thread an equal part of the blocks."""
    threads = min(torch.get_num_threads(), _MOST_THREADS)
    if threads == 1 or len(blocks) < 2 * threads:
        work(blocks)
    else:
        parts = (blocks[first::threads] for first in range(threads))
        list(_pool(threads, os.getpid()).map(work, parts))


def side_by_side(jobs: Sequence[Callable[[], None]]) -> None:
    """Give each job a thread, if there are enough. Small products gain little from sharing one."""
    if 1 < len(jobs) <= torch.get_num_threads():
        list(_pool(len(jobs), os.getpid()).map(call, jobs))
    else:
        for job in jobs:
            job()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child does not inherit the threads."""
    pool = ThreadPoolExecutor(threads)
    started = Barrier(threads)
    before = torch.get_num_threads()

    def go_serial(_: int) -> None:
        torch.get_num_threads()  # a thread's first call applies the default, so it must come first
        torch.set_num_threads(1)
        started.wait()

    with _DEFAULT_THREADS:
        list(pool.map(go_serial, range(threads)))
        torch.set_num_threads(before)  # the calls above also changed the default for new threads
    return pool
