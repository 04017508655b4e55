"""What `uq compare` prints and writes."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from uq_core.cli.console import console, print_table
from uq_core.errors import InputError
from uq_core.evaluation.verdict import lookup, metric_rows, number, share
from uq_core.io.writers.table import spreadsheet_text
from uq_core.runtime.drafts import staged
from uq_core.sensor.storage.manifest import TRUTHS
from uq_core.workflows.comparison import COLUMNS, Setting, StoredRun, settings_of, table_of

_HEADERS = {".csv": ",".join(COLUMNS), ".md": f"| {' | '.join(COLUMNS)} |"}
_FACTS = {
    "Case": lambda run: f"{run['case']} (simulated)" if run["simulated"] else run["case"],
    "Backend": lambda run: run["backend"],
    "Calibrator": lambda run: run["calibrator"],
    "alpha": lambda run: str(run["alpha"]),
    "Promised rate": lambda run: share(lookup(run, ("promised", "target"))),
    "Measured rate": lambda run: share(lookup(run, ("promised", "rate"))),
    "Parameters": lambda run: f"{run['parameters']:,.0f}" if run["parameters"] else "n/a",
    "Training (s)": lambda run: f"{run['seconds']['train']:.0f}",
}


def show_comparison(folders: Sequence[Path], out: Path | None) -> None:
    if out is not None:
        _check_destination(out)
    settings = settings_of(folders)
    table = table_of(settings)
    means = [setting.metrics for setting in settings]
    rows = [[label, *map(cell, means)] for label, cell in _FACTS.items()]
    rows.insert(0, ["Seeds", *(str(len(setting.runs)) for setting in settings)])
    print_table(
        ["", *(setting.name for setting in settings)], rows + metric_rows(means, brief=True)
    )
    _print_differences(table, settings)
    manifests = [run.manifest for setting in settings for run in setting.runs]
    for covers in filter(None, dict.fromkeys(own.model.source.covers for own in manifests)):
        console.print(f"A band here covers {covers}.")
    if out is not None:
        text = _as_csv(table) if out.suffix.lower() == ".csv" else _as_markdown(table)
        with staged(out) as draft:
            draft.write_text(text, encoding="utf-8")
        console.print(f"Wrote {out}", soft_wrap=True)


def _print_differences(table: pd.DataFrame, settings: Sequence[Setting]) -> None:
    paired = table.dropna(subset="difference")
    rows = [
        [
            row.setting,
            row.metric,
            number(row.difference),
            f"{number(row.low)} to {number(row.high)}",
        ]
        for row in paired.itertuples()
    ]
    if rows:
        print_table(["Setting", "Metric", f"Less {settings[0].name}", "95% interval"], rows)
    if rows and (table.seeds == 1).any():
        console.print("With one seed, an interval does not allow for the chance in training.")
    for setting in settings[1:]:
        if setting.name in set(paired.setting):
            continue
        why = "were tested on different data, so their figures do not compare"
        if _same_test([*settings[0].runs, *setting.runs]):
            why = "have too few test fields, or no figures for each, and so get no interval"
        console.print(f"{setting.name} and {settings[0].name} {why}.", soft_wrap=True)


def _same_test(runs: Sequence[StoredRun]) -> bool:
    tests = {
        (run.metrics["source"], run.metrics["splits"]["test"], run.metrics["points"])
        for run in runs
    }
    truths = {run.manifest.files.get(TRUTHS["test"]) for run in runs} - {None}
    return len(tests) == 1 and len(truths) <= 1


def _check_destination(out: Path) -> None:
    """An earlier comparison may be replaced, but never the user's data."""
    if out.suffix.lower() not in _HEADERS:
        raise InputError(f"--out is {out}, but must end in .csv or .md.")
    if out.exists():
        header = _HEADERS[out.suffix.lower()].encode()
        with out.open("rb") as file:
            if file.read(len(header)) != header:
                raise InputError(
                    f"{out} exists and is not an earlier comparison. Name another file."
                )


def _as_csv(table: pd.DataFrame) -> str:
    safe = table.assign(setting=table.setting.map(spreadsheet_text))
    return safe.to_csv(index=False, lineterminator="\n")


def _as_markdown(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        if isinstance(value, str):  # a folder's name stays text
            return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", " ".join(value.split()))
        return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)

    rows = [COLUMNS, ["---"] * len(COLUMNS), *table.itertuples(index=False)]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)
