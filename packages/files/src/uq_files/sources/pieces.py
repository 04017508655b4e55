"""Arrays that come in pieces: files by year or day, and a file or a group for each run."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_period, axis_times
from uq_files.axes.vocabulary import (
    FILE_AXIS,
    TIME_AXIS,
    UNNAMED,
    dims,
    is_time,
    leaf,
    natural_order,
)
from uq_files.formats.contents import STACKED, lazy_array
from uq_files.formats.guards import MOST_ENTRIES
from uq_readers import same_ticks, space_rank

PIECE = "piece"  # in the encoding of an array that is part of a joined one
MOST_NAMED_PIECES = 64  # up to so many stay available under their own names

Pieces = dict[str, xr.DataArray]  # by the file or group that each comes from


def with_pieces_joined(
    files: dict[str, dict[str, xr.DataArray]], skipped: dict[str, str]
) -> dict[str, xr.DataArray]:
    """Name every array of every file, and add those that the pieces of one name make together.

    Pieces that do not fit together are entered in `skipped`.
    """
    uses = Counter(name for arrays in files.values() for name in arrays)
    found = {
        f"{file}/{name}" if uses[name] > 1 else name: array
        for file, arrays in files.items()
        for name, array in arrays.items()
    }
    members = defaultdict(list)
    for name in sorted(found, key=natural_order):
        # A .npy array is named after its file, so run7 is a piece of run.
        bare = re.sub(r"[-_]?\d+$", "", name) or "array" if f"{name}.npy" in files else leaf(name)
        members[bare].append(name)
    families = {
        bare: dict(zip(_labels(names), map(found.__getitem__, names), strict=True))
        for bare, names in members.items()
        if len(names) > 1 and bare not in found
    }
    clocks = next((pieces for bare, pieces in families.items() if TIME_AXIS.fullmatch(bare)), {})
    families = {
        bare: {at: _timed(piece, clocks.get(at)) for at, piece in pieces.items()}
        for bare, pieces in families.items()
    }
    in_time = {at for pieces in families.values() if _follow_in_time(pieces) for at in pieces}
    for bare, pieces in families.items():
        label = next(iter(pieces))
        axis = FILE_AXIS if label in files or f"{label}.npy" in files else "run"
        try:
            whole = _joined(bare, pieces, axis, set(pieces) <= in_time)
        except InputError as error:
            skipped[bare] = f"in pieces that do not fit together: {error}"
            continue
        if whole is not None:
            for name in members[bare]:
                found[name].encoding[PIECE] = True
                if len(pieces) > MOST_NAMED_PIECES:
                    del found[name]
            found[bare] = whole
    return found


def _labels(names: list[str]) -> list[str]:
    """The parts of the paths that differ, such as run7 of data/run7/fields/T."""
    paths = [name.split("/") for name in names]
    shared = set.intersection(*map(set, paths))
    labels = ["/".join(part for part in path if part not in shared) for path in paths]
    return labels if len(set(labels)) == len(labels) else names


def _timed(piece: xr.DataArray, clock: xr.DataArray | None) -> xr.DataArray:
    """Give a piece the times that stand beside it, or the single time that it has."""
    if _clock(piece) or piece.encoding.get("coordinate"):
        return piece
    lone = [c for name, c in piece.coords.items() if not c.ndim and is_time(piece, str(name))]
    if lone and piece.ndim:
        name = str(lone[0].name)
        whole = _along({"": piece}, name, [1], piece.shape)
        whole = whole.assign_coords(piece.drop_vars(name).coords)
        return whole.assign_coords({name: (name, np.ravel(lone[0]), lone[0].attrs)})
    if clock is not None and clock.ndim == 1 and clock.size <= MOST_ENTRIES:
        fitting = [dim for dim in dims(piece) if piece.sizes[dim] == clock.size]
        fitting = [dim for dim in fitting if UNNAMED.fullmatch(dim) or is_time(piece, dim)]
        if len(fitting) == 1:
            piece = piece.rename({fitting[0]: "time"}) if fitting[0] != "time" else piece
            return piece.assign_coords(time=("time", clock.values, clock.attrs))
    return piece


def _clock(piece: xr.DataArray) -> str | None:
    return next((dim for dim in dims(piece) if dim in piece.coords and is_time(piece, dim)), None)


def _follow_in_time(pieces: Pieces) -> bool:
    """Simulations start together, and the parts of one record do not."""
    starts = set()
    for piece in pieces.values():
        if (clock := _clock(piece)) is None or not piece.size:
            return False
        ticks = piece.coords.variables[clock]
        starts.add((str(ticks.values[0]), str(ticks.attrs.get("units"))))
    return 2 * len(starts) > len(pieces)


def _joined(name: str, pieces: Pieces, axis: str, in_time: bool) -> xr.DataArray | None:
    first = next(iter(pieces.values()))
    clock = _clock(first)
    numbered = all(re.search(r"\d", label) for label in pieces)
    if not in_time and len(pieces) < (3 if numbered else 5):  # such as train and test
        return None
    longest = max(pieces.values(), key=lambda piece: piece.size)
    if (in_time and not clock) or (not in_time and first.encoding.get("coordinate")):
        return longest.copy(deep=False)
    names_axis = TIME_AXIS.fullmatch(name) if clock else space_rank(name) is not None
    ticks = names_axis and not in_time and first.ndim == 1 and first.size <= MOST_ENTRIES
    if ticks and all(same_ticks(piece, longest[: piece.size]) for piece in pieces.values()):
        return longest.copy(deep=False)
    free = clock or (dims(first)[0] if first.ndim > 1 else None)  # the pieces' lengths may differ
    for label, piece in pieces.items():
        _check_like(piece, longest, free, in_time, label)
    if not in_time:
        if first.dtype.kind not in "biuf":
            return None
        whole = _along(pieces, axis, [1] * len(pieces), longest.shape)
        whole = whole.assign_coords(longest.coords).assign_attrs({STACKED: axis})
        return whole.assign_coords({axis: list(pieces)})
    assert clock is not None
    whole = _along(pieces, clock, [piece.sizes[clock] for piece in pieces.values()], first.shape)
    fixed = {key: own.variable for key, own in first.coords.items() if clock not in own.dims}
    whole = whole.assign_coords(fixed).assign_coords({clock: _times(pieces, clock)})
    whole.encoding["coordinate"] = first.encoding.get("coordinate") or TIME_AXIS.fullmatch(name)
    return whole


def _check_like(
    piece: xr.DataArray, other: xr.DataArray, free: str | None, in_time: bool, label: str
) -> None:
    fixed = [dim for dim in piece.dims if dim != free]
    if piece.dims != other.dims or any(piece.sizes[dim] != other.sizes[dim] for dim in fixed):
        raise InputError(
            f"{label} has the axes {dict(piece.sizes)}, and another {dict(other.sizes)}"
        )
    if (own := piece.attrs.get("units")) != other.attrs.get("units") and " since " not in str(own):
        raise InputError(f"{label} is in '{own}', and another in '{other.attrs.get('units')}'")
    for name in set(piece.coords) & set(other.coords):
        ours = piece[name]
        theirs = other[name]
        if not ours.ndim or (free in ours.dims and (in_time or name != free)):
            continue
        # Scattered points may move between pieces, but not change their names or their units.
        alike = ours.attrs.get("units") == theirs.attrs.get("units")
        if name not in piece.dims and ours.dtype.kind == "f" and alike:
            continue
        if not same_ticks(ours, theirs[: len(ours)]):
            raise InputError(f"{label} has other ticks along {name} than another piece has")


def _times(pieces: Pieces, clock: str) -> xr.Variable:
    """Each file may count from its own date."""
    ticks = [piece.coords.variables[clock] for piece in pieces.values()]
    if len({str(own.attrs.get("units")) for own in ticks}) == 1:
        return xr.Variable(clock, np.concatenate([own.values for own in ticks]), ticks[0].attrs)
    dates: list[Any] = [axis_times(piece, clock) for piece in pieces.values()]
    for label, own in zip(pieces, dates, strict=True):
        if own is None or own.dtype.kind != "M":
            raise InputError(
                f"the times of {label} have other units than the rest, and are no real dates"
            )
    period = axis_period(next(iter(pieces.values())), clock)
    about = {"period": period, "units": "s"} if period else {}
    return xr.Variable(clock, np.concatenate(dates), about)


def _along(pieces: Pieces, axis: str, lengths: list[int], shape: tuple[int, ...]) -> xr.DataArray:
    """Join on demand, along an axis of the pieces or a new first one. Short runs end in NaN."""
    parts = [piece.variable for piece in pieces.values()]
    new = axis not in parts[0].dims
    names = [str(dim) for dim in ((axis, *parts[0].dims) if new else parts[0].dims)]
    position = names.index(axis)
    starts = np.cumsum([0, *lengths])
    sizes = [1, *shape] if new else list(shape)
    sizes[position] = int(starts[-1])
    dtype = np.result_type(*{part.dtype for part in parts})
    if new and any(part.shape != shape for part in parts):
        dtype = np.result_type(np.float32, dtype)

    def gather(at: tuple[Any, ...]) -> Array:
        spans = [i if isinstance(i, slice) else slice(i, i + 1) for i in at]
        wanted = np.arange(sizes[position])[spans[position]]
        counts = [len(range(size)[span]) for size, span in zip(sizes, spans, strict=True)]
        result = np.full(counts, np.nan if dtype.kind == "f" else 0, dtype)
        owners = np.searchsorted(starts, wanted, side="right") - 1
        spells = np.unique(owners, return_index=True, return_counts=True)
        for owner, first, count in zip(*spells, strict=True):
            own = wanted[[first, first + count - 1]] - starts[owner]
            spans[position] = slice(own[0], own[1] + 1, spans[position].step)
            read = parts[owner][tuple(spans[1:] if new else spans)].values
            values = read[None] if new else read
            target = [slice(0, size) for size in values.shape]
            target[position] = slice(first, first + count)
            result[tuple(target)] = values
        return result[tuple(slice(None) if isinstance(i, slice) else 0 for i in at)]

    whole = lazy_array(Path(next(iter(pieces))), sizes, dtype, gather, names)
    return whole.assign_attrs(parts[0].attrs)
