"""Finding the point of the field that an operator means."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from uq_core.data.interpolation import Probes
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_readers import match_names


def point_named(layout: Layout, text: str) -> int:
    """The point nearest to typed coordinates, or to the station or sensor of that name."""
    geometry = layout.geometry
    sensors = (sensor.name for sensor in layout.inputs.channels)
    known = dict(zip(sensors, layout.inputs.positions, strict=False))
    known |= zip(geometry.names or (), geometry.coordinates.tolist(), strict=False)
    coordinates: Sequence[float] = ()
    if found := match_names([text], known):
        coordinates = list(known.values())[found[text]]
    else:
        with suppress(ValueError):
            coordinates = [float(word) for word in re.split(r"[,;\s]+", text.strip("()[] "))]
    if len(coordinates) != len(geometry.axes):
        axes = ", ".join(axis.name for axis in geometry.axes)
        example = ", ".join(f"{value:.4g}" for value in geometry.coordinates[geometry.points // 2])
        names = f", or a name such as {next(iter(known))}" if known else ""
        raise InputError(f"'{text}' is not a place. Type {axes}, such as {example}{names}.")
    probes = Probes.at(geometry, [coordinates])
    return int(probes.neighbours[0, np.argmax(probes.weights[0])])
