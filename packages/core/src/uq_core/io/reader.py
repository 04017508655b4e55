"""What core asks of the plugin that reads users' tables and labelled arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Layout, Step
from uq_core.data.network import NetworkLayout, Places
from uq_core.data.task import Observations
from uq_core.plugins.registry import discover


@dataclass(frozen=True, eq=False)
class Truth:
    """For one window. Values are (points or probes, channels), and NaN where not observed."""

    read: Callable[[], Array]
    probes: Probes | None = None
    instants: Array | None = None  # (probes,) microseconds, where the probes have dates

    @classmethod
    def whole(cls, read: Callable[[], Any], layout: Layout) -> "Truth":
        """Of a field in any shape, which is read on demand."""
        return cls(lambda: np.asarray(read(), np.float64).reshape(layout.geometry.points, -1))


@dataclass(frozen=True, eq=False)
class DatedField:
    """One true field of any geometry, and the time at which it holds."""

    time: np.datetime64
    values: Array


Matched = tuple[dict[int, Truth], int]  # by window number, and how many belong to no window


class Reader(Protocol):
    """Reads all that is not a plain array. The hook `uq_reader` names one."""

    def read_text(self, path: Path) -> str:
        """Read a text file in any usual encoding."""

    def match_readings(self, readings: Any, layout: Layout, units: str) -> Observations:
        """Cut a DataArray or a table into windows. A table may be the path of a text file."""

    def match_truths(self, truth: Any, observed: Observations, layout: Layout) -> Matched:
        """Take a table, an xarray object, the path of either, or a `DatedField`."""

    def match_points(self, points: Any, axes: Sequence[Quantity]) -> Array:
        """The (points, axes) coordinates in a DataFrame, or in the table at a path."""

    def microseconds(self, time: Any, name: str, step: Step, end: bool) -> int:
        """A date as the steps count it, since 1970. An `end` includes all its day or month."""


class NetworkReader(Protocol):
    """Reads what a network is given in service. `CaseSpec.network_reader` names one."""

    def observations(self, readings: Any, layout: NetworkLayout, units: str) -> Observations:
        """Windows of one step, with the run's own stations first and then any new ones."""

    def places(self, at: Any, layout: NetworkLayout, log: Observations) -> tuple[Geometry, Places]:
        """The places of a table or a grid, with their covariates at the log's steps."""


@cache
def reader() -> Reader:
    """The installed reader, which is imported on the first call."""
    return discover().reader()
