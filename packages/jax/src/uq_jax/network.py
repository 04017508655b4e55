"""The Fourier neural operator."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from uq_core.arrays import Array
from uq_jax.architecture import Architecture
from uq_jax.devices import jit
from uq_jax.spectral import SpectralConvolution

Weights: TypeAlias = Mapping[str, Array | jax.Array]
"""A network's parameters by their dotted paths."""


class Dense(nnx.Module):
    """Like `nnx.Linear`, but drawn by NumPy: the same on every device, with nothing to compile."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        kernel = rng.standard_normal((inputs, outputs), dtype=np.float32) / inputs**0.5
        self.kernel = nnx.Param(kernel)
        self.bias = nnx.Param(np.zeros(outputs, dtype=np.float32))

    def __call__(self, values: jax.Array) -> jax.Array:
        rows = jnp.matmul(values.reshape(-1, values.shape[-1]), self.kernel[...]) + self.bias[...]
        return rows.reshape(*values.shape[:-1], -1)


def _reverse_axes(values: jax.Array) -> jax.Array:
    """Reverse all axes but the channels.

    This puts the samples beside the channels, and the grid's last axis first, where the spectral
    layer halves it as `rfftn` does.
    """
    return values.transpose(*reversed(range(values.ndim - 1)), -1)


class FieldLift(nnx.Module):
    """Maps the input and the features at each point to the hidden channels."""

    def __init__(self, sizes: Architecture, rng: np.random.Generator) -> None:
        self.dense = Dense(sizes.inputs + sizes.features, sizes.width, rng)

    def __call__(self, fields: jax.Array, features: jax.Array) -> jax.Array:
        features = jnp.broadcast_to(features, (len(fields), *features.shape))
        return self.dense(_reverse_axes(jnp.concatenate([fields, features], axis=-1)))


class HistoryLift(nnx.Module):
    """Encodes a history, which then says how much of each feature goes into each channel."""

    def __init__(self, sizes: Architecture, hidden: int, rng: np.random.Generator) -> None:
        self.read = Dense(sizes.inputs, hidden, rng)
        self.expand = Dense(hidden, 2 * hidden, rng)
        self.contract = Dense(2 * hidden, hidden, rng)
        self.mix = Dense(hidden, sizes.features * sizes.width, rng)

    def __call__(self, histories: jax.Array, features: jax.Array) -> jax.Array:
        samples = len(histories)
        count = features.shape[-1]
        # The linear path lets the code follow readings beyond the range of the training data.
        code = self.read(histories.reshape(samples, -1))
        code += self.contract(nnx.gelu(self.expand(code)))
        mixtures = self.mix(code).reshape(samples, count, -1).swapaxes(0, 1) / count
        features = _reverse_axes(features)
        lifted = jnp.matmul(features.reshape(-1, count), mixtures.reshape(count, -1))
        return lifted.reshape(*features.shape[:-1], samples, -1)


class FourierLayer(nnx.Module):
    """A spectral convolution plus a pointwise linear map."""

    def __init__(self, sizes: Architecture, rng: np.random.Generator) -> None:
        grid = sizes.grid[::-1]
        modes = sizes.modes[::-1]
        self.spectral = SpectralConvolution(grid, modes, sizes.padding, sizes.width, rng)
        self.skip = Dense(sizes.width, sizes.width, rng)

    def __call__(self, hidden: jax.Array) -> jax.Array:
        return self.spectral(hidden) + self.skip(hidden)


class FourierNeuralOperator(nnx.Module):
    """A lift, Fourier layers and a pointwise head."""

    def __init__(self, sizes: Architecture, rng: np.random.Generator) -> None:
        hidden = sizes.encoder_width
        self.lift = FieldLift(sizes, rng) if hidden is None else HistoryLift(sizes, hidden, rng)
        self.layers = nnx.List([FourierLayer(sizes, rng) for _ in range(sizes.layers)])
        self.head = Dense(sizes.width, sizes.head, rng)
        self.output = Dense(sizes.head, sizes.outputs, rng)

    def __call__(self, inputs: jax.Array, features: jax.Array) -> jax.Array:
        """Map inputs and (*grid, features) to (samples, points, outputs)."""
        hidden = self.lift(inputs, features)
        for index, layer in enumerate(self.layers):
            hidden = layer(nnx.gelu(hidden) if index else hidden)
        outputs = _reverse_axes(self.output(nnx.gelu(self.head(hidden))))
        return outputs.reshape(len(inputs), -1, outputs.shape[-1])


def _dotted(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path))


def initial_weights(sizes: Architecture, rng: np.random.Generator) -> dict[str, Array]:
    """Random weights, by their dotted paths."""
    state = nnx.to_flat_state(nnx.state(FourierNeuralOperator(sizes, rng)))
    return {_dotted(path): np.asarray(variable.get_value()) for path, variable in state}


def with_scaled_output(weights: Mapping[str, Array], factor: float) -> dict[str, Array]:
    """The weights of a network whose output is this one's times `factor`."""
    last = {name: weights[name] * np.float32(factor) for name in ("output.kernel", "output.bias")}
    return {**weights, **last}


@lru_cache(maxsize=16)
def _structure(sizes: Architecture) -> tuple[nnx.GraphDef, list[tuple]]:
    graph, state = nnx.split(FourierNeuralOperator(sizes, np.random.default_rng(0)))
    return graph, [path for path, _ in nnx.to_flat_state(state)]


def apply(
    sizes: Architecture,
    weights: Weights,
    inputs: jax.Array,
    features: jax.Array,
    tf32: bool = False,
) -> jax.Array:
    """The network as a pure function of its weights."""
    graph, paths = _structure(sizes)
    state = nnx.from_flat_state({path: nnx.Param(weights[_dotted(path)]) for path in paths})
    # A GPU would otherwise round the factors to 10 bits, and a band calibrated on one device would
    # not hold on another.
    with jax.default_matmul_precision("tensorfloat32" if tf32 else "float32"):
        return nnx.merge(graph, state)(inputs, features)


_compiled_apply = jit(apply, static_argnums=0)


def evaluate(sizes: Architecture, weights: Weights, inputs: Array, features: jax.Array) -> Array:
    """Return (samples, points, outputs), computed on the device that holds `features`.

    Samples go through one at a time. One compilation then serves every batch size, and a
    sample's result cannot depend on its neighbours, even in the last bit.
    """
    pending = [_compiled_apply(sizes, weights, sample[None], features) for sample in inputs]
    outputs = np.empty((len(inputs), prod(sizes.grid), sizes.outputs), dtype=np.float32)
    for index, result in enumerate(pending):
        outputs[index] = result
    return outputs
