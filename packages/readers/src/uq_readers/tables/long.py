"""Long tables, which have a row for each time and station."""

from functools import cached_property

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.geometry import Quantity
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_core.io import MOST_BYTES, convert
from uq_readers.runs import factorized, ranked
from uq_readers.tables.columns import numbers_of, setting
from uq_readers.tables.roles import Roles, codes_of
from uq_readers.tables.table import MOST_COLUMNS, Table

_SAME_PLACE = 1e-3  # of the network's extent
_MOST_MOVES = 3
_ROUND_SECONDS = (1e-3, 1e-2, 0.1, 1, 5, 10, 15, 30, 60, 300, 600, 900, 1800, 3600, 21_600, 86_400)


class Stations:
    """Whose reading each row holds: a named station's, or else that of the point at its place."""

    def __init__(self, roles: Roles, origin: str) -> None:
        self.roles = roles
        self.origin = origin
        keys = [roles.frame.iloc[:, at] for at in roles.station or roles.coordinates]
        if roles.station and (empty := keys[0].isna()).any():
            raise InputError(
                f"{keys[0].name} is empty in data row {empty.argmax() + 1}. Name its sensor."
            )
        self.codes, self.names = _named(keys)
        self._parted = False
        if (moved := self._moved()).any():
            # A few positions under one name are different sites, and many are a track.
            axes = [roles.frame.iloc[:, at].where(moved[self.codes]) for at in roles.coordinates]
            codes, names = _named(keys + axes)
            self._parted = len(names) - len(self.names) <= _MOST_MOVES * moved.sum()
            if self._parted:
                self.codes = codes
                self.names = names

    def places(self) -> dict[Quantity, Array]:
        """Each station's coordinates. Unless its name was stated, it must stay in one place."""
        roles = self.roles
        if (moved := self._moved()).any():
            raise InputError(
                f"In {self.origin}, {self.names[moved.argmax()]} has many positions, but a field's "
                "points stand still. To take the first position of each, add "
                f"{setting('station', map(roles.name, roles.station))}."
            )
        return {axis: self._along(at).first().to_numpy() for at, axis in roles.coordinates.items()}

    def settle(self, table: Table, values: list[int]) -> None:
        """Keep the roles for later logs, which may hold too few rows to show them."""
        roles = self.roles
        table.settle(value=tuple(map(roles.name, values)))
        if not self._parted:
            table.settle(station=tuple(map(roles.name, roles.station)))

    def _along(self, at: int) -> "pd.api.typing.SeriesGroupBy":
        cells = numbers_of(self.roles.frame.iloc[:, at], self.roles.name(at))
        return pd.Series(cells).groupby(self.codes)

    def _moved(self) -> Array:
        """A stated name is believed, and the nodes of designs may move."""
        roles = self.roles
        moved = np.zeros(len(self.names), bool)
        if roles.options.station or roles.samples or not roles.station:
            return moved
        for own in map(self._along, roles.coordinates):
            extent = own.max().max() - own.min().min()
            moved |= (own.max() - own.min()).to_numpy() > _SAME_PLACE * extent
        return moved

    @cached_property
    def spacing(self) -> pd.Timedelta:
        """How often the stations usually report, in a dated table, as a round span."""
        some = slice(200_000)
        rows = pd.DataFrame({"station": self.codes[some], "time": self.roles.frame.index[some]})
        gaps = rows.sort_values("time").groupby("station").time.diff().dt.total_seconds()
        seconds = gaps[gaps > 0].groupby(rows.station).median().min()
        near = [step for step in _ROUND_SECONDS if abs(step - seconds) <= 0.1 * step]
        return pd.Timedelta(seconds=near[0] if near else np.nan_to_num(seconds, nan=1.0))

    def table_of(self, rows: Array, values: Array, at: int, averaged: bool = False) -> Array:
        """(rows, stations), with each value in its place. Those that share one must agree."""
        known = ~np.isnan(values)
        shape = (int(rows.max(initial=-1)) + 1, len(self.names))
        too_many = self.roles.station and shape[1] > MOST_COLUMNS
        if too_many or 8 * shape[0] * shape[1] > 2 * MOST_BYTES:
            raise InputError(
                f"{self.origin} has {shape[1]:,} sensors or points at {shape[0]:,} times, which is "
                "over the limit of a table. Export fewer sensors, or a shorter period."
            )
        places = (rows, self.codes)
        table = np.full(shape, np.nan)
        table[places] = values
        if table.size - np.count_nonzero(np.isnan(table)) == np.count_nonzero(known):
            return table
        filled = (rows[known], self.codes[known])
        if averaged:
            flat = np.ravel_multi_index(filled, shape)
            counts = np.bincount(flat, minlength=table.size)
            sums = np.bincount(flat, values[known], table.size)
            np.divide(sums, counts, table.ravel(), where=counts > 0)
            return table
        table[filled] = values[known]
        if (clashes := known & (table[places] != values)).any():
            raise self._clash(int(clashes.argmax()), at)
        return table

    def _clash(self, row: int, value: int) -> InputError:
        roles = self.roles
        when = "" if roles.times is None else f" at {time_label(roles.times.to_numpy()[row])}"
        fix = "Keep one row, or add a column that tells them apart."
        if not roles.station:
            fix += " If a coordinate is left out, name them all, as in --set coordinates=r,z."
        if roles.dated:
            fix += " If the clocks went back then, name their zone, as in --set zone=Europe/Berlin."
        if more := roles.telling_apart(value):
            option = setting("station", map(roles.name, more))
            fix = f"If they are of different instruments, add {option}."
        return InputError(
            f"{self.origin} has different values for {self.names[self.codes[row]]}{when}, first "
            f"in data row {row + 1}. {fix}"
        )


def in_units(roles: Roles, at: int, groups: Array) -> tuple[Array, list[str]]:
    """A column's numbers, with each group of rows in the units that it first states, and those."""
    column = roles.columns[at]
    values = without(roles.options.missing, numbers_of(roles.frame.iloc[:, at], column.name))
    units = [column.units] * (groups.max(initial=0) + 1)
    if not roles.unit:
        return values, units
    codes, distinct = factorized(roles.frame.iloc[:, roles.unit[0]])
    stated = [*(str(unit).strip() for unit in distinct), column.units]
    values = values.copy()
    own: dict[int, str] = {}
    codes = codes % len(stated)  # an empty cell has the column's units
    for pair in pd.unique(groups * len(stated) + codes):
        group, code = divmod(pair, len(stated))
        if stated[code] and own.setdefault(group, stated[code]) != stated[code]:
            rows = (groups == group) & (codes == code)
            values[rows] = convert(values[rows], stated[code], own[group], column.name)
    return values, [own.get(group, unit) for group, unit in enumerate(units)]


def widened(table: Table) -> pd.DataFrame:
    """Give each sensor of a long log its own column. Any other table stays as it is.

    Where each has its own clock, and a row for every time would be too many, they get one clock.
    """
    roles = Roles(table.frame, table.options)
    if roles.times is None or not roles.station:
        return table.frame
    roles.record_in(table)
    table.give(roles.values, "value")
    stations = Stations(roles, table.origin)
    stations.settle(table, roles.values)
    stamps = roles.times
    averaged = roles.dated and _exceed(stamps.asi8, MOST_BYTES // (8 * len(stations.names)))
    if averaged:
        stamps = _rounded(stamps, stations.spacing)
    rows, times = ranked(stamps)
    parts = [pd.DataFrame(index=times.rename(roles.times.name))]
    # The field's own column must not become its input.
    logged = [at for at in roles.values if table.roles[str(table.frame.columns[at])] != "field"]
    for at in logged:
        values, units = in_units(roles, at, stations.codes)
        stem = f"{roles.name(at)}_" if len(roles.values) > 1 else ""
        labels = [
            f"{stem}{name} [{own}]" if own else stem + name
            for name, own in zip(stations.names, units, strict=True)
        ]
        values = stations.table_of(rows, values, at, averaged)
        parts.append(pd.DataFrame(values, parts[0].index, labels, copy=False))
    wide = pd.concat(parts, axis=1)
    if len(logged) > 1:  # the columns of one station stand together
        wide = wide.iloc[:, np.arange(wide.shape[1]).reshape(len(logged), -1).T.ravel()]
    return wide if roles.dated else wide.reset_index()


def _rounded(times: pd.DatetimeIndex, step: pd.Timedelta) -> pd.DatetimeIndex:
    """To the nearest step, or from halfway to the earlier. pandas takes five times as long."""
    size = max(1, step // pd.Timedelta(1, "us"))
    ticks = times.as_unit("us").asi8 + int(0.499 * size)
    ticks //= size
    ticks *= size
    return pd.DatetimeIndex(ticks.view("M8[us]"), copy=False)


def _exceed(ticks: Array, most: int) -> bool:
    """Whether more than so many are distinct. Their spacing, or their start, may spare a sort."""
    if len(ticks) <= most or np.ptp(ticks) // most < np.gcd.reduce(np.diff(ticks[:100_000])):
        return False
    return any(np.count_nonzero(np.diff(np.sort(own))) > most for own in (ticks[: 2 * most], ticks))


def _named(keys: list[pd.Series]) -> tuple[Array, Array]:
    """Each row's number, and the names. Those that differ only in their spaces are one."""
    codes = codes_of(keys)
    start = codes[: codes.argmax() + 1] if len(codes) else codes  # no name is new after it
    firsts = np.flatnonzero(~pd.Series(start, copy=False).duplicated())
    labels = zip(*(key.iloc[firsts] for key in keys), strict=True)
    texts = ["_".join(_text(part) for part in parts if pd.notna(part)) for parts in labels]
    merged, names = pd.factorize(np.array(texts, object))
    return codes if len(names) == len(merged) else merged[codes], names


def _text(label: object) -> str:
    return " ".join(str(label).split()) if not isinstance(label, float) else f"{label:.15g}"
