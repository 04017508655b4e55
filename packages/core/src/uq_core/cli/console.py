"""Progress bars and tables. Users' text is never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from uq_core.runtime.progress import Progress

console = Console(markup=False, highlight=False, emoji=False)


class ConsoleProgress(Progress):
    """Prints its lines, and draws a bar for each task."""

    def say(self, message: str) -> None:
        console.print(message, soft_wrap=True)

    @contextmanager
    def task(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        from rich import progress

        with progress.Progress(
            progress.TextColumn("{task.description:<25}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=console,
            refresh_per_second=2,
        ) as bars:
            bar = bars.add_task(name, total=total)
            yield lambda done: bars.advance(bar, done)
            bars.update(bar, completed=total)  # training may stop early


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose cells are plain text, never markup."""
    table = Table(box=box.SIMPLE_HEAD)
    for title in titles:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)
