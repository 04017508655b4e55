"""Virtual sensors: where they stand, and what they read."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Step
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_files.catalogue import Catalogue
from uq_files.formats.guards import MOST_LOADED_BYTES, check_size
from uq_files.options import FilesOptions
from uq_files.positions import axis_names, given_positions, on_the_map
from uq_files.targets import Targets
from uq_files.words import listing


@dataclass(frozen=True, eq=False)
class Placement:
    """Each sensor reads every channel of the field at one point."""

    targets: Targets
    points: Array
    given: list[str] | None  # the names that the user gave
    how: str
    errors: dict[str, Array]  # the columns of the positions table that are among ERRORS

    @property
    def names(self) -> list[str]:
        stations = self.targets.geometry.names
        numbers = range(1, len(self.points) + 1)
        return self.given or (
            [stations[at] for at in self.points] if stations else list(map(str, numbers))
        )

    def histories(self, steps: int, step: Step | None) -> Histories:
        channels, places = self.targets.channels, self.targets.geometry.coordinates[self.points]
        alone, stations = len(channels) == 1, self.targets.geometry.names
        sensors = tuple(
            Quantity(
                name if alone and (stations or not name.isdigit()) else f"{c.name}_{name}", c.units
            )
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
        geometry = on_the_map(self.targets.geometry)
        # Coordinates far from their origin need more digits to tell the points apart.
        extent = np.ptp(geometry.coordinates, axis=0).max() or 1
        digits = 6 + int(np.log10(max(1, np.abs(geometry.coordinates).max() / extent)))
        places = [
            f"{name} ({', '.join(f'{value:.{digits}g}' for value in place)})"
            for name, place in zip(self.names, geometry.coordinates[self.points], strict=True)
        ]
        columns = [sensor.name for sensor in self.histories(1, None).channels]
        return (
            f"The sensors read the field itself, at ({axis_names(geometry)}) "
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
    fields = fields if np.isin(targets.reporting, (0, 1)).all() else _gaps_at_mean(fields)
    scaling = FieldScaling.fit(fields)
    present = np.asarray(np.isfinite(scaling.centre).all(axis=1))
    if options.sensors is None:
        given = given_positions(targets.geometry, present, catalogue, options)
        return Placement(
            targets, given.points, given.names, "nearest to the given positions", given.errors
        )
    usable = present & scaling.varying.any(axis=1)
    if options.sensors > usable.sum():
        raise InputError(
            f"sensors is {options.sensors}, but the field varies at only {usable.sum()} points."
        )
    # A sensor must report. Like the split, this looks at where values are, not at what they are.
    shares = np.sort(targets.reporting[usable])[::-1]
    least = min(0.95 * shares[0], shares[min(len(shares), 3 * options.sensors // 2) - 1])
    steady = usable & (targets.reporting >= least)
    size = (min(options.sensors + 16, len(fields)), fields.points, fields.channels)
    check_size("The basis that places the sensors", size, 4, MOST_LOADED_BYTES)
    modes = pod_modes(fields, scaling.per_channel(), options.sensors, options.data_seed)[0]
    points = pivots(modes.reshape(len(modes), fields.points, -1), steady, options.sensors)
    how = "chosen by pivoted QR on the training part"
    among = f", among the {steady.sum()} points that report most often" * bool(
        (steady != usable).any()
    )
    return Placement(targets, points, None, how + among, {})


def _gaps_at_mean(fields: Fields) -> Fields:
    total, count = np.zeros((2, fields.points, fields.channels))
    for batch in fields.batches():
        values = fields.read(batch)
        total += np.nansum(values, axis=0)
        count += (~np.isnan(values)).sum(axis=0)
    mean = total / np.where(count > 0, count, np.nan)

    def read(rows: Array, points: slice) -> Array:
        values = fields.source(rows, points)
        return np.where(np.isnan(values), mean[points], values)

    return Fields(read, fields.rows, fields.points, fields.channels, fields.dtype)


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
