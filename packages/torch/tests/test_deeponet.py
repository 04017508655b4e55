import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_toys import SMALL, fit, layout, needs_gpu, relative_error, toy

import uq_core as uq
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Quantity
from uq_core.data.layout import InputFields
from uq_core.data.scaling import FieldScaling
from uq_core.protocols import ModelState
from uq_core.runtime import disk_arrays as scratch
from uq_core.runtime.checkpoint import Checkpoint
from uq_core.runtime.progress import Progress
from uq_torch import sampling, steps, targets, training
from uq_torch.backend import TorchBackend
from uq_torch.features import hysteresis
from uq_torch.network import DeepONet
from uq_torch.options import TorchOptions
from uq_torch.plugin import PAPER

PLAIN = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/plain_deeponet.py"))


@pytest.mark.parametrize(
    ("shape", "options", "count"),
    [
        ((7, 12), {}, 1_590_273),
        ((90, 1), {"cell": "lstm", "trunk": (512, 512, 512)}, 2_502_913),
        ((101, 1), {"trunk": (128, 128, 128), "activation": "tanh"}, 1_450_113),
    ],
)
def test_the_published_networks_have_the_published_sizes(shape, options, count):
    network = DeepONet(layout(*shape), TorchOptions(**PAPER | options))
    assert sum(value.numel() for value in network.parameters()) == count


@pytest.mark.parametrize("cache_bytes", [0, 3000, 2**20])
@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_the_tuned_path_equals_the_plain_one_within_any_cache(cell, cache_bytes, monkeypatch):
    monkeypatch.setitem(sampling._ACTIVATIONS, "cpu", 800)
    monkeypatch.setitem(sampling._DRAWS, "cpu", 100)
    options = TorchOptions(**PAPER | SMALL | {"hidden": 8, "cell": cell})
    network, inputs = DeepONet(layout(), options), torch.randn(5, 5, 2)
    sampler = sampling.FrozenDropout.drawn(network, 5, 0, cache_bytes)
    with torch.no_grad():
        units = torch.tensor([0, 1, 0]).double()[:, None, None].expand(3, 42, 1)
        sampler.moments(inputs[:1], *units)
        for history, *ours in zip(inputs, *sampler.moments(inputs, *units), strict=True):
            plain = PLAIN["plain_moments"](network, history, sampler.masks)
            torch.testing.assert_close(torch.stack(ours)[..., 0].float(), torch.stack(plain))
    cached = sum(basis.nbytes for basis in sampler._bases.values())
    assert min(cache_bytes, 1) <= cached <= cache_bytes


def test_threads_give_the_same_moments_and_leave_torch_as_it_was(monkeypatch):
    monkeypatch.setitem(sampling._ACTIVATIONS, "cpu", 400)
    model, inputs, before = fit().model, toy(70).inputs, torch.get_num_threads()
    try:
        predictions = []
        for threads in (1, 3):
            torch.set_num_threads(threads)
            predictions.append(model.predict(inputs))
        with ThreadPoolExecutor(1) as later:
            assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    np.testing.assert_allclose(predictions[0].scale, predictions[1].scale, atol=1e-6)
    np.testing.assert_allclose(predictions[0].mean, predictions[1].mean, atol=1e-6)


def test_a_step_in_blocks_of_points_has_the_plain_gradient(monkeypatch):
    monkeypatch.setitem(steps.POINT_BLOCK, "cpu", 10)
    network = DeepONet(layout(), TorchOptions(**PAPER | SMALL | {"hidden": 8, "dropout": 1e-12}))
    inputs, truths = torch.randn(3, 5, 2), torch.randn(3, 42, 1)
    loss = steps.BatchLoss(network, torch.ones(42, 1), "mse")
    loss(inputs, [], truths, torch.ones(3), None, torch.Generator()).backward()
    fields = torch.stack([PLAIN["plain_field"](network, at, [1] * 3, [1] * 2) for at in inputs])
    expected = torch.autograd.grad((fields - truths[..., 0]).square().mean(), network.parameters())
    torch.testing.assert_close([value.grad for value in network.parameters()], list(expected))


@pytest.mark.parametrize(
    "options", [{"fourier": 2}, {"cell": "lstm", "basis": "pod", "patch": 2, "loss": "relative"}]
)
def test_it_learns_a_nonlinear_operator_that_ridge_regression_cannot(options):
    model = fit(epochs=70, learning_rate=0.02, dropout=0.01, **options).model
    assert relative_error(model, toy(seed=1)) < 0.15  # the best linear model leaves 0.6


def test_a_field_branch_learns_from_input_fields():
    inputs = np.random.default_rng(0).standard_normal((400, 1, 1, 1)) * np.ones((6, 7, 1))
    fields = Fields.from_array(np.sin(inputs).reshape(400, 42, 1))
    samples = Samples(
        replace(layout(), inputs=InputFields((Quantity("a"),), (6, 7))), inputs, fields
    )
    assert relative_error(fit(samples, epochs=40, learning_rate=0.02).model, samples) < 0.15


def test_a_learned_scale_finds_where_the_noise_is():
    samples = toy(600)
    noisy = (samples.inputs[:, -1, 1] > 0)[:, None, None]
    noise = np.where(noisy, 0.5, 0.02) * np.random.default_rng(1).standard_normal((600, 42, 1))
    samples = replace(samples, targets=Fields.from_array(samples.targets.read() + noise))
    model = fit(samples, epochs=40, learning_rate=0.02, scale="learned").model
    scale = TorchBackend().restore(model.state(), layout(), "cpu").predict(samples.inputs).scale
    assert scale[noisy.ravel()].mean() > 2.5 * scale[~noisy.ravel()].mean()


def test_a_learned_scale_widens_for_inputs_that_were_rare_in_training():
    """The errors on training samples say nothing of these, so the rival must."""
    model = fit(toy(600), epochs=40, learning_rate=0.02, scale="learned").model
    model = TorchBackend().restore(model.state(), layout(), "cpu")
    usual = toy(200, seed=1).inputs
    rare = usual.mean() + 3 * (usual - usual.mean())

    def widening(own):
        return own.predict(rare).scale.mean() / own.predict(usual).scale.mean()

    assert widening(model) > 1.25 * widening(replace(model, rival=None))


def test_a_learned_scale_that_was_saved_without_a_rival_is_the_second_networks_own():
    samples = toy()
    model = fit(samples, scale="learned").model
    earlier = TorchBackend().restore(replace(model, rival=None).state(), layout(), "cpu")
    own = np.exp(model.log_error.predict_point(samples.inputs)) * model.base.fields.spread
    np.testing.assert_allclose(earlier.predict(samples.inputs).scale, own)


def test_a_stop_operator_is_the_stress_in_a_perfectly_plastic_spring():
    path = np.float32([0, 0.3, 2, 1.75, -3, -2.5]).reshape(1, -1, 1)
    (wide, narrow), (slip, _) = (part[0].T for part in hysteresis(path, octaves=2))
    np.testing.assert_allclose(wide, [0, 0.3, 1, 0.75, -1, -0.5])
    np.testing.assert_allclose(narrow, [0, 0.6, 1, 0.5, -1, 0])
    np.testing.assert_allclose(np.expm1(slip), [0, 0, 1, 1, 4, 4], rtol=1e-6)


def test_stop_operators_carry_the_memory_that_the_last_step_lacks():
    paths = np.random.default_rng(0).standard_normal((500, 5, 2)).cumsum(axis=1)
    length = np.abs(np.diff(paths[..., 0])).sum(axis=1)
    fields = np.log1p(length)[:, None, None] * np.ones((42, 1))
    samples = Samples(layout(), paths, Fields.from_array(fields))
    options = {"recent": 1, "epochs": 30, "learning_rate": 0.02, "basis": "pod"}
    blind, informed = (fit(samples, hysteresis=octaves, **options).model for octaves in (0, 5))
    assert relative_error(informed, samples) < relative_error(blind, samples) / 4


@pytest.mark.parametrize("basis", ["trunk", "pod"])
def test_draws_are_frozen_and_reduce_to_the_prediction(basis):
    model, inputs = fit(basis=basis, epochs=20, learning_rate=0.02).model, toy(9, seed=1).inputs
    whole, state = model.predict(inputs), torch.get_rng_state()
    drawn = uq.MonteCarlo(model).predict(inputs[::-1])
    drawn = replace(drawn, scale=np.hypot(drawn.scale, model.error))
    for again in (drawn, model.predict(inputs[::-1])):
        np.testing.assert_allclose(again.mean[::-1], whole.mean, atol=1e-6)
        np.testing.assert_allclose(again.scale[::-1], whole.scale, atol=1e-6)
    np.testing.assert_allclose(model.predict(inputs[4:5]).scale, whole.scale[4:5], atol=1e-6)
    assert torch.equal(state, torch.get_rng_state())


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    class Interrupting(Progress):
        @contextmanager
        def task(self, name, total):
            epochs = []

            def advance(done):
                epochs.append(done)
                if sum(epochs) == 2:
                    raise KeyboardInterrupt

            yield advance

    class Listening(Progress):
        def say(self, message):
            said.append(message)

    monkeypatch.setattr(training, "SAVE_EVERY_SECONDS", 0)
    slot, said = Checkpoint(tmp_path / "slot"), []
    with pytest.raises(KeyboardInterrupt):
        fit(context={"checkpoint": slot, "progress": Interrupting()}, epochs=5)
    resumed = fit(context={"checkpoint": slot, "progress": Listening()}, epochs=5)
    unbroken = fit(epochs=5)
    assert said == ["Resuming after epoch 2."]
    assert resumed.curves == unbroken.curves
    np.testing.assert_equal(resumed.model.state().arrays, unbroken.model.state().arrays)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])]
)
@pytest.mark.parametrize("options", [{"points": 0}, {"basis": "pod", "scale": "learned"}])
def test_training_from_disk_gives_the_same_model(device, options, monkeypatch):
    resident = fit(context={"device": device}, **options).model.state().arrays
    monkeypatch.setattr(scratch, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(targets, "_SHARE_OF_FREE_GPU_MEMORY", 0)
    for name, array in fit(context={"device": device}, **options).model.state().arrays.items():
        np.testing.assert_allclose(array, resident[name], atol=0 if device == "cpu" else 1e-4)


def test_windows_of_points_hold_their_targets_and_favour_no_point():
    samples, cpu = toy(8), torch.device("cpu")
    scaling = FieldScaling.fit(samples.targets)
    stored = targets.scaled_fields(samples.targets, scaling, np.array([6, 7]), 20, 0, cpu)
    starts = range(stored.starts)
    points = [stored.points(start).numpy() for start in starts]
    read = stored.read([np.array([5, 2])] * len(starts), starts)
    for at, values in zip(points, read, strict=True):
        np.testing.assert_array_equal(values, scaling.apply(samples.targets)[[5, 2]][:, at])
    assert np.bincount(np.ravel(points)).tolist() == [20] * 42


def test_a_trunk_in_bf16_learns_as_well():
    model = fit(epochs=70, learning_rate=0.02, dropout=0.01, fourier=2, precision="bf16").model
    assert relative_error(model, toy(seed=1)) < 0.15


def test_training_on_noise_stops_early():
    noise = Fields.from_array(np.random.default_rng(0).standard_normal((60, 42, 1)))
    result = fit(
        replace(toy(60), targets=noise), epochs=300, patience=5, learning_rate=0.05, start="random"
    )
    assert result.details["epochs"] == result.details["best_epoch"] + 5 < 300


@pytest.mark.skipif(torch.cuda.is_available(), reason="a CUDA device is present")
def test_cuda_without_a_gpu_is_an_error():
    assert TorchBackend().choose_device("auto") == "cpu"
    with pytest.raises(uq.InputError, match="no GPU"):
        TorchBackend().choose_device("cuda")


@pytest.mark.gpu
@needs_gpu
@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize(
    "options", [{}, {"cell": "lstm", "basis": "pod", "scale": "both", "refit": True}]
)
@pytest.mark.parametrize(("trained_on", "used_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_predicts_alike_on_the_other_device(trained_on, used_on, options):
    model, inputs = fit(context={"device": trained_on}, **options).model, toy(9, seed=1).inputs
    state = model.state()
    moved = TorchBackend().restore(ModelState(state.config, state.arrays), layout(), used_on)
    np.testing.assert_allclose(moved.predict(inputs).mean, model.predict(inputs).mean, atol=1e-5)
    np.testing.assert_allclose(moved.predict(inputs).scale, model.predict(inputs).scale, atol=1e-5)


@pytest.mark.gpu
@needs_gpu
def test_training_on_cuda_is_as_accurate_as_on_the_cpu():
    options = {"epochs": 70, "learning_rate": 0.02, "dropout": 0.01}
    models = [fit(context={"device": device}, **options).model for device in ("cpu", "cuda")]
    cpu, cuda = (relative_error(model, toy(seed=1)) for model in models)
    assert cuda < 2 * cpu
