"""`uq predict` and `uq suggest` for a design study: from new designs to files."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from uq_core.conformal.band import Band
from uq_core.data.designs import SUGGESTED, DesignSource
from uq_core.errors import InputError
from uq_core.io.outputs import DECISIONS, Output, is_one_file, writer_for
from uq_core.io.writers import vtu
from uq_core.io.writers.table import write_frame
from uq_core.runtime.drafts import staged
from uq_core.runtime.progress import Progress
from uq_core.sensor.designs.answer import Answer, quantity_layout
from uq_core.sensor.designs.design_sensor import DesignSensor
from uq_core.sensor.designs.screening import NAME, row_of

PEAKS = "peaks.csv"
_OUR_COLUMNS = b",within_promise,status,reason"
_MOST_REASONS = 5


def predict_designs(
    sensor: DesignSensor,
    sources: Sequence[DesignSource],
    out: Path,
    progress: Progress,
    quantities: Sequence[str],
    limit: float | None,
) -> None:
    """Write a folder of bands with one table, or one file for designs that share their points."""
    quantity_layout(quantities, sensor.layout)  # a folder's table has all that can be asked for
    with progress.task("Predicting", len(sources)) as advance:

        def answers() -> Iterator[Answer]:
            for answer in sensor.answers(sources):
                rows.append(row_of(answer, limit))
                yield answer
                advance(1)

        rows: list[dict[str, Any]] = []
        if is_one_file(out):
            _to_file(answers(), len(sources), out, quantities, limit)
        else:
            _to_folder(answers(), rows, out, limit)
    for line in _closing_words(sensor, pd.DataFrame(rows), limit):
        progress.say(line)
    place = out if is_one_file(out) else f"{out}, with their peaks in {out / PEAKS}"
    progress.say(f"Wrote the bands of {len(rows):,} designs to {place}")


def _to_file(
    answers: Iterator[Answer],
    designs: int,
    out: Path,
    quantities: Sequence[str],
    limit: float | None,
) -> None:
    write = writer_for(out)
    first = next(answers)
    layout = quantity_layout(quantities, first.layout) if quantities else first.layout

    def bands() -> Iterator[Band]:
        for answer in chain([first], answers):
            if not (quantities or answer.design.geometry is first.design.geometry):
                raise InputError(
                    f"--out is {out}, but one file holds one mesh, and these designs each have "
                    "their own. Name a folder, or for one table, add --quantity peak."
                )
            yield answer.quantities(quantities) if quantities else answer.field()

    write(Output(layout, first.run.trained.record.source, designs, None, bands(), limit))


def _to_folder(
    answers: Iterator[Answer], rows: list[dict[str, Any]], out: Path, limit: float | None
) -> None:
    """The table comes last, and so only once every band is whole."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out is {out}, which is a file. Name a folder.")
    _check_replaceable(out / PEAKS, _is_our_table)
    taken: set[str] = set()
    with staged(out / PEAKS) as draft:
        for answer in answers:
            name = _file_name(answer.design.name, taken)
            _check_replaceable(out / name, vtu.is_ours)
            source = answer.run.trained.record.source
            output = Output(answer.layout, source, 1, None, [answer.field()], limit)
            vtu.write(draft.with_name(name), output)
            rows[-1] = {NAME: rows[-1][NAME], "band": name} | rows[-1]
        write_frame(pd.DataFrame(rows), draft)


def _file_name(design: str, taken: set[str]) -> str:
    """One mesh may come with several sets of parameters. Some systems ignore letter case."""
    stem = re.sub(r"[^\w.-]", "_", re.sub(r"\.[A-Za-z]\w*$", "", design)).lstrip("._") or "design"
    names = chain([f"{stem}.vtu"], (f"{stem}-{number}.vtu" for number in count(2)))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(f"{path} exists and is not an earlier prediction. Name another folder.")


def _is_our_table(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(2**16).rstrip()
    return header.endswith(_OUR_COLUMNS) and f",{SUGGESTED},".encode() not in header


def _closing_words(sensor: DesignSensor, table: pd.DataFrame, limit: float | None) -> Iterator[str]:
    outside = table[~table["within_promise"]]
    if len(outside):
        yield f"NO GUARANTEE for {len(outside):,} of the {len(table):,} designs:"
        for name, reason in outside[[NAME, "reason"]].head(_MOST_REASONS).itertuples(index=False):
            yield f"  {name}: {reason}"
    if len(outside) < len(table):
        yield f"Fields: {sensor.guarantee}"
        yield f"Peaks: {sensor.run.quantity_guarantee}"
    for column in table.filter(regex="^(predicted_)?decision") if limit is not None else ():
        counts = Counter(table[column])
        words = ", ".join(f"{counts[name]:,} {name}" for name in DECISIONS)
        channel = column.partition("decision_")[2]
        yield f"Peaks{f' of {channel}' if channel else ''} against the limit {limit:g}: {words}."
