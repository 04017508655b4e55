"""The closed-form start, the loss on coefficients, and the choice of threads."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_toys import GRID, fit, layout, relative_error, toy

from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_torch import sampling, start, training
from uq_torch.backend import TorchBackend
from uq_torch.features import offset_patterns
from uq_torch.options import TorchOptions
from uq_torch.workers import threads_for

UNTRAINED = {"epochs": 1, "learning_rate": 1e-12}
Y, X = GRID.coordinates.T


def with_fields(inputs, fields):
    return Samples(layout(*inputs.shape[1:]), inputs, Fields.from_array(fields[..., None]))


def linear(count, seed, noise=0.0):
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((count, 5, 2))
    fields = 3 + inputs[:, -1, :1] * (1 + X) + (inputs[:, 0, 1:] - inputs[:, 2, :1]) * Y
    return with_fields(inputs, fields + noise * rng.standard_normal(fields.shape))


@pytest.mark.parametrize("basis", ["trunk", "pod"])
def test_an_untrained_network_already_holds_a_linear_law(basis):
    model = fit(linear(100, 0), basis=basis, **UNTRAINED).model
    restored = TorchBackend().restore(model.state(), layout(), "cpu")
    assert relative_error(restored, linear(50, 1)) < 1e-5
    assert model.state().arrays["network.trunk.modes"].shape == (42, 1, 2)


@pytest.mark.parametrize("basis", ["trunk", "pod"])
def test_a_training_that_only_does_harm_leaves_the_start_and_its_error_as_the_scale(basis):
    samples = linear(300, 0, noise=0.1)
    unspoilt, spoilt = (fit(samples, basis=basis, **o) for o in (UNTRAINED, {"learning_rate": 1}))
    assert spoilt.details["best_epoch"] == 0
    expected, predicted = (each.model.predict(samples.inputs) for each in (unspoilt, spoilt))
    np.testing.assert_allclose(predicted.mean, expected.mean, atol=1e-6)
    assert np.median(predicted.scale) == pytest.approx(0.1, rel=0.1)


def test_the_start_carries_a_curved_response_beyond_the_training_range_but_squares_no_spike():
    def curved(levels):
        inputs = levels[:, None, None] * np.ones((5, 2))
        return with_fields(inputs, np.outer(levels + 0.1 * levels**2, 1 + X))

    model = fit(curved(np.random.default_rng(0).uniform(-1, 1, 200)), **UNTRAINED).model
    assert relative_error(model, curved(np.array([-1.8, 1.8]))) < 1e-3  # a line leaves 0.16
    far, farther = model.predict(curved(np.array([100.0, 200.0])).inputs).mean[:, 0, 0]
    assert farther / far == pytest.approx(2, rel=0.02)


def test_the_loss_on_coefficients_is_the_mean_square_of_the_scaled_fields():
    samples = toy()
    result = fit(samples, basis="pod", epochs=10, learning_rate=0.02)
    held, model = result.validation
    errors = model.predict_point(samples.inputs[held]) - samples.targets.read(held)
    expected = np.square(errors / model.fields.spread).mean()
    assert min(result.curves[0].validation) == pytest.approx(expected, rel=1e-4)


def test_the_samples_offered_for_validation_were_not_fitted():
    samples = toy()
    held = fit(samples, **UNTRAINED).validation[0]
    fields = samples.targets.read()
    fields[held] = np.random.default_rng(0).permutation(fields[held])
    options = {"start": "random", "epochs": 1}
    shuffled = replace(samples, targets=Fields.from_array(fields))
    first, second = (fit(each, **options).curves[0] for each in (samples, shuffled))
    assert first.train == pytest.approx(second.train)
    assert first.validation != pytest.approx(second.validation)


def test_the_covariance_of_few_modes_gives_the_moments_of_the_draws(monkeypatch):
    monkeypatch.setitem(sampling._ACTIVATIONS, "cpu", 100)
    model, inputs = fit(basis="pod", epochs=20, learning_rate=0.02).model, toy(70).inputs
    model = replace(model, error=None)
    quick = model.predict(inputs)
    monkeypatch.setattr(sampling, "_FEW_MODES", 0)
    drawn = model.predict(inputs)
    np.testing.assert_allclose(quick.mean, drawn.mean, atol=1e-5)
    np.testing.assert_allclose(quick.scale, drawn.scale, atol=1e-5)


def test_drift_offsets_have_each_sensors_scatter_and_spare_the_signal():
    rng = np.random.default_rng(0)
    signal, slopes, scatter = rng.standard_normal(20_000), np.array([1, 1, -2]), [0.1, 0.2, 3]
    readings = np.outer(signal, slopes) + scatter * rng.standard_normal((len(signal), 3))
    patterns = offset_patterns(readings, signal, TorchOptions(drift_noise=2))
    best = slopes / np.square(scatter)
    np.testing.assert_allclose(patterns @ best / (best @ slopes), 0, atol=0.01)
    assert np.linalg.norm(patterns[:, 2]) == pytest.approx(6, rel=0.02)


def test_drift_noise_keeps_a_model_from_leaning_on_a_sensor_that_later_steps():
    rng = np.random.default_rng(0)
    signal, wander = rng.standard_normal((2, 600, 1, 1))
    # In training, the last sensor's wandering cancels that of its neighbour.
    inputs = signal + wander * [0, 0, 0.1, 0.1] + 0.05 * rng.standard_normal((600, 5, 4))
    inputs[..., 3] -= signal[..., 0]
    inputs[..., :2] += 0.1 * rng.standard_normal((600, 1, 2))
    samples = with_fields(inputs, signal[:, 0] * (1 + X))
    stepped = replace(samples, inputs=inputs + np.array([0, 0, 0, 1]))
    plain, guarded = (fit(samples, basis="pod", drift_noise=size).model for size in (0, 3))
    assert relative_error(guarded, stepped) < relative_error(plain, stepped) / 3


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("four_threads")
@pytest.mark.parametrize(("work", "threads"), [(10**5, 1), (2**24, 2), (10**12, 4)])
def test_threads_follow_the_work_and_the_hosts_other_threads_keep_theirs(work, threads):
    with threads_for(work), ThreadPoolExecutor(1) as new:
        assert torch.get_num_threads() == threads
        assert new.submit(torch.get_num_threads).result() == 4
    assert torch.get_num_threads() == 4


@pytest.mark.usefixtures("four_threads")
def test_a_small_network_trains_on_one_thread(monkeypatch):
    seen = set()
    monkeypatch.setattr(training.Trainer, "_descend", lambda *_: seen.add(torch.get_num_threads()))
    fit(epochs=1)
    assert seen == {1}
    assert torch.get_num_threads() == 4


@pytest.mark.usefixtures("four_threads")
def test_new_threads_that_work_at_once_all_keep_the_hosts_number():
    def work(size):
        with threads_for(size):
            pass
        return torch.get_num_threads()

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(work, [1, 2**24] * 32)) == {4}


def test_a_refitted_start_is_least_squares_on_all_samples_and_is_not_offered_for_validation(
    monkeypatch,
):
    monkeypatch.setattr(start, "PENALTIES", np.array([1e-9]))
    monkeypatch.setattr(start, "_WORTH_A_PARABOLA", 0)
    samples = linear(60, 0, noise=0.5)
    result = fit(samples, basis="pod", rank=42, refit=True, **UNTRAINED)
    design, fields = (
        np.c_[samples.inputs.reshape(60, -1), np.ones(60)],
        samples.targets.read()[..., 0],
    )
    unseen = np.isin(np.arange(60), result.validation[0])
    for model, rows in ((result.model, slice(None)), (result.validation[1], ~unseen)):
        expected = design @ np.linalg.lstsq(design[rows], fields[rows])[0]
        np.testing.assert_allclose(model.predict(samples.inputs).mean[..., 0], expected, atol=1e-4)
