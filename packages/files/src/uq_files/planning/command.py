"""`uq place`. This module loads with `uq --help`, so it imports nothing heavy."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def place(
    path: Annotated[Path, Argument(help="A data file with the field, or a folder of them.")],
    options: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="An option of the case `files`, such as field, sensors, positions, candidates, "
            "noise, reads or survive_loss.",
        ),
    ] = None,
    alpha: Annotated[float | None, Option(help="The miss rate: 0.05 gives 95% bands.")] = None,
    out: Annotated[
        Path, Option(help="The positions table. The picture goes beside it, as .png.")
    ] = Path("positions.csv"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace those two files.")] = False,
) -> None:
    """Show error and band width against the number of sensors, and write their positions."""
    from uq_files.planning.proposal import propose

    propose(path, options or [], alpha, out, overwrite)
