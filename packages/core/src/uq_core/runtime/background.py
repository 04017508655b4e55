"""Work that goes on in a second thread, since NumPy's passes over large fields use one core."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")


@contextmanager
def meanwhile(work: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Do `work` beside the block, and wait for it at the end. Each gets half of BLAS's threads.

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
