"""The spectral convolution of Li et al. (2021), as matrix products over the kept modes.

With few modes this beats an FFT, which computes them all, and padding with zeros costs nothing:
it only lengthens the period. Arrays are (*grid, samples, channels), so that every product runs
over contiguous memory and nothing is transposed.
"""

from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from uq_core.arrays import Array


def most_modes(size: int, halved: bool) -> int:
    """The modes that an axis holds. A real field needs no negative frequencies on one axis."""
    return size // 2 + 1 if halved else max(1, size // 2)


def frequencies(size: int, modes: int, halved: bool) -> Array:
    """The kept frequencies of an axis, in the order of an FFT."""
    return np.arange(modes) if halved or size == 1 else np.r_[0:modes, -modes:0]


def _transforms(size: int, modes: int, period: int, halved: bool) -> tuple[Array, Array]:
    """Return the forward and inverse transform of one axis as real matrices.

    The forward one maps (part, point) to (frequency, part), the parts being real and imaginary.
    The halved axis comes first, when the field has only its real part.
    """
    kept = frequencies(size, modes, halved)
    angles = 2 * np.pi * np.outer(kept, np.arange(size)) / period
    cos = np.cos(angles)
    sin = np.sin(angles)
    if halved:
        forward = np.stack([cos, -sin], axis=1).reshape(-1, size)
        # Each frequency but zero and Nyquist's stands for its negative too.
        counts = np.where((kept == 0) | (2 * kept == period), 1, 2).repeat(2)
    else:
        forward = np.stack([np.hstack([cos, sin]), np.hstack([-sin, cos])], axis=1)
        forward = forward.reshape(-1, 2 * size)
        counts = np.ones(len(forward))
    return forward.astype(np.float32), (forward.T * counts / period).astype(np.float32)


def _along_axis(matrix: Array, values: jax.Array, before: int) -> jax.Array:
    """Multiply the axis that follows `before` leading entries."""
    if before == 1:
        return jnp.matmul(matrix, values.reshape(matrix.shape[1], -1))
    # Without the explicit broadcast, XLA transposes the values there and back.
    matrices = jnp.broadcast_to(matrix, (before, *matrix.shape))
    return jnp.matmul(matrices, values.reshape(before, matrix.shape[1], -1))


class SpectralConvolution(nnx.Module):
    """Mixes the channels of each kept mode by a complex matrix. The first axis is the halved one.

    `weights` is (modes in C order, channels in, real then imaginary channels out).
    """

    def __init__(
        self,
        grid: tuple[int, ...],
        modes: tuple[int, ...],
        padding: float,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        self.axes = tuple(
            (size, count, size + round(padding * (size - 1)), axis == 0)
            for axis, (size, count) in enumerate(zip(grid, modes, strict=True))
        )
        self.kept = tuple(len(frequencies(n, count, halved)) for n, count, _, halved in self.axes)
        shape = (prod(self.kept), width, 2 * width)
        self.weights = nnx.Param(rng.standard_normal(shape, dtype=np.float32) / (2 * width))

    def __call__(self, field: jax.Array) -> jax.Array:
        """(*grid, samples, channels) to the same shape."""
        samples, width = field.shape[-2:]
        transforms = [
            (*_transforms(*axis), prod(self.kept[:index])) for index, axis in enumerate(self.axes)
        ]
        values = field
        for forward, _, before in transforms:
            values = _along_axis(forward, values, before)
        products = jnp.matmul(values.reshape(-1, 2 * samples, width), self.weights[...])
        products = products.reshape(-1, 2, samples, 2, width)
        real = products[:, 0, :, 0] - products[:, 1, :, 1]
        imaginary = products[:, 0, :, 1] + products[:, 1, :, 0]
        values = jnp.stack([real, imaginary], axis=1)
        for _, inverse, before in reversed(transforms):
            values = _along_axis(inverse, values, before)
        return values.reshape(field.shape)
