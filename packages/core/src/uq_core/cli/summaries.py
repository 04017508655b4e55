"""What the commands print when they finish."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uq_core.cli.console import console, print_table
from uq_core.errors import InputError
from uq_core.plugins.registry import EXTRAS, Registry, implementation, install_command

if TYPE_CHECKING:
    from uq_core.sensor.truths.updating import Update


def print_run(folder: Path, metrics: dict[str, Any]) -> int:
    """Return the exit status: 1 if a requirement was not met."""
    from uq_core.evaluation.report.adapted_summary import LEFT_OUT_COLUMNS, AdaptedSummary
    from uq_core.evaluation.report.design_summary import DesignSummary
    from uq_core.evaluation.report.summary import Summary
    from uq_core.evaluation.verdict import metric_rows, side_by_side
    from uq_core.sensor.storage.manifest import read_manifest

    model = read_manifest(folder).model
    kind = AdaptedSummary if model.adaptation else Summary
    kind = DesignSummary if model.designs else kind
    summary = kind(metrics, model.channels, model.source, None if model.network else model.inputs)
    if not isinstance(summary, AdaptedSummary):
        columns = side_by_side(metrics)
        untracked = [{**column, "tracked": None} for column in columns.values()]
        rows = metric_rows(untracked, brief=True, units=summary.units)
        print_table(["Test split", *columns], rows)
    elif summary.left_out_rows:
        print_table(list(LEFT_OUT_COLUMNS), summary.left_out_rows)
    for paragraph in summary.paragraphs():
        console.print(paragraph, end="\n\n", soft_wrap=True)
    console.print(f"Saved to {folder}. Open {folder / 'report.html'}", soft_wrap=True)
    return int(not all(required["met"] for required in metrics["requirements"]))


def print_update(update: "Update") -> None:
    from uq_core.evaluation.verdict import share

    covered = "" if update.coverage is None else f", whose bands held at {share(update.coverage)}"
    console.print(f"Applied {update.applied} truths{covered}.")
    if update.repeated:
        console.print(f"{update.repeated} had been counted before and were ignored.")
    if update.skipped:
        console.print(
            f"{update.skipped} were skipped: they have no window, band or value, or date from "
            "the training or calibration period.",
            soft_wrap=True,
        )
    console.print(f"Bands are now {update.multiplier:.4g} times their calibrated width.")
    if update.widened:
        console.print(
            f"They are wider still at {update.widened:,} values that truths keep missing."
        )
    for reason in update.doubts:
        console.print(f"NO GUARANTEE for now: {reason}.", soft_wrap=True)


def print_plugins(registry: Registry) -> None:
    kinds: dict[str, Mapping[str, Any]] = {
        "backend": registry.backends,
        "model": registry.models,
        "case": registry.cases,
        "calibrator": registry.calibrators,
        "command": registry.commands,
    }
    rows = [(kind, s.name, s.summary) for kind, specs in kinds.items() for s in specs.values()]
    rows += [("broken", name, problem) for name, problem in registry.broken.items()]
    print_table(["Kind", "Name", "Summary"], rows)
    known = {name for _, name, _ in rows}
    absent = [extra for extras in EXTRAS.values() for extra in extras if extra not in known]
    if absent:
        console.print(f"Not installed: {', '.join(absent)}. Run {install_command('NAME')}.")
    console.print("`uq plugins NAME` lists the options of a backend or a case.")


def print_options(registry: Registry, name: str) -> None:
    if name in registry.calibrators:
        raise InputError(f"The calibrator `{name}` has no options but --alpha and the like.")
    is_backend = name in registry.backends or name in EXTRAS["backend"]
    spec = registry.backend(name) if is_backend else registry.case(name)
    fields = implementation(spec.options).model_fields
    rows = [(key, _typed(field.default), field.description or "") for key, field in fields.items()]
    console.print(f"{spec.name}: {spec.summary}")
    print_table(["--set", "Default", "Meaning"], rows)


def _typed(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value)
