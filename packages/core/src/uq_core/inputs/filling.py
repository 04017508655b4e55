"""Filling in readings that span decades, where a line through their mean swamps the small ones.

Each missing sensor is predicted by kernel ridge regression on some training readings, either
relative to the size of the others or on a logarithmic scale, whichever restores it better.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array, by_pattern, evenly, remembered, row_blocks
from uq_core.data.ridge import Ridge

_LEAST_ROWS = 20
_MOST_ROWS = 400
_LENGTHS = (1.0, 3.0, 9.0)  # in root mean square distances between the rows
_PENALTIES = np.logspace(-12, 1, 14)


class _Fit(NamedTuple):
    """For one set of present sensors."""

    error: float
    logarithmic: bool
    length: float
    coefficients: Array  # (rows, missing sensors)
    left_out: Array  # each training row's own values, as the other rows predict them


@dataclass(frozen=True, eq=False)
class RelativeFilling:
    rows: Array  # (rows, sensors) of complete training readings

    @classmethod
    def of(cls, windows: Array) -> "RelativeFilling | None":
        """Take (samples, steps, sensors) readings. None if too few of them are complete."""
        rows = windows[:, -1][~np.isnan(windows[:, -1]).any(axis=1)]
        if len(rows) < _LEAST_ROWS or rows.shape[1] < 2:
            return None
        return cls(rows[evenly(len(rows), _MOST_ROWS)].astype(np.float64))

    def fill(self, windows: Array) -> Array:
        """Replace the NaN of each step that has some readings."""
        rows = windows.reshape(-1, windows.shape[-1]).astype(np.float64)
        for present, alike in by_pattern(~np.isnan(rows)):
            for block in row_blocks(len(alike), len(self.rows)):
                rows[np.ix_(alike[block], ~present)] = self._predicted(rows[alike[block]], present)
        return rows.reshape(windows.shape)

    def _predicted(self, rows: Array, present: Array) -> Array:
        fit = self._best_fit(present)
        own, loads = self._scaled(rows, present, fit.logarithmic)
        known, _ = self._scaled(self.rows, present, fit.logarithmic)
        scaled = _kernel(own[:, present], known[:, present], fit.length) @ fit.coefficients
        # A backtest scores training windows, which must not be filled in from themselves.
        numbers = {row.tobytes(): at for at, row in enumerate(self.rows[:, present])}
        for at, row in enumerate(rows[:, present]):
            if (number := numbers.get(row.tobytes())) is not None:
                scaled[at] = fit.left_out[number]
        return self._restored(scaled, loads, ~present, fit.logarithmic)

    @remembered
    def _best_fit(self, present: Array) -> _Fit:
        fits = []
        knees = self._knees[~present]
        wanted = np.arcsinh(self.rows[:, ~present] / knees)
        for logarithmic in (False, True):
            scaled, loads = self._scaled(self.rows, present, logarithmic)
            features = scaled[:, present]
            targets = scaled[:, ~present]
            for length in _LENGTHS:
                ridge = Ridge.from_covariances(_kernel(features, features, length), targets)
                for penalty in _PENALTIES:
                    coefficients = ridge.solve(penalty)[0]
                    precisions = ridge.axes**2 @ (1 / (ridge.variances + penalty))
                    left_out = targets - coefficients / precisions
                    filled = self._restored(left_out, loads, ~present, logarithmic)
                    error = float(np.mean((np.arcsinh(filled / knees) - wanted) ** 2))
                    fits.append(_Fit(error, logarithmic, length, coefficients, left_out))
        return min(fits, key=lambda fit: fit.error)

    @cached_property
    def _sizes(self) -> Array:
        return np.sqrt((self.rows**2).mean(axis=0)) + 1e-300

    @cached_property
    def _knees(self) -> Array:
        return np.maximum(np.quantile(np.abs(self.rows), 0.02, axis=0), 1e-6 * self._sizes)

    def _scaled(self, rows: Array, present: Array, logarithmic: bool) -> tuple[Array, Array]:
        """The rows on one of the two scales, and the size of their present readings."""
        relative = np.clip(rows / self._sizes, -1e100, 1e100)
        loads = np.sqrt((relative[:, present] ** 2).mean(axis=1, keepdims=True)) + 1e-300
        return np.arcsinh(rows / self._knees) if logarithmic else relative / loads, loads

    def _restored(self, scaled: Array, loads: Array, sensors: Array, logarithmic: bool) -> Array:
        if logarithmic:
            return self._knees[sensors] * np.sinh(scaled.clip(-100, 100))
        return self._sizes[sensors] * scaled * loads


def _kernel(rows: Array, known: Array, length: float) -> Array:
    """A Gaussian bump on a plane, so that far from the known rows the plane still holds."""
    centre = known.mean(axis=0)
    spread = np.sqrt(known.var(axis=0).sum()) + 1e-6
    rows = (rows - centre) / spread
    known = (known - centre) / spread
    products = rows @ known.T
    squares = (rows**2).sum(axis=1)[:, None] + (known**2).sum(axis=1) - 2 * products
    return 1 + products + np.exp(-np.maximum(squares, 0) / (2 * length**2))
