"""The compiled part of training. Shapes never change within a stage, so it is traced once."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, PartitionSpec

from uq_jax.architecture import Architecture
from uq_jax.devices import jit
from uq_jax.distributed import AXIS
from uq_jax.losses import Loss
from uq_jax.network import Weights, apply


@dataclass(frozen=True)
class StepSpec:
    """All that the compiled code depends on, other than shapes."""

    sizes: Architecture
    loss: Loss
    weight_decay: float
    second_moment_decay: float
    pieces: int  # a batch's gradient is summed over so many equal parts in each process
    tf32: bool = False  # a GPU may round the factors of products
    mesh: Mesh | None = None  # the processes that share each batch

    @property
    def optimiser(self) -> optax.GradientTransformation:
        """AdamW at a rate of 1. The rate is data, so that a new schedule compiles nothing."""
        return optax.adamw(1.0, b2=self.second_moment_decay, weight_decay=self.weight_decay)


class Examples(NamedTuple):
    """The scaled data of one stage."""

    inputs: Any  # (samples, ...)
    targets: Any  # (samples, nodes, channels)
    norms: Any  # (samples,): what each sample's loss is divided by
    emphasis: Any  # (nodes, channels)
    features: Any  # (*grid, features)


class Epoch(NamedTuple):
    """The batches and learning rates of one pass over the data."""

    samples: Any  # (steps, batch)
    shares: Any  # (steps, batch): of the batch's loss; 0 for what fills up the last batch
    rates: Any  # (steps,)


class StepState(NamedTuple):
    """What each step updates."""

    weights: Weights
    moments: Any
    losses: Any  # (steps,) of the present epoch


def batch_gradient(
    spec: StepSpec,
    weights: Weights,
    examples: Examples,
    samples: jax.Array,
    shares: jax.Array,
) -> tuple[jax.Array, Weights]:
    """Return the loss of one batch and its gradient."""
    emphasis = spec.loss.batch_emphasis(examples.targets[samples], examples.emphasis)
    arguments = (weights, examples._replace(emphasis=emphasis), samples, shares)
    if spec.mesh is None:
        return _gradient(spec, *arguments)
    whole = PartitionSpec()
    shard = PartitionSpec(AXIS)
    return jax.shard_map(
        lambda *own: jax.lax.psum(_gradient(spec, *own), AXIS),
        mesh=spec.mesh,
        in_specs=(whole, whole, shard, shard),
        out_specs=whole,
        check_vma=False,  # or the gradient of each piece would be summed over the processes too
    )(*arguments)


def _gradient(
    spec: StepSpec,
    weights: Weights,
    examples: Examples,
    samples: jax.Array,
    shares: jax.Array,
) -> tuple[jax.Array, Weights]:
    @jax.value_and_grad
    def gradient(weights: Weights, samples: jax.Array, shares: jax.Array) -> jax.Array:
        inputs = examples.inputs[samples]
        outputs = apply(spec.sizes, weights, inputs, examples.features, spec.tf32)
        losses = spec.loss(outputs, examples.targets[samples], examples.emphasis)
        return (shares * losses / examples.norms[samples]).sum()

    if spec.pieces == 1:
        return gradient(weights, samples, shares)

    def add(total: Any, piece: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
        return optax.tree.add(total, gradient(weights, *piece)), None

    zero = (jnp.float32(0), optax.tree.zeros_like(weights))
    pieces = (samples.reshape(spec.pieces, -1), shares.reshape(spec.pieces, -1))
    return jax.lax.scan(add, zero, pieces)[0]


@partial(jit, static_argnums=0, donate_argnums=1)
def advance(
    spec: StepSpec,
    state: StepState,
    examples: Examples,
    epoch: Epoch,
    start: int,
    stop: int,
) -> StepState:
    """Take the steps from `start` to `stop` of an epoch, without returning to Python."""

    def step(index: jax.Array, state: StepState) -> StepState:
        samples, shares, rate = (column[index] for column in epoch)
        loss, gradient = batch_gradient(spec, state.weights, examples, samples, shares)
        updates, moments = spec.optimiser.update(gradient, state.moments, state.weights)
        weights = optax.tree.add_scale(state.weights, rate, updates)
        return StepState(weights, moments, state.losses.at[index].set(loss))

    return jax.lax.fori_loop(start, stop, step, state)


@partial(jit, static_argnums=0)
def mean_loss(loss: Loss, outputs: jax.Array, examples: Examples) -> jax.Array:
    """The loss of (samples, nodes, channels) outputs, averaged over the samples."""
    emphasis = loss.batch_emphasis(examples.targets, examples.emphasis)
    return (loss(outputs, examples.targets, emphasis) / examples.norms).mean()
