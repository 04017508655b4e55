"""The points that the user chose for virtual sensors."""

import re

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry
from uq_core.errors import InputError, suggestion
from uq_core.io import convert
from uq_files.axes.vocabulary import is_latitude, is_longitude
from uq_files.field.space import axis_names, on_the_map
from uq_files.field.stored import StoredField
from uq_files.formats.guards import check_count
from uq_files.options import FilesOptions, is_table_file
from uq_files.placing.placement import SensorPlacement
from uq_files.sources.catalogue import Catalogue
from uq_readers import (
    LABEL_NAME,
    column_names,
    coordinate_columns,
    find_columns,
    listing,
    match_names,
    named_like,
    numbers_of,
)

MOST_SENSORS = 1000
ERRORS = ("noise", "offset", "lag")  # in the order of an Instrument


def given_positions(
    read: StoredField, present: Array, catalogue: Catalogue, options: FilesOptions, time_units: str
) -> SensorPlacement:
    """`present` marks the points that have values."""
    geometry = read.geometry
    table = table_of(options.positions, geometry, catalogue)
    check_count("positions", len(table), MOST_SENSORS)
    labels = [at for at, n in enumerate(column_names(table)) if n.lower() in ("name", "sensor")]
    labels = [at for at in labels if table.iloc[:, at].notna().any()]
    given = table.iloc[:, labels[0]] if labels else [None] * len(table)
    shown = [str(row + 1 if pd.isna(name) else name) for row, name in enumerate(given)]
    for name in pd.Index(shown)[pd.Index(shown).duplicated()]:
        raise InputError(f"Two positions have the same name, {name}. Rename one.")
    names = shown if labels else None
    points = points_of(table, geometry, present, shown)
    for at in np.flatnonzero(pd.Series(points).duplicated()):
        raise InputError(
            f"Sensors {shown[points.index(points[at])]} and {shown[at]} fall on the same point, "
            f"{tuple(geometry.coordinates[points[at]].tolist())}. Move or remove one."
        )
    errors = {
        name: (numbers_of(table.iloc[:, at], name), units)
        for name, (at, units) in find_columns(table, ERRORS).items()
    }
    if any((values < 0).any() for values, _ in errors.values()):
        raise InputError(f"The positions' {listing(errors)} must be at least 0.")
    if "lag" in errors:  # the others wait for the units of each channel that is read
        errors["lag"] = (convert(*errors["lag"], time_units, "lag"), "")
    return SensorPlacement(read, np.array(points), names, "nearest to the given positions", errors)


def table_of(text: str, geometry: Geometry, catalogue: Catalogue) -> pd.DataFrame:
    """Read a table of points from a file, a list of stations, or `x=0,y=1; x=2,y=3`."""
    if is_table_file(text):
        return catalogue.places(text)
    if geometry.names and "=" not in text:
        return pd.DataFrame({"station": [name for name in re.split("[,;]", text) if name.strip()]})
    entries = [entry for entry in text.split(";") if entry.strip()]
    pairs = [[pair.partition("=")[::2] for pair in entry.split(",")] for entry in entries]
    return pd.DataFrame([{k.strip(): v.strip() or None for k, v in row} for row in pairs])


def points_of(
    table: pd.DataFrame, geometry: Geometry, present: Array, names: list[str]
) -> list[int]:
    """The point of each row, by its station or its coordinates. Errors call the rows `names`."""
    points = _named_points(geometry, present, table)
    if points is not None:
        return points
    frame = on_the_map(geometry) if find_columns(table, ["lat"]) else geometry
    return _nearest_points(frame, present, names, _coordinates(frame, table, on_the_map(geometry)))


def _named_points(geometry: Geometry, present: Array, table: pd.DataFrame) -> list[int] | None:
    """The stations that a column names, or None where coordinates place the sensors."""
    if not (known := geometry.names):
        return None
    placing = [at for at, _ in find_columns(table, (axis.name for axis in geometry.axes)).values()]
    numbers = table.iloc[:, placing].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    on_grid = geometry.kind == "grid"  # where the ticks only count the stations
    valid = np.isin(numbers, geometry.coordinates) if on_grid else ~np.isnan(numbers)
    placed = len(placing) == len(geometry.axes) and valid.all()
    labels = named_like(table, LABEL_NAME)
    for at in placing + labels if len(geometry.axes) == 1 else labels:
        names = [str(name).strip() for name in table.iloc[:, at]]
        found = match_names(names, known)
        absent = [name for name in names if name not in found or not present[found[name]]]
        if not absent:
            return [found[name] for name in names]
        if not placed and (len(absent) < len(names) or len(labels) < 2):
            hint = suggestion(absent[0], known)
            raise InputError(f"The field has no training values at a station {absent[0]}.{hint}")
    return None


def _coordinates(geometry: Geometry, table: pd.DataFrame, usual: Geometry) -> Array:
    try:
        wanted = coordinate_columns(table, geometry.axes)
        if np.isnan(wanted).any():
            raise InputError("A coordinate is empty.")
    except InputError as error:
        example = "; ".join(",".join(f"{axis.name}={n}" for axis in usual.axes) for n in (0, 1))
        raise InputError(
            f"Each position needs a value of {axis_names(usual)}, as columns of a table or as "
            f"in --set 'positions={example}'. {error}"
        ) from None
    return wanted


def _nearest_points(
    geometry: Geometry, present: Array, names: list[str], wanted: Array
) -> list[int]:
    """Refuse a position that is off the domain, rather than move it far."""
    coordinates = geometry.coordinates
    places = _in_space(geometry, coordinates)
    known = np.flatnonzero(present)
    away, nearest = KDTree(places[known], balanced_tree=False).query(_in_space(geometry, wanted))
    points = known[nearest]
    last = min(1 + 2 * len(geometry.axes), len(places))
    spacing = KDTree(places, balanced_tree=False).query(places[points], [last])[0][:, 0]
    for at in np.flatnonzero(away > 1.5 * spacing):
        raise InputError(
            f"Sensor {names[at]} is at ({axis_names(geometry)}) = {tuple(wanted[at].tolist())}, "
            "where the field has no values. The nearest are at "
            f"{tuple(coordinates[points[at]].tolist())}."
        )
    return points.tolist()


def _in_space(geometry: Geometry, coordinates: Array) -> Array:
    """Put latitudes and longitudes on a sphere on which a degree has length 1."""
    columns = list(np.asarray(coordinates, dtype=np.float64).T)
    up = next((at for at, axis in enumerate(geometry.axes) if is_latitude(axis)), None)
    east = next((at for at, axis in enumerate(geometry.axes) if is_longitude(axis)), None)
    if east is None:
        return coordinates
    latitude = 0 if up is None else np.radians(columns[up])
    longitude = np.radians(columns[east])
    radius = np.degrees(np.cos(latitude))
    columns[east] = radius * np.cos(longitude)
    if up is not None:
        columns[up] = np.degrees(np.sin(latitude))
    return np.column_stack([*columns, radius * np.sin(longitude)])
