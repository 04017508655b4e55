"""What the loaders of each kind of data start from, and what they give back."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.splits import Split
from uq_core.errors import InputError
from uq_core.io import is_snapshot
from uq_core.protocols import CaseContext
from uq_files.axes import Axes, as_vector
from uq_files.catalogue import Catalogue
from uq_files.columns import position_of
from uq_files.options import FilesOptions
from uq_files.placement import Placement
from uq_files.planning.site import Site, read_targets
from uq_files.targets import Targets
from uq_files.timeline import axis_units


@dataclass(frozen=True, eq=False)
class Job:
    catalogue: Catalogue
    options: FilesOptions
    context: CaseContext
    axes: Axes
    arrays: list[str]  # the inputs that are arrays
    tables: dict[str, pd.DataFrame]
    placer: Callable[[Site], Placement]

    @property
    def time_units(self) -> str:
        return axis_units(self.axes.first, self.axes.time) if self.axes.time else ""

    @property
    def snapshots(self) -> bool:
        asked = self.options.snapshots
        return (
            any(is_snapshot(array.attrs) for array in self.axes.arrays) if asked is None else asked
        )

    def place(self, targets: Targets, training: Array) -> Placement:
        with self.context.progress.task("Placing sensors", 1):
            read = read_targets(targets, self.axes, self.catalogue, self.options)
            site = Site.of(targets, read, training, self.catalogue, self.options, self.time_units)
            return self.placer(site)

    def group_labels(self, count: int) -> Array | None:
        name = self.options.group
        if not name:
            return None
        vector = as_vector(self.catalogue.find(name))
        columns = [
            table.iloc[:, at]
            for table in self.tables.values()
            if (at := position_of(table, name)) is not None
        ]
        labels = columns[0] if columns else vector
        if labels is None or len(labels) != count:
            raise InputError(f"The group {name} must hold {count} values, one for each field.")
        return labels.to_numpy()


@dataclass(frozen=True, eq=False)
class Result:
    samples: Samples
    split: Split
    notes: list[str]
