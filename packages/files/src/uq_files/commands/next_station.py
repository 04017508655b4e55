"""What `uq place` does for a network: say where further stations would help most."""

import tempfile
from pathlib import Path

import pandas as pd

import uq_core as uq
from uq_core.cli import print_table
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.evaluation import Map
from uq_core.io import spreadsheet_text
from uq_core.runtime import staged
from uq_files.commands.command_line import printable

_COUNT = 5


def is_network(path: Path, given: dict[str, str]) -> bool:
    """A run folder can only be asked about as a network."""
    return given.get("sensors", "").lower() == "all" or (path / "run.json").is_file()


def print_next_stations(
    path: Path, given: dict[str, str], alpha: float | None, out: Path, picture: Path
) -> None:
    """`path` is a network's run folder, or data to train one on."""
    options = {name: value for name, value in given.items() if name != "candidates"}
    with tempfile.TemporaryDirectory() as folder:
        if not (path / "run.json").is_file():
            sensor = uq.run(case="files", data=path, options=options, alpha=alpha, out=folder)
        else:
            options.pop("sensors", None)
            sensor = uq.load(path, "cpu", options)
    if not isinstance(sensor, uq.NetworkSensor):
        raise InputError(f"{path} is a run on fixed sensors. Give the data that it was trained on.")
    advice = sensor.next_stations(given.get("candidates"), _COUNT)
    layout = sensor.layout
    table = pd.DataFrame(advice.columns, columns=[spreadsheet_text(q.label) for q in layout.fixed])
    own = advice.geometry.names
    names = [own[at] if own else f"new {turn}" for turn, at in enumerate(advice.chosen, 1)]
    table.insert(0, "name", list(map(spreadsheet_text, names)), allow_duplicates=True)
    positions = tuple(map(tuple, advice.geometry.coordinates[advice.chosen]))
    marks = Histories(tuple(map(Quantity, names)), 1, positions=positions)
    shares = 100 * advice.shares
    label = "error variance that one station would remove (%)"
    with staged(out) as draft:
        table.to_csv(draft, index=False)
        top = float(100 * advice.removed[0])
        with Map(advice.geometry, marks).showing(shares, label, 0, top, "viridis") as figure:
            figure.savefig(draft.with_name(picture.name))
    print(printable(sensor.source.description))
    rows = [
        [printable(name), *(f"{value:.6g}" for value in columns), f"{removed:.1%}"]
        for name, columns, removed in zip(names, advice.columns, advice.removed, strict=True)
    ]
    titles = ["station", *(printable(own.label) for own in layout.fixed), "variance removed so far"]
    print_table(titles, rows)
    print("These shares are what the model's covariance implies. They were not measured.")
    if "candidates" not in given:
        others = ", ".join(own.name for own in layout.fixed[2:])
        guessed = f", with {others} taken from the stations nearby" if others else ""
        print(
            printable(
                f"The map is the area among the stations{guessed}. To choose among real sites, add "
                "--set candidates=FILE, a table or a terrain model."
            )
        )
    print(f"{out} holds these positions, and {picture} shows them.")
