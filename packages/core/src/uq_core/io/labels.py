"""xarray objects: dimensions matched by name, and coordinates and units that must agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.io.units import convert
from uq_core.runtime.foreign import is_instance, numbers


def is_labelled(value: object) -> bool:
    return is_instance(value, "xarray", "DataArray", "Dataset")


def is_table(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series")


def as_labelled(value: Any, series_dim: str = "row") -> Any:
    """A pandas object as an xarray one, so that its rows and columns are checked like any axis."""
    if not is_table(value):
        return value
    import xarray

    dims = ("row", "column") if value.ndim == 2 else (series_dim,)
    ticks = [axis.to_flat_index().to_numpy() for axis in value.axes]
    return xarray.DataArray(value.to_numpy(na_value=np.nan), ticks, dims)


def locate(wanted: Array, given: Array, around: bool = False) -> Array:
    """Return where each wanted label stands among the given ones, or -1 where it is absent."""
    same = _same(wanted[:, None], given, 1e-5 * np.ptp(wanted) if _numeric(wanted) else 0)
    if around and _numeric(given):  # longitudes may count from another meridian
        turned = _same((wanted[:, None] - given + 1) % 360, 1, 1e-3)
        same |= turned & ~np.any(same, axis=1, keepdims=True)
    return np.where(same.any(axis=1), same.argmax(axis=1), -1)


def _numeric(labels: Any) -> bool:
    return np.asarray(labels).dtype.kind in "biuf"


def _same(ours: Array, theirs: Any, margin: float = 0) -> Array:
    if not (_numeric(ours) and _numeric(theirs)):
        return ours.astype(str) == theirs.astype(str)
    # A file may hold in single precision what a model computed in double.
    kinds = [np.asarray(values).dtype for values in (ours, theirs)]
    rounding = max(np.finfo(kind).eps if kind.kind == "f" else 0 for kind in kinds)
    margin += 2 * float(rounding) * np.abs(np.nan_to_num(ours), dtype=float).max(initial=0)
    return np.isclose(ours, theirs, rtol=0, atol=margin, equal_nan=True)


def _is_dataset(value: object) -> bool:
    return is_instance(value, "xarray", "Dataset")


@dataclass(frozen=True, eq=False)
class Coordinate:
    dims: tuple[str, ...]
    values: Array  # numbers, or text for anything else
    units: str = ""

    @classmethod
    def of(cls, coordinate: Any, order: tuple[str, ...]) -> "Coordinate":
        variable = coordinate.variable.transpose(*order, ..., missing_dims="ignore")
        values = variable.values
        if values.dtype.kind in "mM":  # the same instants may come at several resolutions
            values = values.astype(f"{values.dtype.kind}8[us]")
        if values.dtype.kind not in "biuf":
            values = np.array([str(value) for value in values.flat]).reshape(values.shape)
        return cls(variable.dims, values.copy(), units_of(coordinate))


@dataclass(frozen=True, eq=False)
class Labels:
    """The names of one field. As an array it is (*dims), then a Dataset's variables."""

    sample_dim: str
    dims: tuple[str, ...]
    coordinates: Mapping[str, Coordinate]  # those that are the same for every sample
    units: Mapping[str, str]  # of each variable of a Dataset, or of the one DataArray
    dataset: bool

    @classmethod
    def of(cls, *objects: Any, sample_dim: str | None = None) -> "Labels":
        """Take the order of the first object, and the coordinates and units of any."""
        variables = _variables(objects[0])
        dims = next(iter(variables.values())).dims if variables else ()
        if not dims or not all(isinstance(dim, str) for dim in dims):
            raise InputError(f"The dimensions are {dims}, but must be names, one for the samples.")
        sample_dim = dims[0] if sample_dim is None else sample_dim
        if sample_dim not in dims:
            raise InputError(f"sample_dim is '{sample_dim}', but must be one of {dims}.")
        dims = tuple(dim for dim in dims if dim != sample_dim)
        coordinates = {
            str(name): Coordinate.of(coordinate, dims)
            for source in reversed(objects)
            for name, coordinate in source.coords.items()
            if coordinate.dims and set(coordinate.dims) <= set(dims)
        }
        dataset = _is_dataset(objects[0])
        units = {name: units_of(variable) for name, variable in variables.items()}
        for other in map(_variables, objects[1:]):
            if dataset:
                units = {n: known or units_of(other.get(n)) for n, known in units.items()}
            elif len(other) == 1:
                ((name, known),) = units.items()
                units = {name or own: known or units_of(other[own]) for own in other}
        return cls(sample_dim, dims, coordinates, units, dataset)

    @property
    def order(self) -> tuple[str, ...]:
        return (self.sample_dim, *self.dims)

    def array(self, name: str, source: Any, *, whole: bool) -> Array:
        """Return the values, samples first.

        Unless `whole`, they are a scale, a mask or the like, which may lack dimensions: those get
        length 1. One DataArray then serves all variables of a Dataset.
        """
        if _is_dataset(source) != self.dataset and (whole or not self.dataset):
            kind = f"Dataset of {', '.join(self.units)}" if self.dataset else "DataArray"
            raise InputError(f"{name} is a {type(source).__name__}, but must be a {kind}.")
        for key, ours in self.coordinates.items():
            if key in source.coords and source.coords[key].dims:
                _require_same(name, key, ours, Coordinate.of(source.coords[key], self.order))
        if not _is_dataset(source):
            values = self._ordered(name, source, next(iter(self.units.values())), whole)
            return values[..., None] if self.dataset else values
        variables = _variables(source)
        if missing := ", ".join(key for key in self.units if key not in variables):
            raise InputError(f"{name} lacks {missing}. It needs {', '.join(self.units)}.")
        channels = [
            self._ordered(f"{name}['{key}']", variables[key], units, whole)
            for key, units in self.units.items()
        ]
        return np.stack(np.broadcast_arrays(*channels), axis=-1)

    def require_same_samples(self, sources: Mapping[str, Any]) -> None:
        """Refuse objects whose samples are labelled differently, such as by shifted times."""
        known = [
            (name, Coordinate.of(source.coords[self.sample_dim], self.order))
            for name, source in sources.items()
            if is_labelled(source) and self.sample_dim in source.indexes
        ]
        for name, theirs in known[1:]:
            _require_same(name, self.sample_dim, known[0][1], theirs)

    def like(self, template: Any, values: Array) -> Any:
        """Undo `array`: give values the dimensions, coordinates and attributes of the template."""

        def filled(variable: Any, data: Array) -> Any:
            result = variable.transpose(*self.order).copy(deep=False, data=data)
            result.encoding = {}  # packing into integers would round limits inward, or overflow
            return result.transpose(*variable.dims)

        if not self.dataset:
            return filled(template, values)
        keys = {str(key): key for key in template.data_vars}
        chosen = [keys[name] for name in self.units]
        return template[chosen].assign(
            {key: filled(template[key], values[..., at]) for at, key in enumerate(chosen)}
        )

    def _ordered(self, name: str, variable: Any, units: str, whole: bool) -> Array:
        if set(variable.dims) - set(self.order) or (whole and variable.ndim < len(self.order)):
            raise InputError(
                f"{name} has dimensions {variable.dims}, but must have "
                f"{'' if whole else 'some of '}{self.order}, in any order. Use rename(), or "
                f"expand_dims('{self.sample_dim}') for one sample."
            )
        if whole and units and units_of(variable) not in ("", units):
            raise InputError(
                f"{name} is in {units_of(variable)}, but must be in {units}. Convert it, or "
                "correct its `units` attribute."
            )
        values = numbers(name, variable.transpose(*self.order, missing_dims="ignore").values)
        return values.reshape([variable.sizes.get(dim, 1) for dim in self.order])


def _variables(source: Any) -> dict[str, Any]:
    if _is_dataset(source):
        return {str(name): variable for name, variable in source.data_vars.items()}
    return {"" if source.name is None else str(source.name): source}


def units_of(variable: Any) -> str:
    """The units that an xarray variable declares, if there is one."""
    return "" if variable is None else str(variable.attrs.get("units", ""))


def _require_same(name: str, key: str, ours: Coordinate, theirs: Coordinate) -> None:
    if _numeric(theirs.values):
        values = convert(theirs.values, theirs.units, ours.units, f"`{key}` of {name}")
        theirs = Coordinate(theirs.dims, values)
    if (ours.dims, ours.values.shape) != (theirs.dims, theirs.values.shape):
        found, expected = (dict(zip(c.dims, c.values.shape, strict=True)) for c in (theirs, ours))
    elif (differs := ~_same(ours.values, theirs.values)).any():
        found, expected = (own.values[differs][0] for own in (theirs, ours))
    else:
        return
    raise InputError(
        f"The coordinate `{key}` of {name} has {found} where {expected} is expected. Give the same "
        "labels in the same order, for example with sel(), sortby() or reindex_like()."
    )
