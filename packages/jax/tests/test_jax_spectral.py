import itertools

import jax
import numpy as np
import pytest

from uq_core.errors import InputError
from uq_jax.architecture import Architecture, settle_modes
from uq_jax.network import evaluate, initial_weights
from uq_jax.spectral import SpectralConvolution

SHAPES = [
    ((33, 48), (5, 8)),
    ((48, 33), (8, 5)),
    ((33, 48), (17, 24)),
    ((48, 33), (25, 16)),
    ((16,), (9,)),
    ((15,), (4,)),
    ((6, 7, 8), (3, 2, 3)),
    ((9, 1), (3, 1)),
]


def run(layer, field):
    with jax.default_matmul_precision("float32"):
        return np.asarray(jax.jit(layer.__call__)(field.astype(np.float32)))


def fft_convolution(field, weights, modes, periods):
    """Li et al.'s layer on (*grid, samples, channels), with the first axis halved."""
    grid = field.shape[:-2]
    axes = tuple(reversed(range(len(grid))))
    spectrum = np.fft.rfftn(field, periods[::-1], axes)
    signed = [
        [*range(m), *range(-m, 0)] if n > 1 else [0]
        for m, n in zip(modes[1:], grid[1:], strict=True)
    ]
    result = np.zeros_like(spectrum)
    for mode, matrix in zip(itertools.product(range(modes[0]), *signed), weights, strict=True):
        real, imaginary = np.split(matrix, 2, axis=1)
        result[mode] = spectrum[mode] @ (real + 1j * imaginary)
    return np.fft.irfftn(result, periods[::-1], axes)[tuple(map(slice, grid))]


@pytest.mark.parametrize("padding", [0, 0.25])
@pytest.mark.parametrize(("grid", "modes"), SHAPES)
def test_the_layer_equals_an_fft_of_the_zero_padded_field(grid, modes, padding):
    rng = np.random.default_rng(0)
    layer = SpectralConvolution(grid, modes, padding, 3, rng)
    field = rng.standard_normal((*grid, 2, 3))
    periods = [size + round(padding * (size - 1)) for size in grid]
    expected = fft_convolution(field, layer.weights[...], modes, periods)
    np.testing.assert_allclose(run(layer, field), expected, atol=3e-6)


@pytest.mark.parametrize(("grid", "modes"), SHAPES)
def test_identity_weights_return_each_kept_cosine_and_drop_the_others(grid, modes):
    layer = SpectralConvolution(grid, modes, 0, 1, np.random.default_rng(0))
    layer.weights.set_value(np.tile(np.float32([1, 0]), (len(layer.weights[...]), 1, 1)))
    waves = np.array(list(np.ndindex(grid)))
    phases = 2 * np.pi * (waves / grid) @ waves.T  # (points, waves): every wave that the grid holds
    cosines = np.cos(phases + 0.3)

    def is_kept(wave):
        wave = wave % grid
        signed = (wave < modes) | (wave >= np.subtract(grid, modes))
        return (wave[:, 0] < modes[0]) & signed[:, 1:].all(axis=1)

    # A cosine is two opposite waves. Where both lie in the stored half, each brings half of it.
    both_stored = (2 * waves[:, 0]) % grid[0] == 0
    gain = (1.0 * is_kept(waves) + is_kept(-waves)) / np.where(both_stored, 2, 1)
    inside = (np.minimum(waves, grid - waves) < modes).all(axis=1)
    assert (gain[inside] == 1).all()
    result = run(layer, cosines.reshape(*grid, -1, 1)).reshape(cosines.shape)
    np.testing.assert_allclose(result, gain * cosines, atol=2e-5)


@pytest.mark.parametrize("grid", [(33, 48), (48, 33)])
def test_the_network_equals_the_published_one_written_in_numpy(grid):
    modes = (4, 7)
    sizes = Architecture(grid, modes, 0, 4, layers=3, head=5, inputs=2, features=2, outputs=3)
    rng = np.random.default_rng(1)
    weights = {name: array + np.float32(0.1) for name, array in initial_weights(sizes, rng).items()}
    field, places = rng.standard_normal((2, *grid, 2), dtype=np.float32)

    def dense(name, x):
        return x @ weights[f"{name}.kernel"] + weights[f"{name}.bias"]

    def gelu(x):
        return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2

    hidden = dense("lift.dense", np.dstack([field, places]).astype(np.float64))
    for index in range(3):
        turned, matrices = hidden.swapaxes(0, 1), weights[f"layers.{index}.spectral.weights"]
        mixed = fft_convolution(turned[:, :, None], matrices, modes[::-1], grid[::-1])
        hidden = mixed[:, :, 0].swapaxes(0, 1) + dense(f"layers.{index}.skip", hidden)
        hidden = gelu(hidden) if index < 2 else hidden
    expected = dense("output", gelu(dense("head", hidden))).reshape(1, -1, 3)
    np.testing.assert_allclose(evaluate(sizes, weights, field[None], places), expected, atol=2e-5)


def test_the_usual_modes_shrink_to_fit_a_small_grid():
    assert settle_modes(None, (64, 64), "field") == (12, 12)
    assert settle_modes(None, (9, 9), "field") == (4, 5)
    assert settle_modes(None, (1, 2), "field") == (1, 2)


def test_modes_that_the_user_asks_for_are_taken_or_refused():
    assert settle_modes((16,), (33, 48), "field") == (16, 16)
    assert settle_modes((16, 25), (33, 48), "field") == (16, 25)
    with pytest.raises(InputError, match=r"modes is 17, .* 33 x 48 grid holds at most 16,25"):
        settle_modes((17,), (33, 48), "field")
    with pytest.raises(InputError, match="one for each axis"):
        settle_modes((2, 2, 2), (33, 48), "field")
