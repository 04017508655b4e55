"""Virtual sensors: where they stand, and what they read."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Step
from uq_files.field.space import axis_names, on_the_map
from uq_files.field.stored import StoredField, at_points
from uq_files.formats.guards import check_size
from uq_readers import listing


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
        own = [stations[at] if stations else str(n) for n, at in enumerate(self.points, start=1)]
        return self.given or own

    def histories(self, steps: int = 1, step: Step | None = None) -> Histories:
        channels = self.targets.channels
        geometry = self.targets.geometry
        sensors = []
        for name, channel in product(self.names, channels):
            plain = len(channels) == 1 and (geometry.names or not name.isdigit())
            sensors.append(Quantity(name if plain else f"{channel.name}_{name}", channel.units))
        places = geometry.coordinates[np.repeat(self.points, len(channels))]
        positions = tuple(map(tuple, places.tolist()))
        return Histories(tuple(sensors), steps, step, positions=positions, virtual=True)

    def readings(self) -> Array:
        """(rows of the field, sensors)"""
        fields = self.targets.fields
        check_size("The readings", (len(fields), len(self.points), fields.channels))
        return at_points(fields, self.points).reshape(len(fields), -1).astype(np.float64)

    def note(self) -> str:
        geometry = on_the_map(self.targets.geometry)
        # Coordinates far from their origin need more digits to tell the points apart.
        extent = np.ptp(geometry.coordinates, axis=0).max() or 1
        digits = 6 + int(np.log10(max(1, np.abs(geometry.coordinates).max() / extent)))
        places = [
            f"{name} ({', '.join(f'{value:.{digits}g}' for value in place)})"
            for name, place in zip(self.names, geometry.coordinates[self.points], strict=True)
        ]
        columns = [sensor.name for sensor in self.histories().channels]
        return (
            f"The sensors read the data's own {listing(c.name for c in self.targets.channels)}, at "
            f"({axis_names(geometry)}) {self.how}: {listing(places, 24)}. "
            f"New readings need the columns {listing(columns, 24)}."
        )
