"""What the base network and the residual network each train on."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import jax
import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_jax.architecture import Architecture
from uq_jax.encoding import Encoding
from uq_jax.losses import Quantile, RootMeanSquare
from uq_jax.network import evaluate, initial_weights, with_scaled_output
from uq_jax.options import JaxOptions
from uq_jax.steps import Examples
from uq_jax.training import Stage

MOST_EPOCHS = 200  # unless the user sets `epochs`: more would only memorise a small data set
RESIDUAL_RATE = 0.3  # as a share of the base's, for a network that starts from its weights


class Parts(NamedTuple):
    """Disjoint sample numbers."""

    base: Array
    residual: Array
    validation: Array

    @property
    def unseen(self) -> Array:
        """The samples that the base network does not train on."""
        return np.union1d(self.residual, self.validation)


def divide(training: Samples, options: JaxOptions) -> Parts:
    """Keep samples from the base network, whose errors on its own samples are too small."""
    share = options.residual_share + options.validation_share
    base, unseen = training.hold_out(share)
    held = training.take(unseen)
    independent = len(held) if held.groups is None else len(np.unique(held.groups))
    if options.validation_share == 0 or independent < 4:
        return Parts(base, unseen, unseen[:0])
    residual, validation = held.hold_out(options.validation_share / share)
    return Parts(base, unseen[residual], unseen[validation])


def epoch_counts(parts: Parts, options: JaxOptions) -> tuple[int, int]:
    """Return the epochs of the base network and of the residual one."""

    def epochs(steps: int, samples: Array) -> int:
        return min(MOST_EPOCHS, ceil(steps / ceil(len(samples) / options.batch_size)))

    base = options.epochs or epochs(options.steps, parts.base)
    residual = options.residual_epochs or epochs(options.residual_steps, parts.residual)
    return base, min(residual, options.epochs or residual)


@dataclass(frozen=True, eq=False)
class Stages:
    """What the two stages share."""

    training: Samples
    parts: Parts
    options: JaxOptions
    encoding: Encoding
    features: Array
    sizes: Architecture
    device: jax.Device

    def _examples(self, chosen: Array, targets: Array | None = None) -> Examples:
        """For the base network. `targets` are these samples' encoded fields, if at hand."""
        samples = self.training.take(chosen)
        targets = self.encoding.targets(samples.targets) if targets is None else targets
        norms = self.encoding.norms(targets, self.options.published)
        if self.encoding.start is not None:
            targets = self.encoding.targets(self.encoding.remainders(samples))
        inputs = self.encoding.inputs(samples.inputs)
        return Examples(inputs, targets, norms, self.encoding.emphasis, self.features)

    def _outputs(self, base: dict[str, Array], inputs: Array) -> Array:
        weights, features = jax.device_put((base, self.features), self.device)
        return evaluate(self.sizes, weights, inputs, features)

    def base_stage(self, targets: Array, rng: np.random.Generator) -> Stage:
        """`targets` are the base samples' encoded fields."""
        weights = initial_weights(self.sizes, rng)
        return Stage(
            name="base",
            sizes=self.sizes,
            loss=RootMeanSquare(),
            start=weights if self.encoding.start is None else with_scaled_output(weights, 0),
            examples=self._examples(self.parts.base, targets),
            validation=self._examples(self.parts.validation),
            epochs=epoch_counts(self.parts, self.options)[0],
            learning_rate=self.options.learning_rate,
        )

    def useful_share(self, base: dict[str, Array]) -> float:
        """The share of the base network's output that has the least loss on unseen samples.

        At 0 the model is its closed-form start, so it cannot end worse than that on these samples.
        """
        unseen = self._examples(self.parts.unseen)
        outputs = self._outputs(base, unseen.inputs)

        def loss(share: float) -> float:
            squares = np.square(unseen.emphasis * (share * outputs - unseen.targets))
            return float((np.sqrt(squares.sum(axis=(1, 2))) / unseen.norms).mean())

        return float(min(np.linspace(0, 1, 11), key=loss))

    def residual_stage(
        self, base: dict[str, Array], alpha: float, rng: np.random.Generator
    ) -> tuple[Stage, Array]:
        """Also return (points, channels): the scaled error that the stage's targets call 1."""
        published = self.options.published
        errors, squares = self._base_errors(base, self.parts.residual)
        validation, _ = self._base_errors(base, self.parts.validation)
        if published:
            typical = np.ones_like(squares)
            start = initial_weights(self.sizes, rng)
        else:
            typical = _typical_errors(squares, len(errors), self.encoding.field_scaling.varying)
            # The base's hidden layers already describe the field; only the output starts afresh.
            start = with_scaled_output(base, 0)
        used = (self.encoding.emphasis > 0).astype(np.float32)
        unit = np.where(used, self.encoding.at_nodes(typical), 1).astype(np.float32)

        def examples(samples: Array, errors: Array) -> Examples:
            inputs = self.encoding.inputs(self.training.inputs[samples])
            norms = np.ones(len(samples), dtype=np.float32)
            return Examples(inputs, errors / unit, norms, used, self.features)

        stage = Stage(
            name="residual",
            sizes=self.sizes,
            loss=Quantile(alpha, published),
            start=start,
            examples=examples(self.parts.residual, errors),
            validation=examples(self.parts.validation, validation),
            epochs=epoch_counts(self.parts, self.options)[1],
            learning_rate=self.options.learning_rate * (1 if published else RESIDUAL_RATE),
        )
        return stage, typical

    def _base_errors(self, base: dict[str, Array], chosen: Array) -> tuple[Array, Array]:
        """Return scaled absolute errors at the nodes, and their sum of squares at every point."""
        samples = self.training.take(chosen)
        encoding = self.encoding
        scaling = encoding.field_scaling
        at_nodes = np.empty((len(samples), *encoding.emphasis.shape), dtype=np.float32)
        squares = np.zeros(scaling.spread.shape)
        for batch in samples.targets.batches():
            outputs = self._outputs(base, encoding.inputs(samples.inputs[batch]))
            truth = scaling.apply(encoding.remainders(samples).take(batch))
            errors = np.abs(truth - encoding.grid.interpolate(outputs)) * scaling.varying
            at_nodes[batch] = encoding.at_nodes(errors)
            squares += np.square(errors).sum(axis=0, dtype=np.float64)
        return at_nodes, squares


def _typical_errors(squares: Array, samples: int, varying: Array) -> Array:
    """The root mean square error at each point. One average sample is added, to keep it above 0."""
    average = squares.sum(axis=0) / np.maximum(varying.sum(axis=0), 1) / samples
    return np.sqrt((squares + average) / (samples + 1)) + 1e-12
