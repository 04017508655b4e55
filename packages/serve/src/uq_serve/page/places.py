"""Finding the point of the field that an operator means."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from uq_core.data.geometry import Geometry, Mesh
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_readers import match_names

_MOST_LISTED = 2000


def listed_places(layout: Layout) -> list[str]:
    """The stations and sensors that the page offers, each as `point_named` takes it."""
    names = list(dict.fromkeys([*_stations(layout.geometry), *_sensors(layout)]))
    return [f"no. {name}" if name.isdecimal() else name for name in names[:_MOST_LISTED]]


def point_named(layout: Layout, text: str) -> int:
    """The station of that name or number, or the point nearest to a sensor or to coordinates."""
    geometry = layout.geometry
    stations = _stations(geometry)
    sensors = _sensors(layout)
    name = re.sub(r"^no\. (?=\d+$)", "", text)
    if found := match_names([name], stations):
        return found[name]
    coordinates: Sequence[float] = ()
    if found := match_names([name], sensors):
        coordinates = list(sensors.values())[found[name]]
    else:
        with suppress(ValueError):
            coordinates = [float(word) for word in re.split(r"[,;\s]+", text.strip("()[] "))]
    if len(coordinates) != len(geometry.axes):
        axes = ", ".join(axis.name for axis in geometry.axes)
        example = ", ".join(f"{value:.4g}" for value in geometry.coordinates[geometry.points // 2])
        known = next(iter([*stations, *sensors]), None)
        names = f", or a name such as {known}" if known else ""
        raise InputError(f"'{text}' is not a place. Type {axes}, such as {example}{names}.")
    probes = Probes.at(geometry, [coordinates])
    return int(probes.neighbours[0, np.argmax(probes.weights[0])])


def _stations(geometry: Geometry) -> Sequence[str]:
    """A name for each point, if they have names or are few enough to be counted from 0."""
    scattered = isinstance(geometry, Mesh) and not geometry.cells
    # With one axis, a number is a coordinate.
    numbered = scattered and len(geometry.axes) > 1 and geometry.points <= _MOST_LISTED
    return geometry.names or list(map(str, range(geometry.points if numbered else 0)))


def _sensors(layout: Layout) -> dict[str, Sequence[float]]:
    """Those that lie on the map."""
    placed = zip(layout.inputs.channels, layout.inputs.positions, strict=False)
    return {own.name: place for own, place in placed if np.isfinite(place).all()}
