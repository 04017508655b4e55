"""Sharing the cores between threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")


@contextmanager
def meanwhile(work: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Do `work` beside the block, and wait for it at the end. Each gets half of BLAS's threads.

    This pays because NumPy's passes over large fields use one core.

    An error or an interrupt in the block does not wait, so `work` must change nothing.
    """
    from threadpoolctl import ThreadpoolController

    future = Future[Result]()

    def keep_outcome() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    blas = ThreadpoolController().select(user_api="blas")
    threads = min((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=max(1, threads // 2)):
        thread = Thread(target=keep_outcome, daemon=True)
        thread.start()
        yield future
        thread.join()


@contextmanager
def serial_scipy() -> Iterator[None]:
    """Hold SciPy's own copy of BLAS to one thread, in a block or a function.

    Its idle threads spin after each call, which halves the speed of NumPy's copy.
    """
    with _scipys_blas().limit(limits=1):
        yield


@cache
def _scipys_blas() -> Any:
    """Nothing is selected where both use a BLAS of the system's."""
    import scipy.linalg
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController()
    home = os.path.realpath(scipy.__path__[0])  # a wheel has it in scipy.libs or scipy/.dylibs
    paths = [library["filepath"] for library in loaded.info()]
    return loaded.select(filepath=[path for path in paths if path.startswith(home)])
