"""The losses of UQNO's two networks (Ma, Pitt, Azizzadenesheli and Anandkumar, 2024).

Outputs and targets are (samples, points, channels). `emphasis` is (points, channels), and 0 where
a point does not count. Each loss gives one value a sample.
"""

from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp

# An output of zero then gives about the 90% quantile of a normal error of unit size.
SOFTPLUS_OFFSET = 1.4


@dataclass(frozen=True)
class RootMeanSquare:
    """The error's size. Divided by the sample's norm in `Examples`, it is the relative L2 loss."""

    def batch_emphasis(self, targets: jax.Array, emphasis: jax.Array) -> jax.Array:
        return emphasis

    def __call__(self, outputs: jax.Array, targets: jax.Array, emphasis: jax.Array) -> jax.Array:
        count = jnp.maximum(jnp.count_nonzero(emphasis), 1)
        error = jnp.square(emphasis * (outputs - targets)).sum(axis=(1, 2)) / count
        # The root has no slope at zero, where an exact fit would put it.
        return jnp.sqrt(error + 1e-20)


@dataclass(frozen=True)
class Quantile:
    """The pinball loss of a half-width against absolute errors, least at their 1 - alpha quantile.

    The published form divides by the batch's largest error at each point. That divisor holds the
    label, so large errors count for less and the half-width comes out low.
    """

    alpha: float
    published: bool

    def batch_emphasis(self, targets: jax.Array, emphasis: jax.Array) -> jax.Array:
        return emphasis / (targets.max(axis=0) + 1e-7) if self.published else emphasis

    def __call__(self, outputs: jax.Array, targets: jax.Array, emphasis: jax.Array) -> jax.Array:
        if self.published:
            excess = targets - jnp.abs(outputs)
        else:
            excess = targets - jax.nn.softplus(outputs + SOFTPLUS_OFFSET)
        pinball = jnp.maximum((1 - self.alpha) * excess, -self.alpha * excess)
        count = jnp.maximum(jnp.count_nonzero(emphasis), 1)
        return (emphasis * pinball).sum(axis=(1, 2)) / count / (2 * self.alpha * (1 - self.alpha))


Loss: TypeAlias = RootMeanSquare | Quantile
