"""A table on its way from a file, with all that was found in reading it."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

import pandas as pd

from uq_core.data.table_options import UNSTATED, TableOptions
from uq_readers.names import listing
from uq_readers.tables.columns import positions_of

MOST_COLUMNS = 10_000
IN_MEMORY = "the table"  # the origin of one that comes from no file


@dataclass(eq=False)
class Table:
    """Cells, and once it is `interpreted`, readings that are indexed by their times in UTC."""

    frame: pd.DataFrame
    origin: str
    options: TableOptions = UNSTATED  # what was stated, and what the table itself has settled
    titles: str = ""  # the lines above it
    notes: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)  # by label, of the columns that were used

    @property
    def name(self) -> str:
        """For notes, which are saved with a run and must show no folder."""
        return PurePath(self.origin).name

    def has(self, name: str) -> bool:
        """Whether the file had such a column."""
        labels = dict.fromkeys([*self.roles, *map(str, self.frame.columns)])
        return bool(positions_of(pd.DataFrame(columns=list(labels)), [name]))

    def give(self, positions: Iterable[int], role: str) -> None:
        """Record what some columns were used for."""
        for label in self.frame.columns[list(positions)]:
            self.roles.setdefault(str(label), role)

    def take_out(self, positions: list[int], role: str) -> None:
        """Drop columns that have done their work, so that none is applied twice."""
        self.give(positions, role)
        kept = [at for at in range(self.frame.shape[1]) if at not in positions]
        self.frame = self.frame.iloc[:, kept] if positions else self.frame

    def settle(self, **found: object) -> None:
        """Remember what later tables may be too short to show."""
        self.options = self.options.model_copy(update=found)

    @property
    def unused(self) -> list[str]:
        """The labels of the columns that have no role."""
        return [label for label in map(str, self.frame.columns) if label not in self.roles]

    def warn(self) -> None:
        """Tell what was dropped from a file, where no report will hold the notes."""
        for note in self.notes if self.origin != IN_MEMORY else ():
            warnings.warn(note, stacklevel=2)

    def described(self) -> str:
        """The role of every column, in words."""
        labels = defaultdict(list)
        for label, role in (self.roles | dict.fromkeys(self.unused, "left out")).items():
            labels[role].append(label or "one with no name")
        parts = (f"{role.capitalize()}: {listing(own, 50)}." for role, own in labels.items())
        return " ".join([f"The columns of {self.name} have these roles.", *parts])
