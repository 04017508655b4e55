"""How long steps tell the user where they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Reports nothing. The command line uses a subclass that draws bars."""

    def say(self, message: str) -> None:
        """Show one line of plain text."""

    @contextmanager
    def task(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yield a function that marks so many more of `total` units as done."""
        yield lambda done: None
