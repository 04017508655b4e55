"""Virtual sensors: where they stand, and what they read."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Step
from uq_files.axes.vocabulary import listing
from uq_files.field.stored import StoredField
from uq_files.formats.guards import check_size
from uq_files.placing.positions import axis_names, on_the_map


@dataclass(frozen=True, eq=False)
class SensorPlacement:
    """Each sensor reads every channel of `targets` at one point."""

    targets: StoredField
    points: Array
    given: list[str] | None  # the names that the user gave
    how: str
    errors: dict[str, tuple[Array, str]]  # the positions' columns among ERRORS, with their units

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
            f"The sensors read the data's own {listing(c.name for c in self.targets.channels)}, at "
            f"({axis_names(geometry)}) {self.how}: {listing(places, 24)}. "
            f"New readings need the columns {listing(columns, 24)}."
        )
