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
from uq_files.axes.timeline import axis_units
from uq_files.field.roles import AxisRoles, as_vector
from uq_files.field.stored import StoredField
from uq_files.options import FilesOptions
from uq_files.placing.placement import SensorPlacement
from uq_files.placing.siting import Siting, read_targets
from uq_files.sources.catalogue import Catalogue
from uq_files.sources.columns import position_of


@dataclass(frozen=True, eq=False)
class Job:
    catalogue: Catalogue
    options: FilesOptions
    context: CaseContext
    axes: AxisRoles
    arrays: list[str]  # the inputs that are arrays
    tables: dict[str, pd.DataFrame]
    placer: Callable[[Siting], SensorPlacement]

    @property
    def time_units(self) -> str:
        return axis_units(self.axes.first, self.axes.time) if self.axes.time else ""

    @property
    def snapshots(self) -> bool:
        asked = self.options.snapshots
        return (
            any(is_snapshot(array.attrs) for array in self.axes.arrays) if asked is None else asked
        )

    def place(self, targets: StoredField, training: Array) -> SensorPlacement:
        with self.context.progress.task("Placing sensors", 1):
            read = read_targets(targets, self.axes, self.catalogue, self.options)
            site = Siting.of(targets, read, training, self.catalogue, self.options, self.time_units)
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
