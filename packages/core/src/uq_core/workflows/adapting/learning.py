"""From a plant's log and truths to the correction of a model, and what stays unknown of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from uq_core.arrays import Array
from uq_core.data.smoothness import Whereabouts, nearest_correlation
from uq_core.sensor.promise.felt import sensor_places
from uq_core.workflows.adapting.discrepancy import LEAST_MAGNIFICATION, Discrepancy
from uq_core.workflows.adapting.log_evidence import LogEvidence
from uq_core.workflows.adapting.setting import Setting
from uq_core.workflows.adapting.truth_evidence import TruthEvidence

_LASTING_SHARE = 0.7  # of the variance of the usual errors
_HIDDEN = 4  # over the number of truths: the share of that variance that they may not show
_LEAST_GAIN = 0.1
_CLOSE = 0.1  # as a share of the field's diagonal


@dataclass(frozen=True, eq=False)
class Learning:
    """A value that truths measured follows its own trend, and the others follow the clues."""

    log: LogEvidence
    truths: TruthEvidence

    @cached_property
    def unseen(self) -> Array:
        """(values,): whether a value may differ and no truth has measured it."""
        marks = self._even_spread > 0
        marks[self.truths.seen[1]] = False
        return marks

    @cached_property
    def modes(self) -> Array:
        """(features, values): from the state to the shift of the mean."""
        return self.log.return_to_sensors + self._difference

    @property
    def margins(self) -> Array:
        """(values,): the factor on the usual errors, for a growth that the data cannot show."""
        shares = np.full(self.log.usual.size, _LASTING_SHARE * (LEAST_MAGNIFICATION**2 - 1))
        columns, places = self.truths.seen
        shares[places] = np.minimum(shares[places], _HIDDEN / self.truths.counts[columns])
        return np.sqrt(1 + shares)

    @property
    def roots(self) -> Array:
        """(2, features, features): how each part of `unknown` grows with the state."""
        states = self.log.states
        of_trends = self.truths.trends.root() if self.truths else states.root
        return np.stack([states.root, of_trends])

    def unknown(self, features: Array, rng: Generator) -> Array:
        """(2, rows, values): plausible errors of the new mean in these states, beyond the usual.

        The first part is for places that no truth measured, and the second for the truths' scatter.
        """
        truths = self.truths
        parts = np.zeros((2, len(features), self.log.usual.size))
        scatter = truths.scatter(len(features), rng, slice(None))
        if self.unseen.any():
            plausible = self._discrepancy.draws(features @ self._clue_weights, rng)
            parts[0] = (plausible - features @ self._difference) * self.unseen
            at_sites = self._site_clues(scatter[:, truths.sites])
            parts[1] = self._discrepancy.expected(at_sites, 0 * features[:, :1])
        columns, places = truths.seen
        parts[1][:, places] = scatter[:, columns]
        return parts

    @cached_property
    def left_out(self) -> tuple[Array, Array]:
        """The lasting error at each sensor, and at each site, when it is given only the others."""
        errors = self._discrepancy.left_out() * np.sqrt(np.square(self.log.loads).mean())
        sensors = len(self.log.sensor_spread)
        return errors[:sensors], errors[sensors:] * self.truths.site_scales

    @cached_property
    def offsets(self) -> dict[int, float]:
        """Of a sensor that seems biased, in its own units."""
        found = self._discrepancy.offsets() if len(self.log.disagreement) else {}
        return {at: size * float(self.log.loads.mean()) for at, size in found.items()}

    @cached_property
    def _difference(self) -> Array:
        modes = np.zeros((len(self._clue_weights), self.log.usual.size))
        if self.unseen.any():
            modes = self._discrepancy.expected(self._clue_weights, np.eye(len(modes), 1))
            modes *= self._trust()
        columns, places = self.truths.seen
        modes[:, places] = self.truths.trends.weights[:, columns]
        return modes

    def _trust(self) -> Array | float:
        """1 if the clues predict data that was left out, and else only close to the sites."""
        errors = self.log.at_sensors.values()
        if any(after < (1 - _LEAST_GAIN) * before for before, after in errors):
            return 1.0
        truths = self.truths
        if not len(truths.sites):
            return 0.0
        lasting = self.log.states.of_log @ truths.trends.weights[:, truths.sites] * self.log.loads
        before = np.sqrt(np.square(lasting).mean(axis=0)) / truths.site_scales
        after = self.left_out[1] / truths.site_scales
        if np.linalg.norm(after) < (1 - _LEAST_GAIN) * np.linalg.norm(before):
            return 1.0
        where = Whereabouts.of(self.log.run.trained.layout)
        sites = where.at(truths.site_stencils()[0][:, 0])
        near = nearest_correlation(where.at(np.arange(len(self.unseen))), sites, _CLOSE)
        return np.where(near > 0.1, near, 0)

    @cached_property
    def _clue_weights(self) -> Array:
        """(features, clues)"""
        at_sites = self.truths.trends.weights[:, self.truths.sites] / self.truths.site_scales
        return np.hstack([self.log.states.expressing(self.log.lasting.errors), at_sites])

    def _site_clues(self, errors: Array) -> Array:
        """(rows, sites) -> (rows, clues)"""
        return np.pad(errors / self.truths.site_scales, ((0, 0), (len(self.log.disagreement), 0)))

    @cached_property
    def _even_spread(self) -> Array:
        """(values,): a plant may differ even where the training data never varied."""
        return self.log.usual.channel_spreads * self.log.run.calibration.score.present.ravel()

    @cached_property
    def _discrepancy(self) -> Discrepancy:
        log, truths = self.log, self.truths
        usual = log.usual
        clues = log.states.of_log @ self._clue_weights
        scatter = truths.scatter(len(clues), np.random.default_rng(1), truths.sites)
        clues += self._site_clues(scatter)
        site_places, site_weights = truths.site_stencils()
        setting = Setting(
            where=Whereabouts.of(log.run.trained.layout),
            spread=usual.spread,
            even_spread=self._even_spread,
            surveyed=usual.places,
            usual=usual.errors * np.sqrt(_LASTING_SHARE / len(usual.errors)),
            sensor_places=sensor_places(log.run),
            sensor_spread=log.sensor_spread,
            sensitivity=log.sensitivity(),
            response=log.disagreement.response,
            lasting=log.lasting.usual,
            lasting_share=log.lasting.share,
            site_places=site_places,
            site_weights=site_weights,
        )
        return Discrepancy(setting, clues)
