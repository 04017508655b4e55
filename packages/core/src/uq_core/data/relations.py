"""What the other sensors say about each sensor: a Gaussian model of one time step."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, by_pattern, remembered

_MOST_ROWS = 100_000
_FAR = 1e6  # in standard deviations; keeps infinite readings out of the arithmetic


def error_weights(covariance: Array, sensors: int) -> Array:
    """Regress each sensor's last reading on the other sensors, for all from one inverse.

    `covariance` is of the flattened (steps, sensors) readings, with any ridge penalty added.
    The (steps * sensors, sensors) result takes those readings to the errors of the predictions.
    """
    precision = np.linalg.inv(covariance)
    rows = precision.reshape(-1, sensors, len(precision)).swapaxes(0, 1)
    own = np.einsum("siks->sik", rows.reshape(*rows.shape[:2], -1, sensors))
    return np.einsum("si,sif->fs", np.linalg.inv(own)[:, -1], rows)


@dataclass(frozen=True, eq=False)
class Relations:
    """Predicts each sensor from the others."""

    centre: Array  # (sensors,)
    spread: Array  # (sensors,)
    covariance: Array  # of the standardised readings; positive definite

    @classmethod
    def fit(cls, windows: Array) -> "Relations":
        """Take (samples, steps, sensors) readings with NaN at gaps, and some in every sensor."""
        rows = windows.reshape(-1, windows.shape[-1])
        centre = np.nanmean(rows, axis=0)
        spread = np.nanstd(rows, axis=0)
        spread = np.where(spread > 0, spread, 1.0)
        scaled = (rows[:: 1 + len(rows) // _MOST_ROWS] - centre) / spread
        complete = scaled[~np.isnan(scaled).any(axis=1)]
        scaled = complete if 10 * len(complete) >= len(scaled) else np.nan_to_num(scaled)
        sensors = len(centre)
        ridge = 1e-3 + sensors / len(scaled)
        return cls(centre, spread, scaled.T @ scaled / len(scaled) + ridge * np.eye(sensors))

    def standardised(self, readings: Array) -> Array:
        """In standard deviations from the mean."""
        return np.clip((readings - self.centre) / self.spread, -_FAR, _FAR)

    def expected(self, scaled: Array, present: Array) -> tuple[Array, Array]:
        """Predict each sensor from the other present ones. Also return each prediction's error."""
        weights, errors = self._regression(present)
        return np.where(np.isnan(scaled), 0, scaled) @ weights, errors

    def explained(self, present: Array) -> Array:
        """The share of each sensor's variance that the other present ones predict."""
        return 1 - self._regression(present)[1] ** 2 / self.covariance.diagonal()

    def misfit(self, scaled: Array, present: Array, free: Array | None = None) -> float:
        """How badly the present sensors agree: the mean squared Mahalanobis distance of the steps.

        With `free`, (steps, sensors), each step may first move by any multiple of that direction.
        """
        root = np.linalg.cholesky(self.covariance[np.ix_(present, present)])
        left = np.linalg.solve(root, scaled[:, present].T)
        if free is not None:
            along = np.linalg.solve(root, np.broadcast_to(free, scaled.shape)[:, present].T)
            left -= along * (along * left).sum(axis=0) / ((along**2).sum(axis=0) + 1e-300)
        return float((left**2).sum(axis=0).mean())

    def fill(self, windows: Array) -> Array:
        """Replace each NaN by its expected value. A step with no readings is interpolated."""
        gaps = np.isnan(windows)
        if not gaps.any():
            return windows
        scaled = self.standardised(windows)
        rows = scaled.reshape(-1, gaps.shape[-1])
        for present, alike in by_pattern(~gaps.reshape(rows.shape)):
            rows[alike] = np.where(present, rows[alike], self.expected(rows[alike], present)[0])
        scaled = rows.reshape(gaps.shape)
        steps = np.arange(gaps.shape[1])
        empty = np.all(gaps, axis=2)
        unread = empty.all(axis=1)
        scaled[unread] = 0  # the means
        for sample in np.flatnonzero(empty.any(axis=1) & ~unread):
            known = ~empty[sample]
            for series in scaled[sample].T:
                series[:] = np.interp(steps, steps[known], series[known])
        return np.where(gaps, scaled * self.spread + self.centre, windows)

    @remembered
    def _regression(self, present: Array) -> tuple[Array, Array]:
        among = self.covariance[np.ix_(present, present)]
        weights = np.zeros_like(self.covariance)
        weights[np.ix_(present, ~present)] = np.linalg.solve(
            among, self.covariance[np.ix_(present, ~present)]
        )
        weights[np.ix_(present, present)] = np.eye(len(among)) - error_weights(among, len(among))
        explained = (weights * self.covariance).sum(axis=0)
        return weights, np.sqrt(np.maximum(self.covariance.diagonal() - explained, 1e-12))
