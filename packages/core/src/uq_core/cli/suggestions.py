"""What `uq suggest` prints and writes."""

from pathlib import Path

from uq_core.cli.console import console, print_table
from uq_core.data.designs import SUGGESTED
from uq_core.errors import InputError
from uq_core.evaluation.verdict import number
from uq_core.io.writers.table import write_frame
from uq_core.runtime.drafts import staged
from uq_core.sensor.base import TrainedRun
from uq_core.sensor.designs.design_sensor import DesignSensor


def print_suggestions(
    sensor: TrainedRun, designs: Path, count: int, limit: float | None, out: Path | None
) -> None:
    if not isinstance(sensor, DesignSensor):
        raise InputError(
            f"{sensor.path} is not a design study, so it has no designs to rank. To plan where "
            "sensors go, use `uq place`."
        )
    if out is not None and (out.suffix.lower() != ".csv" or out.exists()):
        raise InputError(
            f"--out is {out}, but must be a new .csv file, since an earlier list still marks its "
            f"designs. Number them, as in {SUGGESTED}2.csv."
        )
    table = sensor.suggest(designs, count, limit)
    shown = table.filter(regex=f"^(file|{SUGGESTED}|peak|decision|status)")
    cells = shown.map(lambda cell: number(cell) if isinstance(cell, float) else str(cell))
    print_table(list(shown.columns), cells.to_numpy().tolist())
    advice = (
        f"Write this list into the study's folder, with --out FOLDER/{SUGGESTED}.csv, or mark "
        f"them in a column `{SUGGESTED}` of its table."
    )
    if out is not None:
        with staged(out) as draft:
            write_frame(table, draft)
        advice = f"Wrote {out}. Keep it in the study's folder, beside their results."
    console.print(
        "Designs that were picked are unlike new ones, so they may train but must never "
        f"calibrate. {advice}",
        soft_wrap=True,
    )
