"""A few numbers that say what state a plant is in, fitted to its log."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, evenly, leading_directions
from uq_core.predictors.corrected import StateFeatures, nearness
from uq_core.workflows.adapting.usual_errors import UsualErrors

_MOST_MODES = 24
_KNOTS = 48
_SLIGHT_BENDS = 0.1
_ODDITY_SIZE = 0.05  # beside that of the field's modes, since much of it is noise


@dataclass(frozen=True, eq=False)
class States:
    """The features are 1, the modes of the predicted field, oddities, and bends of all those."""

    form: StateFeatures
    of_log: Array  # (windows, features)
    clear: Array  # its first features, which stand out from the model's own error

    @classmethod
    def fit(cls, usual: UsualErrors, inputs: Array, oddities: Array) -> "States":
        """Take the log's (windows, inputs), and the weights on those of what is odd in a window.

        An oddity is at most about 1 in training.
        """
        places = usual.places
        scales = usual.channel_spreads[places] + 1e-300
        means = usual.means[:, places], inputs[:, : len(places)]
        both = np.vstack([(own - own.mean(axis=0)) / scales / np.sqrt(len(own)) for own in means])
        sizes, modes = leading_directions(both, _MOST_MODES, np.random.default_rng(0))
        clear = np.count_nonzero(sizes**2 > np.sum(usual.variance[places] / scales**2))
        gains = 1 / np.sqrt(sizes + 1e-300)  # a weak mode may be the one that the plant changes
        of_field = np.zeros((inputs.shape[1], len(modes)))
        of_field[: len(places)] = modes.T * gains / scales[:, None] / np.linalg.norm(gains * sizes)
        scatter = (inputs @ oddities).var(axis=0).sum() + oddities.shape[1]
        weights = np.hstack([of_field, oddities * _ODDITY_SIZE / np.sqrt(scatter or 1)])

        centre = inputs.mean(axis=0)
        knots = (inputs[evenly(len(inputs), _KNOTS)] - centre) @ weights
        variances, axes = np.linalg.eigh(nearness(knots, knots))
        kept = variances > 1e-6 * variances[-1]
        bends = axes[:, kept] / np.sqrt(variances[kept])
        form = StateFeatures(places, usual.last, centre, weights, knots, bends, usual.relative)
        features = form.of_inputs(inputs)
        return cls(form, features, features[:, : 1 + clear])

    def expressing(self, values: Array) -> Array:
        """The weights on the features that give (windows, columns) which are linear in them."""
        linear = 1 + self.form.weights.shape[1]
        weights = np.zeros((self.of_log.shape[1], values.shape[1]))
        weights[:linear] = np.linalg.lstsq(self.of_log[:, :linear], values, rcond=1e-9)[0]
        return weights

    @property
    def emphases(self) -> Array:
        """(3, features): factors under which a difference follows any feature, or the clear ones.

        One that follows fast changes lies as much in the weakest clear modes as in the strongest.
        """
        clear = slice(1, self.clear.shape[1])
        deviations = self.of_log[:, clear].std(axis=0) + 1e-6
        factors = np.ones((3, self.of_log.shape[1]))
        for own, (constant, levelling) in zip(factors[1:], [(2, 0.5), (0.2, 1)], strict=True):
            gains = deviations**-levelling
            own[0] = constant
            own[clear] = gains * np.linalg.norm(deviations) / np.linalg.norm(gains * deviations)
            own[1 + self.form.weights.shape[1] :] = _SLIGHT_BENDS
        return factors

    @property
    def root(self) -> Array:
        """Features times this give the relative size of a difference that grows with the state."""
        return np.eye(self.of_log.shape[1]) / np.sqrt(np.square(self.of_log).sum(axis=1).mean())
