"""What `uq place` does: plan sets of sensors of each size, judge them, and write the largest."""

from pathlib import Path

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.cli import parse_options, print_table
from uq_core.errors import InputError
from uq_core.io import spreadsheet_text
from uq_core.protocols import CaseContext
from uq_core.runtime import staged
from uq_files.case import assemble
from uq_files.commands.command_line import plan_of, printable, run_command
from uq_files.commands.comparison import Accuracy, Comparison
from uq_files.commands.next_station import is_network, print_next_stations
from uq_files.commands.picture import draw
from uq_files.field.space import on_the_map
from uq_files.options import FilesOptions
from uq_files.placing.instruments import stated_errors
from uq_files.placing.placement import SensorPlacement
from uq_files.placing.positions import ERRORS
from uq_files.placing.siting import Siting
from uq_files.sources.catalogue import open_data

_USUAL_COUNT = 12
_LEAST_ADDED = 4
_EACH_UP_TO = 12
_PLANNING_ONLY = ("sensors", "positions", "candidates", "survive_loss")


class SensorSets:
    """Stands in for `place_sensors` while the data is loaded, and reads the points of all sets."""

    def __init__(self, most: int | None) -> None:
        self.most = most
        self.by_count: dict[int, tuple[Array, str]] = {}

    def __call__(self, siting: Siting) -> SensorPlacement:
        kept = len(siting.kept.points)
        usual = min(max(_USUAL_COUNT, kept + _LEAST_ADDED), kept + int(siting.free.sum()))
        most = self.most or max(usual, 1)
        planner, _ = siting.planner(most)
        # The largest goes first, so that too many sensors are refused before the rest is planned.
        for count in reversed(_counts(max(kept, 1), most)):
            self.by_count[count] = planner.choose(count, siting.options.survive_loss)
        self.siting = siting
        self.largest = siting.placement(*self.by_count[most])
        self.points = pd.unique(np.concatenate([own for own, _ in self.by_count.values()]))
        return siting.placement(self.points, "")


def print_proposal(
    path: Path, settings: list[str], alpha: float | None, out: Path, overwrite: bool
) -> None:
    """Print the table, and write the positions to `out` and the picture beside it."""
    given = parse_options(settings)
    picture = out.with_suffix(".png")
    if is_network(path, given):
        _check_paths(out, picture, overwrite)
        print_next_stations(path, given, alpha, out, picture)
        return
    plan = plan_of(path, "pod", {"alpha": alpha}, {"sensors": str(_USUAL_COUNT)} | given)
    _check_paths(out, picture, overwrite)
    options = plan.case_options
    assert isinstance(options, FilesOptions)
    for name in ERRORS:
        if len(entries := getattr(options, name)) > 1 and "=" not in entries[0]:
            raise InputError(
                f"{name} lists {len(entries)} values, but the number of sensors varies here. Give "
                "one value, one for each variable by its name, or a column of the positions table."
            )
    sets = SensorSets(options.placed if "sensors" in given else None)
    context = CaseContext(path, require_calibration=plan.method.require)
    dataset = assemble(open_data(path, options), options, context, sets)
    split = dataset.split
    if not len(split.test):
        raise InputError("No test sample is left. Give more data or a larger test share.")
    comparison = Comparison(dataset, plan, len(sets.siting.read.channels))
    numbers = pd.Index(sets.points)
    counts = sorted(sets.by_count)
    curve = [comparison.accuracy(numbers.get_indexer(sets.by_count[n][0])) for n in counts]

    level = f"{100 * (1 - plan.method.level.alpha):g}%"
    with staged(out) as draft:
        positions_table(sets.largest, options).to_csv(draft, index=False)
        draw(draft.with_name(picture.name), sets.siting, sets.largest, curve, level)
    print(printable(dataset.source.description))
    print(
        f"Sensors were placed on {len(split.train)} training samples. The figures are those of the "
        f"linear model `pod` on {len(split.test)} other samples."
    )
    titles = ["sensors", "RMSE", f"{level} width", "covered", "RMSE, one lost", "placed by"]
    for at, channel in enumerate(sets.siting.targets.channels):
        print(f"\n{printable(channel.label)}")
        print_table(titles, [[*_cells(one, at), sets.by_count[one.sensors][1]] for one in curve])
    print(f"{out} holds the {counts[-1]} positions, and {picture} shows them. To train on them:\n")
    kept = {name: value for name, value in given.items() if name not in _PLANNING_ONLY}
    flags = {"case": "files", "data": path, "alpha": alpha}
    command = run_command(flags, kept | {"positions": out.resolve()})
    print(f"    {command}\n\nFor another number, run this again with --set sensors=N.")


def positions_table(placement: SensorPlacement, options: FilesOptions) -> pd.DataFrame:
    """Names, coordinates, and the stated errors that are the same for all that a sensor reads."""
    geometry = on_the_map(placement.targets.geometry)
    names = [spreadsheet_text(axis.name) for axis in geometry.axes]
    table = pd.DataFrame(geometry.coordinates[placement.points], columns=names)
    table.insert(0, "name", list(map(spreadsheet_text, placement.names)), allow_duplicates=True)
    for name, values in stated_errors(placement, options).items():
        alike = (values == values[:, :1]).all(axis=1)
        if alike.any():
            table[name] = np.where(alike, values[:, 0], np.nan)
    return table


def _check_paths(out: Path, picture: Path, overwrite: bool) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out is {out}, but must name a .csv file, such as positions.csv.")
    for path in (out, picture):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Name another file with --out, or add --overwrite.")


def _counts(least: int, most: int) -> list[int]:
    """Each number at first, and then steps of a quarter."""
    counts = [least]
    while counts[-1] < most:
        counts.append(min(most, counts[-1] + (1 if counts[-1] < _EACH_UP_TO else counts[-1] // 4)))
    return counts


def _cells(accuracy: Accuracy, channel: int) -> list[str]:
    sizes = (accuracy.rmse, accuracy.width, accuracy.rmse_after_loss)
    rmse, width, after_loss = (f"{size[channel]:.4g}" for size in sizes)
    return [str(accuracy.sensors), rmse, width, f"{accuracy.coverage[channel]:.1%}", after_loss]
