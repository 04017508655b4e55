"""The names of a file's stations, one for each."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.data.geometry import EAST, NORTH, Quantity
from uq_core.io import units_of
from uq_readers.labelled.axes import texts_of
from uq_readers.labelled.netcdf import FAULT

_ROLE = "timeseries_id"
_LABEL = re.compile(r"(?i)(station|stn|site|platform)s?(.?(name|id|identifier|code)s?)?")


def station_labels(dataset: xr.Dataset) -> list[Any]:
    """The variables that name stations: by their role, or else as texts by what they are called."""
    vectors = {name: own for name, own in dataset.variables.items() if own.ndim == 1}
    roles = [n for n, own in vectors.items() if str(own.attrs.get("cf_role")).lower() == _ROLE]
    return roles or [
        name
        for name, own in vectors.items()
        if own.dtype.kind in "OSU"
        and any(_LABEL.fullmatch(str(word)) for word in (name, own.attrs.get("standard_name")))
    ]


def geographic(dataset: xr.Dataset, dim: Any) -> list[Any]:
    """The latitudes and then the longitudes along an axis."""
    return [
        name
        for bearing in (NORTH, EAST)
        for name, own in dataset.variables.items()
        if own.dims == (dim,)
        and FAULT not in own.encoding
        and Quantity(str(name), units_of(own)).standard_units == bearing
    ]


def label_texts(labels: xr.Variable) -> list[str]:
    """Whole numbers that may be missing have become floats."""
    if labels.dtype.kind == "f":
        return ["" if np.isnan(number) else f"{number:.15g}" for number in labels.values]
    return texts_of(labels)


def with_station_names(dataset: xr.Dataset, notes: list[str]) -> xr.Dataset:
    """Make the stations' labels a coordinate with CF's role, in which no two are alike."""
    found = [name for name in station_labels(dataset) if FAULT not in dataset[name].encoding]
    for dim in {dataset[name].dims[0]: None for name in found}:
        own = {n: label_texts(dataset.variables[n]) for n in found if dataset[n].dims == (dim,)}
        name = max(own, key=lambda name: (len(set(own[name])), name == dim))
        dataset = _named(dataset, name, own[name], notes)
    return dataset


def _named(dataset: xr.Dataset, name: Any, texts: list[str], notes: list[str]) -> xr.Dataset:
    labels = dataset.variables[name]
    (dim,) = labels.dims
    timed = any(own.dims == (dim,) and own.dtype.kind == "M" for own in dataset.coords.values())
    if not any(texts) or (dim in dataset.coords and (timed or " since " in units_of(dataset[dim]))):
        return dataset  # one station's label, repeated at every time
    places = [dataset.variables[axis].values for axis in geographic(dataset, dim)[:2]]
    # CF lets a writer reserve room for stations to come.
    used = np.array(list(map(bool, texts))) | (pd.notna(places).any(axis=0) if places else True)
    if not used.all():
        notes.append(f"{(~used).sum()} stations have neither name nor position, and are left out.")
        texts = [text for text, kept in zip(texts, used, strict=True) if kept]
        return _named(dataset.isel({dim: used}), name, texts, notes)
    names = _distinct(texts, places)
    if changed := [new for new, old in zip(names, texts, strict=True) if new != old]:
        notes.append(
            f"{len(changed)} stations share their {name} or have none. They stay apart, as "
            f"{', '.join(changed[:6])}{' and so on' if changed[6:] else ''}."
        )
    values = np.array(names)
    if labels.dtype.kind in "iuf" and all(re.fullmatch(r"-?\d{1,18}", text) for text in names):
        values = values.astype(np.int64)
    return dataset.assign_coords({name: (dim, values, labels.attrs | {"cf_role": _ROLE})})


def _distinct(texts: list[str], places: list[Any]) -> list[str]:
    """A position tells namesakes apart in every file, whatever their order. A count comes last."""
    uses = Counter(texts)
    names = []
    for at, text in enumerate(texts):
        where = "_".join(f"{np.float32(axis[at]):.4f}" for axis in places)
        clear = text and (uses[text] == 1 or not where)
        names.append(text if clear else f"{text or 'station'}@{where}".rstrip("@"))
    uses = Counter(names)
    seen = Counter[str]()
    for at, name in enumerate(names):
        seen[name] += 1
        names[at] = name if uses[name] == 1 else f"{name}#{seen[name]}"
    return names
