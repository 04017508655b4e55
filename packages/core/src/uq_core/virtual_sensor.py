"""A trained, calibrated model in use."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from math import exp, prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array, row_blocks
from uq_core.band import Band
from uq_core.conformal.calibration import limits
from uq_core.data.dataset import time_label
from uq_core.data.geometry import Grid
from uq_core.data.layout import Histories, Layout
from uq_core.data.resampling import resample, resampled_grid
from uq_core.errors import InputError, NoBandWarning
from uq_core.plugins.registry import discover, implementation, install_command
from uq_core.queries import Query, array_query, read_npy, refusals, table_query
from uq_core.storage.manifest import METRICS, read_json
from uq_core.storage.run_folder import Run, read_run
from uq_core.tables.text import read_table

UNCALIBRATED = (
    "UNCALIBRATED: these fields were interpolated to another resolution than the calibrated one, "
    "so their limits promise nothing."
)


class VirtualSensor:
    """What `uq.run` and `uq.load` return."""

    def __init__(self, path: Path, run: Run) -> None:
        self.path = path
        self.run = run
        self.layout = run.trained.layout

    def __repr__(self) -> str:
        return f"VirtualSensor({str(self.path)!r})"

    @property
    def guarantee(self) -> str:
        return self.run.guarantee

    @property
    def sensors(self) -> tuple[str, ...]:
        """The order of the last axis, when readings are an array."""
        return tuple(channel.name for channel in self.layout.inputs.channels)

    @property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.path, METRICS)

    @property
    def multiplier(self) -> float:
        """How many times wider than the fixed bands the drift tracker makes them."""
        return exp(self.run.theta)

    def predict(self, readings: Any, units: str = "") -> Band:
        """Return a band for each window of the readings.

        Args:
            readings: a table with dates and a named column for each sensor; an array of
                (samples, steps, sensors); or the path of a file that holds either.
            units: those of readings that declare none, such as "counts/min".
        """
        query = self.query(readings, units)
        shape = (len(query), *self.output_layout(query).field_shape)
        fields = np.empty((3, *shape), self.run.trained.dtype)
        reasons: list[str] = []
        for band in self.bands(query):
            batch = slice(len(reasons), len(reasons) + len(band.mean))
            fields[0, batch], fields[1, batch], fields[2, batch] = band.mean, band.lower, band.upper
            reasons += band.reasons
        if any(reasons):
            warnings.warn(describe_refusals(reasons, query.times), NoBandWarning, stacklevel=2)
        mean, lower, upper = fields
        return replace(
            band, mean=mean, lower=lower, upper=upper, times=query.times, reasons=tuple(reasons)
        )

    def query(self, readings: Any, units: str = "") -> Query:
        """Check readings and cut them into windows."""
        if isinstance(readings, str | Path):
            readings = self._read(Path(readings))
        if isinstance(readings, dict):
            readings = pd.DataFrame(readings)
        kind = self.layout.inputs
        if not isinstance(readings, pd.DataFrame):
            return array_query(readings, kind, units)
        if not isinstance(kind, Histories):
            raise InputError("This run takes whole input fields. Pass an array or a .npy file.")
        return table_query(readings, kind, self.run.trained.ranges, units)

    def output_layout(self, query: Query) -> Layout:
        """The run's layout, on another grid if the input fields are on one."""
        grid = self.layout.geometry
        if query.inputs.shape[1:] == self.layout.inputs.shape or not isinstance(grid, Grid):
            return self.layout
        return replace(self.layout, geometry=resampled_grid(grid, query.inputs.shape[1:-1]))

    def bands(self, query: Query) -> Iterator[Band]:
        """Yield the bands batch by batch, so that a long record needs little memory."""
        layout = self.output_layout(query)
        size = max(prod(layout.field_shape), prod(self.layout.field_shape))
        for batch in row_blocks(len(query), size):
            yield self._band(query.take(batch), layout)

    def _band(self, query: Query, layout: Layout) -> Band:
        trained = self.run.trained
        reasons = refusals(query, self.layout.inputs, trained.ranges)
        usable = np.array([not reason for reason in reasons])
        fields = np.full((3, len(query), *layout.field_shape), np.nan, trained.dtype)
        if usable.any():
            inputs = resample(query.inputs[usable], self.layout.inputs.shape)
            predicted = trained.model.predict(inputs)
            half = self.run.calibration.half_width(predicted.scale) * self.multiplier
            computed = (predicted.mean, *limits(predicted.mean, half, trained.dtype))
            for field, values in zip(fields, computed, strict=True):
                own_grid = values.reshape(-1, *self.layout.field_shape)
                field[usable] = resample(own_grid, layout.field_shape)
        calibrated = layout is self.layout
        guarantee = self.guarantee if calibrated else UNCALIBRATED
        mean, lower, upper = fields
        return Band(mean, lower, upper, guarantee, query.times, tuple(reasons), calibrated)

    def _read(self, path: Path) -> pd.DataFrame | Array:
        if path.suffix.lower() == ".npy":
            return read_npy(path)
        name = self.run.history.settings["case"]
        case = discover().cases.get(name)
        if case is not None:
            return implementation(case.reader)(path) if case.reader else read_table(path)
        try:
            return read_table(path)
        except InputError as error:
            raise InputError(
                f"{error} If the file is in the own format of the case `{name}`, install that "
                f"case: {install_command(name)}."
            ) from None


def describe_refusals(reasons: list[str], times: Array | None, most: int = 5) -> str:
    """Say which samples got no band and why, with wild readings before mere gaps."""
    samples_by_reason: dict[str, list[int]] = {}
    for sample, reason in enumerate(reasons):
        if reason:
            samples_by_reason.setdefault(reason, []).append(sample)
    lines = [f"No band for {sum(map(bool, reasons))} of {len(reasons)} windows:"]
    for reason in sorted(samples_by_reason, key=lambda text: text.startswith("gap in"))[:most]:
        first, *others = samples_by_reason[reason]
        where = f"sample {first}" if times is None else time_label(times[first])
        more = f" and {len(others)} more" if others else ""
        lines.append(f"  {where}{more}: {reason}")
    if len(samples_by_reason) > most:
        lines.append(f"  and {len(samples_by_reason) - most} other reasons")
    return "\n".join(lines)


def load(run: str | Path, device: str = "auto") -> VirtualSensor:
    """Open a run folder, checking that its weights are the ones that were calibrated."""
    return VirtualSensor(Path(run), read_run(Path(run), discover(), device))
