"""Virtual sensors: where they stand, and what they read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Histories, Step
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.io import column_names, sensor_columns
from uq_files.catalogue import Catalogue, listing
from uq_files.columns import position_of
from uq_files.formats.guards import MOST_LOADED_BYTES, check_count, check_size
from uq_files.options import FilesOptions, is_table
from uq_files.space import is_latitude, is_longitude
from uq_files.targets import Targets

MOST_SENSORS = 1000
ERRORS = ("noise", "offset", "lag")  # in the order of an Instrument


@dataclass(frozen=True, eq=False)
class Placement:
    """Each sensor reads every channel of the field at one point."""

    targets: Targets
    points: Array
    names: list[str]
    how: str
    errors: dict[str, Array]  # the columns of the positions table that are among ERRORS

    def histories(self, steps: int, step: Step | None) -> Histories:
        channels, places = self.targets.channels, self.targets.geometry.coordinates[self.points]
        alone = len(channels) == 1
        sensors = tuple(
            Quantity(name if alone and not name.isdigit() else f"{c.name}_{name}", c.units)
            for name in self.names
            for c in channels
        )
        positions = tuple(map(tuple, np.repeat(places, len(channels), axis=0).tolist()))
        return Histories(sensors, steps, step, positions=positions, virtual=True)

    def readings(self) -> Array:
        """(rows of the field, sensors)"""
        fields = self.targets.fields
        check_size("The readings", (len(fields), len(self.points), fields.channels), 8, 2**31)
        values = np.concatenate([fields.read(batch)[:, self.points] for batch in fields.batches()])
        return values.reshape(len(fields), -1).astype(np.float64)

    def note(self) -> str:
        geometry = self.targets.geometry
        places = [
            f"{name} ({', '.join(f'{value:.6g}' for value in place)})"
            for name, place in zip(self.names, geometry.coordinates[self.points], strict=True)
        ]
        columns = [sensor.name for sensor in self.histories(1, None).channels]
        return (
            f"The sensors read the field itself, at ({_axis_names(geometry)}) "
            f"{self.how}: {listing(places, 24)}. New readings need the columns "
            f"{listing(columns, 24)}."
        )


def place(
    targets: Targets, training: Array, catalogue: Catalogue, options: FilesOptions
) -> Placement:
    """Only the `training` rows are read: a choice that saw the others would flatter the bands."""
    if len(training) < 2:
        raise InputError("The training part holds under two fields. Give more data.")
    fields = targets.fields.take(np.sort(training))
    scaling = FieldScaling.fit(fields)
    present = np.asarray(np.isfinite(scaling.centre).all(axis=1))
    if options.sensors is None:
        names, wanted, errors = _positions(targets.geometry, catalogue, options)
        points = _nearest_points(targets.geometry, present, names, wanted)
        return Placement(targets, points, names, "nearest to the given positions", errors)
    usable = present & scaling.varying.any(axis=1)
    if options.sensors > usable.sum():
        raise InputError(
            f"sensors is {options.sensors}, but the field varies at only {usable.sum()} points."
        )
    size = (min(options.sensors + 16, len(fields)), fields.points, fields.channels)
    check_size("The basis that places the sensors", size, 4, MOST_LOADED_BYTES)
    modes = pod_modes(fields, scaling.per_channel(), options.sensors, options.data_seed)[0]
    points = pivots(modes.reshape(len(modes), fields.points, -1), usable, options.sensors)
    names = [str(number + 1) for number in range(len(points))]
    return Placement(targets, points, names, "chosen by pivoted QR on the training part", {})


def pivots(modes: Array, usable: Array, count: int) -> Array:
    """Choose points by QR with column pivoting of (modes, points, channels).

    This is the method of Manohar, Brunton, Kutz and Brunton (2018). Pivots beyond the number of
    modes mean nothing, so further sensors come from a new QR of the points that remain.
    """
    chosen: list[int] = []
    while len(chosen) < count:
        left = np.setdiff1d(np.flatnonzero(usable), chosen)
        columns = modes[:, left].reshape(len(modes), -1)
        order = scipy.linalg.qr(columns, mode="r", pivoting=True)[1][: len(modes)]
        chosen += dict.fromkeys(left[order // modes.shape[2]].tolist())
    return np.array(chosen[:count])


def _axis_names(geometry: Geometry) -> str:
    return ", ".join(axis.name for axis in geometry.axes)


def _positions(
    geometry: Geometry, catalogue: Catalogue, options: FilesOptions
) -> tuple[list[str], Array, dict[str, Array]]:
    if is_table(options.positions):
        table = catalogue.table(options.positions, options.sheet)
    else:
        entries = [entry for entry in options.positions.split(";") if entry.strip()]
        pairs = [[pair.partition("=")[::2] for pair in entry.split(",")] for entry in entries]
        table = pd.DataFrame([{k.strip(): v.strip() or None for k, v in row} for row in pairs])
    check_count("positions", len(table), MOST_SENSORS)
    try:
        axes = tuple(Quantity(axis.name) for axis in geometry.axes)
        wanted = sensor_columns(table, Histories(axes, 1)).to_numpy()
        if np.isnan(wanted).any():
            raise InputError("A coordinate is empty.")
    except InputError as error:
        example = ",".join(f"{axis.name}=0" for axis in geometry.axes)
        raise InputError(
            f"Each position needs a value of {_axis_names(geometry)}, as columns of a table or as "
            f"in --set 'positions={example}; {example.replace('0', '1')}'. {error}"
        ) from None
    labels = [
        at for at, name in enumerate(column_names(table)) if name.lower() in ("name", "sensor")
    ]
    names = [
        str(name) for name in (table.iloc[:, labels[0]] if labels else range(1, len(table) + 1))
    ]
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"Two positions have the same name, among {listing(names)}.")
    stated = tuple(Quantity(name) for name in ERRORS if position_of(table, name) is not None)
    errors = sensor_columns(table, Histories(stated, 1))
    if (errors < 0).any(axis=None):
        raise InputError(f"The positions' {listing(errors.columns)} must be at least 0.")
    return names, wanted, {name: column.to_numpy() for name, column in errors.items()}


def _nearest_points(geometry: Geometry, present: Array, names: list[str], wanted: Array) -> Array:
    """Refuse a position that is off the domain, rather than move it far."""
    coordinates = geometry.coordinates
    latitudes = [at for at, axis in enumerate(geometry.axes) if is_latitude(axis)]

    def distances(position: Array) -> Array:
        offsets = coordinates - position
        for at in (at for at, axis in enumerate(geometry.axes) if is_longitude(axis)):
            shrink = np.cos(np.radians(position[latitudes[0]])) if latitudes else 1
            offsets[:, at] = ((offsets[:, at] + 180) % 360 - 180) * shrink
        return np.linalg.norm(offsets, axis=1)

    points: list[int] = []
    for name, position in zip(names, wanted, strict=True):
        away = np.where(present, distances(position), np.inf)
        point = int(np.argmin(away))
        neighbours = np.sort(distances(coordinates[point]))[: 1 + 2 * len(geometry.axes)]
        if away[point] > 1.5 * neighbours[-1]:
            raise InputError(
                f"Sensor {name} is at ({_axis_names(geometry)}) = {tuple(position.tolist())}, "
                "where the field has no values. The nearest are at "
                f"{tuple(coordinates[point].tolist())}."
            )
        if point in points:
            raise InputError(
                f"Sensors {names[points.index(point)]} and {name} fall on the same point, "
                f"{tuple(coordinates[point].tolist())}. Move or remove one."
            )
        points.append(point)
    return np.array(points)
