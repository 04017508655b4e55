"""Writing bands to files, batch by batch."""

import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.band import Band
from uq_core.data.dataset import Source
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.errors import InputError

PARTS = ("mean", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Output:
    layout: Layout
    source: Source
    multiplier: float
    samples: int
    times: Array | None
    bands: Iterable[Band]

    def about(self, band: Band) -> dict[str, str | float | int]:
        return {
            "guarantee": band.guarantee,
            "calibrated": int(band.calibrated),
            "source": self.source.description,
            "drift_multiplier": self.multiplier,
        }

    def coordinates(self) -> dict[str, Array]:
        """The ticks of a grid, or the position of each point of a mesh, by axis name."""
        geometry = self.layout.geometry
        values = geometry.ticks if isinstance(geometry, Grid) else geometry.coordinates.T
        return {_identifier(axis.name): at for axis, at in zip(geometry.axes, values, strict=True)}


def writer_for(path: Path) -> Callable[[Path, Output], None]:
    writers = {".nc": _write_netcdf, ".npz": _write_npz, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise InputError(f"--out is {path}, but must end in {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _identifier(name: str) -> str:
    """A name that NetCDF accepts and that is not one of ours."""
    safe = re.sub(r"\W", "_", name) or "axis"
    return f"{safe}_" if safe in (*PARTS, "time", "sample", "channel", "point", "reason") else safe


def _write_netcdf(path: Path, output: Output) -> None:
    layout, coordinates = output.layout, output.coordinates()
    on_grid = isinstance(layout.geometry, Grid)
    first = "sample" if output.times is None else "time"
    dimensions = (first, *(coordinates if on_grid else ["point"]))
    dimensions += ("channel",) if len(layout.channels) > 1 else ()
    text = h5py.string_dtype()
    with h5netcdf.File(path, "w") as file:
        file.dimensions = dict(zip(dimensions, (output.samples, *layout.field_shape), strict=True))
        for axis, (name, values) in zip(layout.geometry.axes, coordinates.items(), strict=True):
            variable = file.create_variable(name, (name if on_grid else "point",), data=values)
            variable.attrs.update({"units": axis.units} if axis.units else {})
        if output.times is not None:
            seconds = output.times.astype("datetime64[s]").astype(np.int64)
            time = file.create_variable("time", ("time",), data=seconds)
            time.attrs["units"] = "seconds since 1970-01-01 00:00:00"
        labels = [] if on_grid else list(coordinates)
        if len(layout.channels) > 1:
            labels.append("channel_units")
            for name, field in (("channel", "name"), ("channel_units", "units")):
                entries = np.array([getattr(c, field) for c in layout.channels], dtype=object)
                file.create_variable(name, ("channel",), text)[:] = entries
        reasons = file.create_variable("reason", (first,), text)
        reasons.attrs["long_name"] = "why this sample has no band"

        start = 0
        for band in output.bands:
            if start == 0:
                file.attrs.update(output.about(band))
                for part in PARTS:
                    variable = file.create_variable(part, dimensions, band.mean.dtype)
                    variable.attrs.update(_attributes(layout, part, labels))
            batch = slice(start, start + len(band.mean))
            for part in PARTS:
                file[part][batch] = getattr(band, part)
            reasons[batch] = np.array(band.reasons, dtype=object)
            start = batch.stop


def _attributes(layout: Layout, part: str, labels: list[str]) -> dict[str, str]:
    units = {channel.units for channel in layout.channels}
    attributes = {
        "long_name": f"{', '.join(channel.name for channel in layout.channels)}: {part}",
        "units": units.pop() if len(units) == 1 else "",
        "coordinates": " ".join(labels),
    }
    return {name: value for name, value in attributes.items() if value}


def _write_npz(path: Path, output: Output) -> None:
    shape = (len(PARTS), output.samples, *output.layout.field_shape)
    reasons: list[str] = []
    with tempfile.TemporaryFile(dir=path.parent) as scratch, path.open("wb") as file:
        for band in output.bands:
            if not reasons:
                fields = np.memmap(scratch, band.mean.dtype, "w+", shape=shape)
            batch = slice(len(reasons), len(reasons) + len(band.mean))
            fields[:, batch] = band.mean, band.lower, band.upper
            reasons += band.reasons
        arrays = {
            **output.coordinates(),
            **output.about(band),
            **({} if output.times is None else {"time": output.times}),
            **dict(zip(PARTS, fields, strict=True)),
            "channel": [channel.name for channel in output.layout.channels],
            "units": [channel.units for channel in output.layout.channels],
            "reason": reasons,
        }
        np.savez(file, **arrays)  # type: ignore[arg-type]


def _write_csv(path: Path, output: Output) -> None:
    layout, source = output.layout, output.source
    repeated = np.repeat(layout.geometry.coordinates, len(layout.channels), axis=0)
    table = pd.DataFrame(repeated, columns=list(output.coordinates()))
    for column, field in (("channel", "name"), ("units", "units")):
        cells = [spreadsheet_text(getattr(channel, field)) for channel in layout.channels]
        table[column] = cells * layout.geometry.points
    # A table has no header for metadata, so each row carries what must not be missed.
    caveats = ["simulated"] * source.simulated + [f"covers {source.covers}"] * bool(source.covers)
    sample = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        for band in output.bands:
            for at, reason in enumerate(band.reasons):
                notes = [reason] * bool(reason) + ["uncalibrated"] * (not band.calibrated) + caveats
                rows = table.assign(
                    **{part: getattr(band, part)[at].ravel() for part in PARTS},
                    note=spreadsheet_text("; ".join(notes)),
                )
                if band.times is None:
                    rows.insert(0, "sample", sample)
                else:
                    rows.insert(0, "time", pd.Timestamp(band.times[at]).isoformat())
                rows.to_csv(file, header=sample == 0, index=False, lineterminator="\n")
                sample += 1
