"""What a plant's truths show: the model's errors there, and how those follow its state."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from uq_core.arrays import Array, row_blocks
from uq_core.data.smoothness import Whereabouts, spread_out
from uq_core.sensor.truths.measurements import Measurements
from uq_core.sensor.truths.updating import check_plausible, check_possible
from uq_core.workflows.adapting.log_evidence import LogEvidence
from uq_core.workflows.adapting.trends import Trends
from uq_core.workflows.adapting.usual_errors import deviation_of

_MOST_SITES = 100
_BISECTIONS = 10


@dataclass(frozen=True, eq=False)
class TruthEvidence:
    """A column is a value of the flattened (probes, channels) that has a truth in the domain.

    With no truth there are no columns. `measured.windows` count the log's sound windows.
    """

    log: LogEvidence
    measured: Measurements

    def __bool__(self) -> bool:
        return bool(len(self.columns))

    @cached_property
    def columns(self) -> Array:
        return np.flatnonzero(~np.isnan(self._all_errors).all(axis=0))

    @cached_property
    def errors(self) -> Array:
        """(truths, columns): the truths less the old mean, over their loads."""
        return self._flat(self._all_errors) / self.log.loads[self.measured.windows]

    @cached_property
    def trends(self) -> Trends:
        """Of what is left of the errors, once the model has returned to its sensors."""
        features = self.log.states.of_log[self.measured.windows]
        returning = self._at_columns(self.log.return_to_sensors)
        return Trends.fit(features, self.errors - features @ returning, self.log.states.emphases)

    @cached_property
    def seen(self) -> tuple[Array, Array]:
        """The columns that are values of the field itself, and those values' places."""
        on_point = self.measured.probes.weights.max(axis=1) == 1
        own = np.flatnonzero(on_point[self.columns // self._channels])
        return own, self.measured.places.ravel()[self.columns[own]]

    @cached_property
    def sites(self) -> Array:
        """The columns that speak for the places between them."""
        varying = np.flatnonzero(self._at_columns(self.log.usual.channel_spreads))
        places = self.measured.places.ravel()[self.columns[varying]]
        where = Whereabouts.of(self.log.run.trained.layout)
        return varying[spread_out(where.at(places), _MOST_SITES)]

    @cached_property
    def site_scales(self) -> Array:
        """The model's usual error at each site, which is never taken to be nothing."""
        usual = self.log.usual
        varying = usual.spread > 0
        share = np.median(usual.variance[varying] / usual.spread[varying] ** 2)
        least = (0.01 * share + 1e-14) * np.where(varying, usual.spread, usual.channel_spreads) ** 2
        return np.sqrt(self._at_columns(usual.variance + least))[self.sites]

    def site_stencils(self) -> tuple[Array, Array]:
        """The (sites, neighbours) places and weights that read a site, in units of its scale."""
        probes, channels = np.divmod(self.columns[self.sites], self._channels)
        places = self.measured.probes.neighbours[probes] * self._channels + channels[:, None]
        return places, self.measured.probes.weights[probes] / self.site_scales[:, None]

    @cached_property
    def counts(self) -> Array:
        """(columns,): of the truths."""
        return (~np.isnan(self.errors)).sum(axis=0)

    def scatter(self, count: int, rng: Generator, columns: Array | slice) -> Array:
        """(count, columns): draws of what the trends leave, beyond the model's usual errors."""
        return rng.standard_normal((count, len(self.errors))) @ self._causes[:, columns]

    def before_and_after(self, columns: Array | list[int]) -> dict[str, float]:
        """The root mean square errors on these columns' truths, with each block left out."""
        loads = self.log.loads[self.measured.windows]
        errors = {"before": self.errors, "after": self.trends.left_out}
        squares = {name: np.square(loads * own[:, columns]) for name, own in errors.items()}
        return {name: float(np.sqrt(np.nanmean(own))) for name, own in squares.items()}

    @property
    def _channels(self) -> int:
        return self.measured.values.shape[2]

    @cached_property
    def _causes(self) -> Array:
        """(truths, columns): the errors left out, scaled so their squares sum to the excess."""
        from scipy.special import stdtrit

        calibration = self.log.run.calibration
        # A variance that was measured on few truths calls for Student's quantile.
        level = 1 - calibration.level.alpha / 2
        factors = stdtrit(1 + np.arange(1 + len(self.errors)), level) / NormalDist().inv_cdf(level)
        left = np.nan_to_num(self.trends.left_out) * factors[self.counts]
        usual = self._flat(self._predicted[1]) / self.log.loads[self.measured.windows]
        excess = _excess(np.square(left), np.square(usual), self.counts)
        margin = (calibration.backtest or {}).get("margin", 1)
        return left * margin * np.sqrt(excess / (np.square(left).sum(axis=0) + 1e-300))

    @cached_property
    def _predicted(self) -> tuple[Array, Array]:
        """The old mean and the deviation of its usual error, as (truths, probes, channels)."""
        measured = self.measured
        calibration = self.log.run.calibration
        factors = deviation_of(self.log.usual.scores, calibration.level.alpha)
        means, deviations = np.empty((2, *measured.values.shape))
        for batch in row_blocks(len(means), self.log.usual.size):
            predicted = self.log.predicted(self.log.observed.take(measured.windows[batch]))
            means[batch] = measured.probes.read(predicted.mean)
            sides = calibration.score.reach(predicted, factors)
            deviations[batch] = measured.probes.read(np.minimum(*sides))
        return means, deviations

    @cached_property
    def _all_errors(self) -> Array:
        """(truths, probes, channels), once the truths are seen to be no slip."""
        values = self.measured.values
        check_possible(values, self.log.run.calibration.score)
        means, deviations = self._predicted
        errors = values - means
        # All windows are judged together, since a plant may be far off in some states.
        for channel in range(self._channels):
            if (seen := ~np.isnan(errors[..., channel])).any():
                parts = (values, means, 2 * deviations)
                check_plausible(*(part[..., channel][seen] for part in parts))
        return errors

    def _flat(self, values: Array) -> Array:
        """(truths, probes, channels) -> (truths, columns)"""
        return values.reshape(len(values), self.measured.places.size)[:, self.columns]

    def _at_columns(self, values: Array) -> Array:
        """(..., values) -> (..., columns)"""
        read = self.measured.probes.read(values.reshape(*values.shape[:-1], -1, self._channels))
        return read.reshape(*values.shape[:-1], self.measured.places.size)[..., self.columns]


def _excess(squares: Array, variances: Array, counts: Array) -> Array:
    """(columns,): what to add to each row's variance, so that they account for the squares.

    A model's usual error may be small in one window and large in the next, so no mean will do.
    """
    low = np.zeros(len(counts))
    high = np.sqrt(squares.sum(axis=0) / counts)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        enough = (squares / (variances + middle**2 + 1e-300)).sum(axis=0) <= counts
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high**2
