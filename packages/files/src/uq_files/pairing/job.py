"""What the loaders of each kind of data start from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.field.roles import AxisRoles, as_vector
from uq_files.field.stored import StoredField
from uq_files.options import FilesOptions
from uq_files.placing.placement import SensorPlacement
from uq_files.placing.siting import Siting
from uq_files.sources.catalogue import Catalogue
from uq_files.sources.columns import input_tables, position_of, wanted_columns
from uq_readers import column_quantities, is_snapshot, listing, reading_columns


@dataclass(frozen=True, eq=False)
class Job:
    catalogue: Catalogue
    options: FilesOptions
    context: CaseContext
    axes: AxisRoles
    placer: Callable[[Siting], SensorPlacement]
    notes: list[str]  # for the user, in the order in which they are added

    @property
    def arrays(self) -> list[str]:
        """The inputs that are arrays."""
        return list(self.catalogue.among(self.options.named_inputs))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        logs = not (self.axes.sample or self.options.group)
        return input_tables(self.catalogue, self.options, logs)

    @property
    def snapshots(self) -> bool:
        stated = any(is_snapshot(array.attrs) for array in self.axes.arrays)
        return stated if self.options.snapshots is None else self.options.snapshots

    def channels(
        self, origin: str, table: pd.DataFrame, reserved: list[int | None]
    ) -> tuple[Quantity, ...]:
        """The named columns, or all that hold numbers if the whole table is an input."""
        quantities = column_quantities(table)
        named = [position_of(table, name) for name in wanted_columns(self.catalogue, self.options)]
        chosen = [at for at in named if at is not None]
        read = self.catalogue.used[origin]
        if not chosen and (origin in self.options.inputs or not self.options.inputs):
            free = [at for at in range(table.shape[1]) if at not in reserved]
            chosen = reading_columns(table, free)
            chosen = [at for at in chosen if read.roles.get(table.columns[at]) != "field"]
            if not chosen:
                raise InputError(
                    f"{origin} has no column of readings among {listing(read.frame.columns)}. To "
                    "read the field itself at a few points, --set sensors=N."
                )
        if table.columns.equals(read.frame.columns):  # or else a long log was widened
            read.give(chosen, "input")
        return tuple(quantities[at] for at in chosen)

    def place(self, targets: StoredField, training: Array) -> SensorPlacement:
        with self.context.progress.task("Placing sensors", 1):
            return self.placer(Siting(targets, training, self.axes, self.catalogue, self.options))

    def group_labels(self, count: int) -> Array | None:
        name = self.options.group
        if not name:
            return None
        vector = as_vector(self.catalogue.find(name))
        holders = (table for table in self.tables.values() if position_of(table, name) is not None)
        labels = next((table.iloc[:, position_of(table, name)] for table in holders), vector)
        if labels is None or len(labels) != count:
            raise InputError(f"The group {name} must hold {count} values, one for each field.")
        return labels.to_numpy()
