"""What every output format writes, and which writer a file name asks for."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import PARTS, Band
from uq_core.data.dataset import Source
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.errors import InputError

DECISIONS = ("under", "undecided", "over")  # for -1, 0 and 1
MARK = "drift_multiplier"  # an entry by which our own outputs are known
_WRITERS = {".nc": "netcdf", ".npz": "npz", ".csv": "table", ".vtu": "vtu"}
_OUR_NAMES = (
    *(*PARTS, "decision", "time", "sample", "channel", "channel_units", "units", "point", "note"),
    *("status", "faulty_sensors", "p_value", "reason", "limit", "source", "guarantee", "file"),
)


@dataclass(frozen=True, eq=False)
class Output:
    layout: Layout
    source: Source
    samples: int
    times: Array | None
    bands: Iterable[Band]  # consecutive batches
    limit: float | None = None

    def about(self, band: Band) -> dict[str, str | float | int]:
        return {
            "guarantee": band.guarantee,
            "calibrated": int(band.calibrated),
            "source": self.source.description,
            MARK: band.multiplier,
            **({} if self.limit is None else {"limit": self.limit}),
        }

    def fields(self, band: Band) -> dict[str, Array]:
        fields = {part: getattr(band, part) for part in PARTS}
        return fields if self.limit is None else fields | {"decision": band.decide(self.limit)}

    def statuses(self, band: Band) -> dict[str, Array]:
        """One entry a sample."""
        return {
            "status": np.array(band.status),
            "faulty_sensors": np.array([",".join(names) for names in band.faulty_sensors]),
            "p_value": np.array(band.p_value),
            "reason": np.array(band.reasons),
        }

    def coordinates(self) -> dict[str, Array]:
        """The ticks of a grid, or the position of each point of a mesh, by axis name."""
        geometry = self.layout.geometry
        values = geometry.ticks if isinstance(geometry, Grid) else geometry.coordinates.T
        return {identifier(axis.name): at for axis, at in zip(geometry.axes, values, strict=True)}


def writer_for(path: Path) -> Callable[[Path, Output], None]:
    """An earlier prediction may be replaced, but never the user's data."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"--out is {path}, but must end in {', '.join(_WRITERS)}.")
    form = import_module(f"uq_core.io.writers.{_WRITERS[path.suffix.lower()]}")
    if path.exists() and not (path.is_file() and form.is_ours(path)):
        raise InputError(f"{path} exists and is not an earlier prediction. Name another file.")
    return form.write


def identifier(name: str) -> str:
    """A name that every format accepts and that is not one of ours."""
    safe = re.sub(r"\W", "_", name) or "axis"
    return f"{safe}_" if safe in _OUR_NAMES else safe
