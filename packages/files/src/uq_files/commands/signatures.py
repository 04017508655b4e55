"""The commands' arguments. This module loads with `uq --help`, so it imports nothing heavy."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_Alpha = Annotated[float | None, Option(help="The miss rate: 0.05 gives 95% bands.")]


def inspect(
    path: Annotated[Path, Argument(help="A data file, or a folder of them.")],
    options: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="An option of the case `files`."),
    ] = None,
    alpha: _Alpha = None,
    calibrator: Annotated[str | None, Option(metavar="NAME", help="pointwise if unset.")] = None,
    delta: Annotated[float | None, Option(help="For functional, as in `uq run`.")] = None,
    confidence: Annotated[float | None, Option(help="As in `uq run`.")] = None,
    toml: Annotated[
        bool, Option("--toml", help="Print only a file for `uq run --config`.")
    ] = False,
) -> None:
    """List what the data holds, print the command that runs it, and count its samples."""
    from uq_files.commands.inspection import print_inspection

    flags = {"calibrator": calibrator, "alpha": alpha, "delta": delta, "confidence": confidence}
    asked = {name: value for name, value in flags.items() if value is not None}
    print_inspection(path, options or [], asked, toml)


def place(
    path: Annotated[
        Path, Argument(help="A data file with the field, a folder of them, or a network's run.")
    ],
    options: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="An option of the case `files`, such as field, sensors, positions, candidates, "
            "noise, reads or survive_loss.",
        ),
    ] = None,
    alpha: _Alpha = None,
    out: Annotated[
        Path, Option(help="The positions table. The picture goes beside it, as .png.")
    ] = Path("positions.csv"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace those two files.")] = False,
) -> None:
    """Show error and band width against the number of sensors, and write their positions.

    For a network, with sensors=all, say where further stations would help most.
    """
    from uq_files.commands.proposal import print_proposal

    print_proposal(path, options or [], alpha, out, overwrite)


def fill(
    path: Annotated[Path, Argument(metavar="DATA", help="A file with gaps, or a folder of them.")],
    out: Annotated[Path, Option(help="A .nc, .npz, .csv, .vtu or .pvd file.")],
    options: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="How to read the data, as for the case `files`: field, missing, lower_bound...",
        ),
    ] = None,
    alpha: Annotated[float, Option(help="The miss rate: 0.05 gives 95% bands.")] = 0.05,
    limit: Annotated[
        float | None, Option(help="Add a map of under, over and undecided against this value.")
    ] = None,
    unobserved: Annotated[
        bool, Option("--unobserved", help="Also fill the points that a record never observed.")
    ] = False,
) -> None:
    """Fill the gaps of a record, a grid or a survey, with bands calibrated on gaps like them."""
    from uq_files.filling.command import fill_file

    fill_file(path, options or [], out, alpha, limit, unobserved)
