"""The coordinates that a file gives to the points of a field. None is dropped in silence."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from uq_core.errors import InputError
from uq_core.io import units_of
from uq_files.axes.vocabulary import is_latitude, leaf, quantity
from uq_files.formats.guards import check_size
from uq_files.formats.places import horizontal, rank_of
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue
from uq_readers import listing, space_rank

_LIKE_A_PLACE = re.compile(r"(?i)(.*_)?([xyz]c?|lat|lon|easting|northing)(_.*)?")


def own_places(field: xr.DataArray, dim: str, notes: list[str]) -> list[xr.DataArray]:
    """The coordinates along one axis that are known to place its points: x, y and z."""
    ranked = [c for c in field.coords.values() if _measures(c, dim) and rank_of(c) is not None]
    own = [c for c in ranked if c.ndim == 1]
    if len(horizontal(own)) < 2:
        own += [fixed for c in ranked if c.ndim > 1 and (fixed := _fixed(c, dim)) is not None]
    flat = horizontal(own)
    upward = [c for c in own if rank_of(c) == 0]
    # Heights in metres beside degrees would distort distances, so they count only where needed.
    stacked = len(flat) < 2 or _distinct([*flat, *upward]) > _distinct(flat)
    taken = [*flat, *(c for c in upward if stacked or space_rank(str(c.name)) == 0)]
    if taken and _distinct(taken) == 1:  # such as the zeros of a system that is not in use
        return []
    names = [str(c.name) for c in taken]
    left = [str(c.name) for c in own if c.name not in names]
    if len(taken) > 1 and left:
        _note_unused(names, left, notes)
    return taken


def _note_unused(used: Sequence[str], left: list[str], notes: list[str]) -> None:
    note = (
        f"The points are placed by {listing(used)}, without {listing(left)}. "
        "--set coordinates=NAME,NAME chooses others, up to three."
    )
    notes += [note] if note not in notes else []


def _measures(array: xr.DataArray, dim: str) -> bool:
    timely = " since " in units_of(array)
    label = "cf_role" in array.attrs
    return dim in array.dims and array.dtype.kind in "iuf" and not (timely or label)


def _distinct(arrays: list[xr.DataArray]) -> int:
    return len(np.unique(np.nan_to_num(np.column_stack([a.values for a in arrays])), axis=0))


def _fixed(coordinate: xr.DataArray, dim: str) -> xr.DataArray | None:
    """A position that is repeated at every time, once. None if it moves."""
    check_size(str(coordinate.name), coordinate.shape)
    values = coordinate.variable.compute().transpose(dim, ...).values
    values = values.reshape(len(values), -1)
    low = np.fmin.reduce(values, axis=1)
    high = np.fmax.reduce(values, axis=1)
    if not np.array_equal(low, high, equal_nan=True):
        return None
    return xr.DataArray(low, dims=dim, name=coordinate.name, attrs=coordinate.attrs)


def check_none_dropped(
    field: xr.DataArray, space: tuple[str, ...], catalogue: Catalogue, options: FilesOptions
) -> None:
    """Stop where an axis would only count points that the file has coordinates for."""
    for dim in (dim for dim in space if _only_counts(field, dim)):
        found = _unused(field, dim, catalogue, options)
        lying = [name for name, array in found.items() if array.ndim == 1]
        mesh = catalogue.meshes.get(dim)
        if len(space) > 1 and (mesh or sum(bool(rank_of(found[name])) for name in lying) > 1):
            others = [other for other in space if other != dim]
            names = ["channel" if own == others[0] else str(own) for own in field.dims]
            ticks = [other for other in others if catalogue.find(other) is not None]
            placing = [name for name in lying if rank_of(found[name])] or lying
            setting = ",".join([*placing[:2], *ticks] if placing else "XYZ")
            raise InputError(
                f"The file places the points along {dim}, but {field.name} also has the axis "
                f"{listing(others)}. Make that its channels with --set axes={','.join(names)}, or "
                f"place every point with --set coordinates={setting}."
            )
        if len(space) == 1 and lying:
            raise InputError(
                f"{listing(lying)} may place the {field.sizes[dim]} points of {field.name}, which "
                f"would otherwise be mere numbers on a line. If so, add --set coordinates="
                f"{','.join(lying[:3])}. If not, place them with --set coordinates=sites.csv, or "
                f"give the axis {dim} ticks with units."
            )
        if len(space) == 1 and found:
            raise InputError(
                f"The positions in {listing(found)} change, but the points of {field.name} must "
                "stay in place. Give each one position, with --set coordinates=sites.csv."
            )
    counting = [dim for dim in space if _only_counts(field, dim)]
    own = [c for c in field.coords.values() if any(_measures(c, dim) for dim in counting)]
    left = [c for c in own if c.name not in space and c.dtype.kind == "f"]
    # A grid keeps its shape, which some models need, and any latitudes that span it.
    if len(space) > 1 and left and not any(c.ndim > 1 and is_latitude(quantity(c)) for c in left):
        _note_unused(space, [str(c.name) for c in left], catalogue.notes)


def _only_counts(field: xr.DataArray, dim: str) -> bool:
    if dim not in field.coords or field[dim].dtype.kind not in "iuf":
        return True
    ticks = field[dim]
    measured = units_of(ticks) not in ("", "1") or rank_of(ticks) is not None
    return not measured and (ticks.dtype.kind != "f" or not (ticks.values % 1).any())


def _unused(
    field: xr.DataArray, dim: str, catalogue: Catalogue, options: FilesOptions
) -> dict[str, xr.DataArray]:
    """The field's coordinates along an axis, and the file's vectors that are named like some."""
    found = {
        str(name): own
        for name, own in field.coords.items()
        if name != dim and _measures(own, dim) and (own.ndim == 1 or rank_of(own))
    }
    used = {*options.field, *options.inputs, options.group, dim}
    for name, array in catalogue.arrays.items():
        alike = array.dims == (dim,) and array.size == field.sizes[dim] and _measures(array, dim)
        named = rank_of(array.rename(name)) is not None or _LIKE_A_PLACE.fullmatch(leaf(name))
        if alike and named and not {name, leaf(name)} & used and not dim.startswith("dim_"):
            found.setdefault(leaf(name), array.rename(name))
    found = {name: own for name, own in found.items() if own.ndim > 1 or _distinct([own]) > 1}
    # A lone whole number, such as that of a region, is a label.
    lone = next(iter(found.values())) if len(found) == 1 else None
    label = lone is not None and lone.dtype.kind != "f" and not (units_of(lone) or rank_of(lone))
    return {} if label else found
