"""The dose data set, from whichever files the user has."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from uq_core.data.dataset import Dataset, Source
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.series import windowed
from uq_core.data.splits import Shares
from uq_core.errors import InputError
from uq_core.options import Listed, Options
from uq_core.protocols import CaseContext
from uq_dose.counts import read_counts
from uq_dose.files import AUTHORS_COUNTS, DoseMaps, read_authors_arrays, read_netcdf
from uq_dose.model import ACTIVITY_RANGE, dose_fields, global_grid
from uq_dose.simulation import simulate
from uq_dose.stations import DAILY, STATIONS, UNITS, implied_activity
from uq_readers import at_steps, check_span, column_names, sensor_columns

BUILT_IN = "the built-in dose model, not the real dose"


class DoseOptions(Options):
    stations: Listed[str] = Field(
        (), description="NMDB codes; the paper's that are present if unset"
    )
    window: int = Field(7, ge=1, le=366, description="days of counts for one map")
    stride: int = Field(1, ge=1, le=45, description="use every n-th latitude and longitude")
    split: Shares = Field((70, 15, 15), description="training, calibration and test shares of time")
    units: str = Field("", description="of counts that declare none; counts/s if unset")
    data_seed: int = Field(0, ge=0, description="seed of the simulated set")


def load(options: DoseOptions, context: CaseContext) -> Dataset:
    table, maps, source = _open(context.data, options)
    sensors, notes = _choose_stations(table, options)
    counts = at_steps(sensor_columns(table, sensors, options.units), DAILY)
    if len(counts) < options.window:
        raise InputError(
            f"The counts span {len(counts)} days, but one window needs {options.window}, and "
            "training needs several hundred. Export a longer period."
        )
    if (counts.median() < 0).any():
        raise InputError("The counts are mostly negative. Export rates, not a relative scale.")
    maps = maps or _label(counts, options.stride)
    counts = _shared_period(counts, maps)

    layout = Layout(sensors, maps.geometry, (Quantity("dose", maps.units),))
    map_of_day = maps.days.get_indexer(counts.index)
    held = np.flatnonzero((map_of_day >= 0) & counts.notna().any(axis=1))
    check_span(counts.index.to_numpy()[held], held, "The counts")
    if (map_of_day < 0).any():
        notes.append(f"{(map_of_day < 0).sum()} of {len(counts)} days have no dose map.")
    samples, split = windowed(
        layout, counts.index.to_numpy(), counts.to_numpy(), maps.fields, map_of_day, options.split
    )
    context.require_calibration(len(split.calibration))
    return Dataset(samples, split, replace(source, notes=tuple(notes)))


def _open(data: Path | None, options: DoseOptions) -> tuple[pd.DataFrame, DoseMaps | None, Source]:
    if data is None:
        counts, activity = simulate(options.data_seed)
        grid = global_grid(options.stride)
        description = f"Simulated neutron counts and dose maps for {len(counts):,} days."
        maps = DoseMaps(counts.index, dose_fields(activity, grid), grid)
        return counts, maps, Source(description, simulated=True, covers=BUILT_IN)
    if data.suffix.lower() in (".npy", ".nc") and data.is_file():
        raise InputError(f"--data is {data}. Give the folder that holds it and the other files.")
    if not data.is_dir():
        description = (
            f"Counts from {data.name}, with simulated labels: the built-in dose model at the "
            "solar activity that the counts imply."
        )
        return read_counts(data), None, Source(description, simulated=True, covers=BUILT_IN)
    for name in AUTHORS_COUNTS:
        if (data / name).exists():
            description = f"Counts from {name} and dose maps from dose_array.npy."
            return *read_authors_arrays(data / name, options.stride), Source(description, False)
    counts_path = _only(data, "counts", (".txt", ".csv"))
    dose_path = _only(data, "dose", (".nc",))
    description = f"Counts from {counts_path.name} and dose maps from {dose_path.name}."
    maps = read_netcdf(dose_path, options.stride)
    return read_counts(counts_path), maps, Source(description, simulated=False)


def _only(folder: Path, stem: str, suffixes: tuple[str, ...]) -> Path:
    files = sorted(path for path in folder.iterdir() if path.suffix.lower() in suffixes)
    files = [path for path in files if path.stem.lower() == stem] or files
    if len(files) != 1:
        raise InputError(
            f"{folder} must hold one {' or '.join(stem + suffix for suffix in suffixes)}, but has "
            f"{', '.join(path.name for path in files) or 'none'}. To use counts alone, with "
            "built-in labels, give --data the counts file itself."
        )
    return files[0]


def _choose_stations(table: pd.DataFrame, options: DoseOptions) -> tuple[Histories, list[str]]:
    columns = [name.upper() for name in column_names(table)]
    codes = list(dict.fromkeys(code.upper() for code in options.stations))
    notes = []
    if not codes:
        filled = {name for name, has in zip(columns, table.notna().any(), strict=True) if has}
        codes = [code for code in STATIONS if code in filled]
        if not codes and (empty := ", ".join(code for code in STATIONS if code in columns)):
            raise InputError(f"Every reading of {empty} is a gap. Export another period.")
        if not codes:
            raise InputError(
                f"The counts have no readings from the paper's stations ({', '.join(STATIONS)}). "
                f"Their columns are {', '.join(columns[:50])}: choose with --set stations=A,B."
            )
        if len(codes) < len(STATIONS):
            notes.append(f"Using the {len(codes)} of the paper's stations that have readings.")
    sensors = tuple(Quantity(code, UNITS) for code in codes)
    places = tuple(STATIONS[c].position for c in codes) if set(codes) <= set(STATIONS) else ()
    return Histories(sensors, options.window, DAILY, zero_is_gap=True, positions=places), notes


def _label(counts: pd.DataFrame, stride: int) -> DoseMaps:
    known = [code for code in counts.columns if code in STATIONS]
    if not known:
        raise InputError(
            f"Built-in labels need at least one of the paper's stations ({', '.join(STATIONS)}). "
            "Add one to --set stations, or give dose maps."
        )
    for code in known:
        ratio = counts[code].median() / STATIONS[code].quiet_rate
        if not 0.6 < ratio < 1.1 and counts[code].notna().any():
            raise InputError(
                f"{code} reads {ratio:.3g} times its known rate of about "
                f"{STATIONS[code].quiet_rate:.0f} {UNITS}, so it implies no solar activity. "
                "Declare its units, as in --set units=counts/min, or leave it out."
            )
    activity = implied_activity(counts)
    activity = activity[activity.between(*ACTIVITY_RANGE)]
    if activity.empty:
        raise InputError(f"No day has enough readings from {', '.join(known)}: all are gaps.")
    grid = global_grid(stride)
    return DoseMaps(activity.index, dose_fields(activity.to_numpy(), grid), grid)


def _shared_period(counts: pd.DataFrame, maps: DoseMaps) -> pd.DataFrame:
    if not maps.days.isin(counts.index).any():
        raise InputError(
            f"The dates do not overlap: the counts run from {counts.index[0]:%Y-%m-%d} to "
            f"{counts.index[-1]:%Y-%m-%d}, and the dose maps from {maps.days.min():%Y-%m-%d} to "
            f"{maps.days.max():%Y-%m-%d}. Give both for the same period."
        )
    return counts[maps.days.min() : maps.days.max()]
