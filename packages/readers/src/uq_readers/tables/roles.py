"""What each column of a table is for. An option settles a role, and otherwise it is proposed."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import EAST, NORTH, Quantity
from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError
from uq_readers.names import listing, plain_axis, space_rank
from uq_readers.tables.columns import (
    LABEL_NAME,
    SAMPLE_NAME,
    column_names,
    column_quantities,
    is_text,
    positions_of,
    time_columns,
)
from uq_readers.tables.order import unread_times
from uq_readers.tables.table import Table

_VALUE_NAME = re.compile(
    r"(?i)(tag|sample|data|raw|process|result)?[ _]?(values?|measurement|reading)"
)
_UNIT_NAME = re.compile(r"(?i)(eng\w*.?)?units?(.of.measure)?|uom")
_ROW_NUMBERS = re.compile(r"(?i)|Unnamed: \d+|index|#|record")
# These may also be readings, as NO is, so they must count as well.
_COUNTERS = re.compile(
    r"(?i)(rec(ord)?|row|scan|seq(uence)?|line|sample|node|point|cell)?[ _]?"
    r"(n|no\.?|nr\.?|num(ber)?|id|#|counter)?"
)
_SURVEYED_CELLS = 10_000


class Roles:
    """Each role is a list of positions.

    Args:
        taken: the names of columns that were asked for, which are values whatever they look like.
        samples: the column that names each row's sample. Without it one is proposed, and with
            None the table is one record.
        coordinates: the columns that place each row, if they are stated.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        options: TableOptions,
        taken: Sequence[str] = (),
        samples: str | None = None,
        coordinates: Sequence[str] = (),
    ) -> None:
        self.frame = frame
        self.options = options
        self.columns = column_quantities(frame)
        self.dated = isinstance(frame.index, pd.DatetimeIndex)
        self.taken = positions_of(frame, taken)
        self._free = [at for at in range(frame.shape[1]) if at not in self.taken]
        self.time = self._claim_at(time_columns(frame, options.time, taken))
        self.samples = [] if samples is None else self._samples(samples)
        units = filter(self._is_text, self._named(_UNIT_NAME))
        self.unit = self._claim([options.unit]) or self._claim_at(units)[:1]
        self._stated_values = self._claim(options.value)
        self.station = self._claim(options.station) or self._claim_at(self._station())
        self.long = bool(self.station) or len(frame) >= 1.5 * (self.rows.max(initial=0) + 1)
        placing = self._free + self.station
        self.coordinates = place_columns(frame, placing, coordinates) if self.long else {}
        self._claim_at(self.coordinates)

    @cached_property
    def values(self) -> list[int]:
        """The stated columns, or a long table's `value`, or else all that hold readings."""
        named = self._named(_VALUE_NAME) if self.long else []
        named = reading_columns(self.frame, named) if len(named) > 1 else named
        if self._stated_values or len(named) == 1:
            return self._stated_values or named
        clocks = [] if self.times is None else unread_times(self.frame)
        return reading_columns(self.frame, (at for at in self._free if at not in clocks))

    def name(self, at: int) -> str:
        """Of a column, without its units."""
        return self.columns[at].name

    def record_in(self, table: Table) -> None:
        """Tell the table, whose frame this is, what its columns are used for."""
        table.give([] if self.dated else self.time[:1], "time")
        table.give(self.samples, "sample")
        table.give(self.station, "station")
        table.give(self.coordinates, "coordinate")
        table.give(self.unit, "unit")

    @property
    def times(self) -> pd.Index | None:
        """Each row's date or plain time, if the table has them."""
        if self.dated:
            return self.frame.index
        return pd.Index(self.frame.iloc[:, self.time[0]]) if self.time else None

    @cached_property
    def rows(self) -> Array:
        """A number for each row, which those of one sample and time share."""
        keys = [self.frame.iloc[:, at] for at in self.samples]
        keys += [] if self.times is None else [self.times]
        return codes_of(keys) if keys else np.arange(len(self.frame))

    def telling_apart(self, value: int) -> list[int]:
        """The station's columns with a few more, if then no two rows are for one reading."""
        chosen = list(self.station)
        others = [at for at in self._free if at != value and self._is_label(at)]
        others.sort(key=self._is_text, reverse=True)  # a number may change with each export
        while (count := self._pairs(chosen)) < len(self.frame):
            best = max(others, key=lambda at: self._pairs([*chosen, at]), default=None)
            if best is None or self._pairs([*chosen, best]) == count:
                break
            chosen.append(best)
        return chosen if chosen != self.station else []

    def _claim(self, stated: Iterable[str]) -> list[int]:
        return self._claim_at(positions_of(self.frame, stated))

    def _claim_at(self, positions: Iterable[int]) -> list[int]:
        claimed = list(positions)
        self._free = sorted(set(self._free) - set(claimed))
        return claimed

    def _named(self, usual: re.Pattern) -> list[int]:
        return [at for at in self._free if usual.fullmatch(self.name(at))]

    def _samples(self, stated: str) -> list[int]:
        found = positions_of(self.frame, [stated]) or self._named(SAMPLE_NAME)
        # An id beside a time or another key names a point, or counts the rows.
        others = [at for at in found if self.name(at).lower() != "id"]
        return self._claim_at((others if others or self.times is not None else found)[:1])

    def _station(self) -> list[int]:
        """The column that tells the most rows apart, and of those the one with the most names."""
        named = [at for at in self._named(LABEL_NAME) if self.frame.dtypes.iloc[at].kind != "f"]
        others = (at for at in self._free if at not in named)
        texts = [at for at in others if self._is_text(at) and self._is_label(at)]
        valued = self._stated_values or self._named(_VALUE_NAME)
        candidates = [at for at in named + texts if at not in valued]

        def fits(at: int) -> bool:
            if at in named and valued and self._is_text(at):
                return True
            shared = self._pairs([at]) >= 1.5 * (self.rows.max(initial=0) + 1)
            return shared or (bool(valued or at in named) and self._takes_turns(at))

        def merit(at: int) -> tuple[int, bool, int]:
            return self._pairs([at]), at in named, self.frame.iloc[:, at].nunique()

        fitting = list(filter(fits, candidates))
        return [max(fitting, key=merit)] if len(fitting) > 1 else fitting

    def _takes_turns(self, at: int) -> bool:
        """Whether its few names keep changing in time, as where no two sensors report at once."""
        if self.times is None or not self._is_label(at):
            return False
        codes = codes_of([self.frame.iloc[:, at]])[np.argsort(self.times)[:_SURVEYED_CELLS]]
        return bool((np.diff(codes) != 0).mean() > 0.3)

    def _pairs(self, positions: list[int]) -> int:
        """How many rows these columns and the time tell apart. Sorting is quicker than hashing."""
        pairs = self.rows * len(self.frame)
        if positions:
            pairs += codes_of([self.frame.iloc[:, at] for at in positions])
        pairs.sort()
        return int(np.count_nonzero(pairs[1:] != pairs[:-1])) + 1

    def _is_text(self, at: int) -> bool:
        return is_text(self.frame.iloc[:, at])

    def _is_label(self, at: int) -> bool:
        column = self.frame.iloc[:, at]
        return column.dtype.kind != "f" and column.nunique() <= len(column) / 2


def place_columns(
    frame: pd.DataFrame, among: Sequence[int], stated: Sequence[str] = ()
) -> dict[int, Quantity]:
    """The columns of coordinates, x first."""
    columns = column_quantities(frame)
    found = positions_of(frame, stated)
    if not found:
        named = [at for at in reversed(among) if space_rank(columns[at].name) is not None]
        numeric = reading_columns(frame, named)
        ranks = {space_rank(columns[at].name): at for at in numeric}
        found = [ranks[rank] for rank in (2, 1, 0) if rank in ranks]
    return {at: _as_axis(columns[at]) for at in found}


def check_both_axes(
    axes: Collection[Quantity], frame: pd.DataFrame, origin: str, prefix: str = ""
) -> None:
    """A latitude alone is a sign that its longitude has a name which is not known."""
    flat = [axis for axis in axes if axis.standard_units in (NORTH, EAST)]
    if len(flat) == 1:
        name = flat[0].name
        raise InputError(
            f"In {origin}, {name} is a coordinate, but none of {listing(frame.columns)} is known "
            f"as its partner. Name both, as in --set coordinates={prefix}OTHER,{name}, or this one "
            "alone if the points lie on a line."
        )


def reading_columns(frame: pd.DataFrame, among: Iterable[int]) -> list[int]:
    """Those of the columns that hold readings, and no texts or counters."""
    names = column_names(frame)
    return [at for at in among if _holds_readings(frame.iloc[:, at], names[at])]


def _holds_readings(column: pd.Series, name: str) -> bool:
    """One stray word must be reported as such, and not hide its column."""
    names_rows = any(words.fullmatch(name) for words in (_COUNTERS, LABEL_NAME, _ROW_NUMBERS))
    if column.dtype.kind == "f" and not names_rows:
        return column.count() > 0
    cells = column.iloc[:_SURVEYED_CELLS].dropna()
    cells = cells if len(cells) else column.dropna()
    numbers = pd.to_numeric(cells.astype(object), errors="coerce").dropna().astype(float)
    counts = _COUNTERS.fullmatch(name) and (numbers.diff().abs() == 1).mean() > 0.8
    names_one = LABEL_NAME.fullmatch(name) and numbers.nunique() == 1 < len(numbers)
    numeric = 2 * len(numbers) > len(cells)
    return numeric and not (counts or names_one or _ROW_NUMBERS.fullmatch(name))


def codes_of(keys: Sequence[object]) -> Array:
    """Number the distinct combinations of some columns, in the order in which they appear."""
    codes = pd.factorize(keys[0], use_na_sentinel=False)[0]
    for key in keys[1:]:
        own, labels = pd.factorize(key, use_na_sentinel=False)
        codes = pd.factorize(codes * len(labels) + own)[0]
    return codes


def _as_axis(column: Quantity) -> Quantity:
    """`Long` and `SITE_LATITUDE` get the units by which a longitude and a latitude are known."""
    plain = plain_axis(column.name)
    degrees = {"lon": EAST, "lat": NORTH}.get(plain)
    if degrees and column.standard_units in ("", "degree", "deg", "°"):
        return Quantity(column.name, degrees)
    return Quantity(plain, column.units) if column.name.lower().startswith("points") else column
