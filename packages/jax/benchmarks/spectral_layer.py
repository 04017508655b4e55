"""Time a spectral layer's forward and backward pass: matrix products against an FFT.

python packages/jax/benchmarks/spectral_layer.py [cpu|cuda]
"""

import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from uq_jax.devices import find_device, jit
from uq_jax.spectral import SpectralConvolution, frequencies

CASES = [  # grid, modes, channels, samples
    ((1024,), 16, 16, 8),
    ((64, 64), 12, 16, 8),
    ((64, 64), 12, 32, 32),
    ((64, 64), 32, 16, 8),
    ((256, 256), 12, 16, 2),
    ((32, 32, 32), 6, 16, 2),
]
PASSES = 4  # in one compiled loop, as in training

Layer = Callable[[jax.Array, jax.Array], jax.Array]


def by_products(layer: SpectralConvolution) -> Layer:
    graph, state = nnx.split(layer)
    return lambda weights, field: nnx.merge(graph, jax.tree.map(lambda _: weights, state))(field)


def by_fft(grid: tuple[int, ...], modes: int, grid_last: bool) -> Layer:
    """The same layer on (*grid, samples, channels), or on that array's transpose."""
    kept = np.ix_(*(frequencies(size, modes, axis == 0) for axis, size in enumerate(grid)))
    count = len(grid)
    axes = tuple(range(2, count + 2)) if grid_last else tuple(reversed(range(count)))

    def layer(weights: jax.Array, field: jax.Array) -> jax.Array:
        spectrum = jnp.fft.rfftn(field, axes=axes)
        where = (..., *kept[::-1]) if grid_last else kept
        block = jnp.moveaxis(spectrum[where], (1, 0), (-2, -1)) if grid_last else spectrum[where]
        matrices = jax.lax.complex(*jnp.split(weights, 2, axis=-1))
        block = block @ matrices.reshape(*block.shape[:-2], *matrices.shape[1:])
        block = jnp.moveaxis(block, (-2, -1), (1, 0)) if grid_last else block
        return jnp.fft.irfftn(jnp.zeros_like(spectrum).at[where].set(block), grid[::-1], axes)

    return layer


def milliseconds(layer: Layer, weights: jax.Array, field: jax.Array) -> float:
    """The least time of a pass: processor time on a CPU, and wall time on a GPU."""
    gradient = jax.grad(lambda pair: jnp.square(layer(*pair)).sum())

    def descend(_: int, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return jax.tree.map(lambda value, slope: value - 1e-9 * slope, pair, gradient(pair))

    run = jit(lambda pair: jax.lax.fori_loop(0, PASSES, descend, pair))
    clock = time.process_time if field.devices().pop().platform == "cpu" else time.perf_counter
    seconds = []
    for _ in range(4):
        start = clock()
        jax.block_until_ready(run((weights, field)))
        seconds.append(clock() - start)
    return 1e3 * min(seconds) / PASSES


def main(device: jax.Device) -> None:
    jax.config.update("jax_default_matmul_precision", "float32")  # as the network has it
    rng = np.random.default_rng(0)
    print(
        "| grid | modes | channels | samples | products (ms) | FFT (ms) | FFT, grid last | ratio |"
    )
    for grid, modes, width, samples in CASES:
        layer = SpectralConvolution(grid, (modes,) * len(grid), 0, width, rng)
        values = rng.standard_normal((*grid, samples, width), dtype=np.float32)
        weights, field, turned = jax.device_put((layer.weights[...], values, values.T), device)
        products, fft = by_products(layer), by_fft(grid, modes, grid_last=False)
        np.testing.assert_allclose(
            jit(products)(weights, field), jit(fft)(weights, field), atol=1e-4
        )
        ours = milliseconds(products, weights, field)
        first = milliseconds(fft, weights, field)
        last = milliseconds(by_fft(grid, modes, grid_last=True), weights, turned)
        print(
            f"| {' x '.join(map(str, grid))} | {modes} | {width} | {samples} | {ours:.2f} "
            f"| {first:.2f} | {last:.2f} | {min(first, last) / ours:.1f} |"
        )


if __name__ == "__main__":
    main(find_device(sys.argv[1] if len(sys.argv) > 1 else "cpu"))
