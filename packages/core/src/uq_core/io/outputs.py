"""What every output format writes, and which writer a file name asks for."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import PARTS, Band, Problems
from uq_core.conformal.guarantee import Guarantee, guarantee_for, weakest
from uq_core.data.dataset import Source
from uq_core.data.forecast import valid_times
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.runtime.drafts import staged

DECISIONS = ("under", "undecided", "over")  # for -1, 0 and 1
NO_DECISION = np.int8(-128)  # at points outside the domain
STATUSES = ("ok", "degraded", "suspect")  # for 0, 1 and 2, in formats that want numbers
MARK = "drift_multiplier"  # an entry by which our own outputs are known
_WRITERS = {".nc": "netcdf", ".npz": "npz", ".csv": "table", ".vtu": "vtu", ".pvd": "pvd"}
_FIELDS = (*PARTS, "decision", "promised", "assumed", "filled")
_OUR_NAMES = (
    *(*_FIELDS, "time", "sample", "channel", "units", "point", "note", "status", "faulty_sensors"),
    *("p_value", "reason", "within_promise", "multiplier", "limit", "source", "guarantee", "file"),
    *("calibrated", "valid_time", "lead", "name", "crs", MARK),
)


@dataclass(eq=False)
class Output:
    """The bands of one prediction on their way to a file. They can be gone through only once."""

    layout: Layout
    source: Source
    samples: int
    times: Array | None
    bands: Iterable[Band]  # consecutive batches
    limit: float | None = None
    # What the batches so far have shown.
    problems: Problems = field(default_factory=Problems, init=False)
    multipliers: set[float] = field(default_factory=set, init=False)
    last: Band = field(init=False)
    _partly: bool = field(default=False, init=False)
    _terms: list[Guarantee] = field(default_factory=list, init=False)

    def batches(self) -> Iterator[tuple[slice, Band]]:
        """Yield each batch, after the windows that it holds."""
        for band in self.bands:
            start = self.problems.windows
            self.problems.add(band)
            self.multipliers.update(band.multipliers)
            self.last = band
            self._partly |= band.partly_promised is not None
            self._terms += [band.terms] if band.terms else []
            yield slice(start, self.problems.windows), band

    def about(self) -> dict[str, str | float | int]:
        """What holds for the file as a whole, which is known once `batches` has ended."""
        promise = str(weakest(self._terms)) if self._terms else self.last.promise
        inside = self.problems.within_promise
        return {
            "guarantee": guarantee_for(promise, inside, self.samples, self._partly),
            "calibrated": int(self.last.calibrated),
            "source": self.source.description,
            MARK: min(self.multipliers),
            **({"lead": ",".join(map(str, leads))} if (leads := self.layout.inputs.leads) else {}),
            **({} if self.limit is None else {"limit": self.limit}),
        }

    def fields(self, band: Band) -> dict[str, Array]:
        """Arrays of (windows, *field)."""
        fields = {part: getattr(band, part) for part in PARTS} | {"promised": band.promised}
        if band.filled is not None:
            fields["filled"] = band.filled
        if self.limit is not None:
            fields["decision"] = np.ma.filled(band.decide(self.limit), NO_DECISION)
        return fields

    def statuses(self, band: Band) -> dict[str, Array]:
        """Arrays with one entry a window."""
        return {
            "status": np.array(band.status),
            "within_promise": band.within_promise,
            "multiplier": np.array(band.multipliers, dtype=float),
            "faulty_sensors": np.array([",".join(names) for names in band.faulty_sensors]),
            "p_value": np.array(band.p_value, dtype=float),
            "reason": np.array(band.reasons),
        }

    @cached_property
    def valid_times(self) -> Array | None:
        """(windows, leads), for a forecast from dated readings. `times` are those of issue."""
        return valid_times(self.layout, self.times)

    def coordinates(self) -> dict[str, Array]:
        """The ticks of a grid, or the position of each point of a mesh, by axis name."""
        geometry = self.layout.geometry
        values = geometry.ticks if isinstance(geometry, Grid) else geometry.coordinates.T
        own = (part + suffix for part in _FIELDS for suffix in self.suffixes)
        taken = [*_OUR_NAMES, *own, *self.labels]
        names = _identifiers((axis.name or "axis" for axis in geometry.axes), taken)
        return dict(zip(names, values, strict=True))

    @cached_property
    def labels(self) -> dict[str, Array]:
        """Each point's name or place on Earth, where known, in the geometry's shape."""
        geometry = self.layout.geometry
        labels = {}
        if geometry.names is not None:
            labels["name"] = np.array(geometry.names)
        if isinstance(geometry, Grid) and geometry.geographic is not None:
            labels["latitude"], labels["longitude"] = geometry.geographic.T
        return {name: values.reshape(geometry.shape) for name, values in labels.items()}

    @cached_property
    def suffixes(self) -> list[str]:
        """What `mean` and the others end in, where each channel has variables of its own."""
        names = [f"_{channel.name}" for channel in self.layout.channels]
        return _identifiers(names) if len(names) > 1 else [""]

    def by_channel(self, values: Array) -> dict[str, Array]:
        """Split an array that ends in the shape of a field, by the suffix of each channel."""
        parts = np.moveaxis(values, -1, 0) if len(self.suffixes) > 1 else [values]
        return dict(zip(self.suffixes, parts, strict=True))


def is_one_file(path: Path) -> bool:
    """Whether the name is that of an output format, and not of a folder."""
    return path.suffix.lower() in _WRITERS


def writer_for(path: Path) -> Callable[[Output], None]:
    """An earlier prediction may be replaced, but never the user's data."""
    if not is_one_file(path):
        raise InputError(f"--out is {path}, but must end in {', '.join(_WRITERS)}.")
    form = import_module(f"uq_core.io.writers.{_WRITERS[path.suffix.lower()]}")
    if path.exists() and not (path.is_file() and form.is_ours(path)):
        raise InputError(f"{path} exists and is not an earlier prediction. Name another file.")

    def write(output: Output) -> None:
        with getattr(form, "staged", staged)(path) as draft:
            form.write(draft, output)

    return write


def status_codes(statuses: Iterable[str]) -> Array:
    """The place of each status in `STATUSES`."""
    return np.array([STATUSES.index(status) for status in statuses], dtype=np.int8)


def _identifiers(names: Iterable[str], taken: Container[str] = ()) -> list[str]:
    """Names that every format accepts, and that differ from each other and from `taken`."""
    result: list[str] = []
    for name in names:
        safe = re.sub(r"\W", "_", name)
        while safe in taken or safe in result:
            safe += "_"
        result.append(safe)
    return result
