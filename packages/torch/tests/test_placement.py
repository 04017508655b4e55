"""Every tensor is on the right device, checked with a simulated GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from simulated_gpu import simulated_gpu
from torch import nn
from torch_toys import fit, layout, toy

from uq_core.data.geometry import Quantity
from uq_core.data.layout import InputFields
from uq_core.runtime.checkpoint import Checkpoint
from uq_torch import MonteCarloDropout, sampling
from uq_torch.backend import TorchBackend

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="the tests marked gpu use the real one"),
    pytest.mark.filterwarnings("ignore:CUDA is not available"),
]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu: gpu + torch.ones(3),
        lambda gpu: (gpu * 2)[1:].numpy(),
        lambda gpu: torch.ones(3)[gpu.long()],
        lambda gpu: nn.Linear(3, 1)(gpu),
        lambda gpu: gpu.normal_(generator=torch.Generator()),
    ],
)
def test_the_simulated_gpu_refuses_what_cuda_refuses(mistake):
    with simulated_gpu():
        mistake(torch.ones(3))
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake(torch.ones(3, device="cuda"))


def input_fields(samples):
    inputs = samples.targets.read().reshape(-1, 6, 7, 1)
    kind = InputFields((Quantity("a"),), (6, 7))
    return replace(samples, layout=replace(layout(), inputs=kind), inputs=inputs)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (None, {"fourier": 1, "offset_noise": 0.1, "hysteresis": 2}),
        (None, {"head": False, "hidden": 8, "points": 0, "schedule": "plateau"}),
        (None, {"basis": "pod", "cell": "lstm", "scale": "both", "drift_noise": 1}),
        (input_fields, {"basis": "pod", "loss": "relative", "refit": True}),
    ],
)
def test_a_model_trains_resumes_and_predicts_on_the_device(change, options, tmp_path, monkeypatch):
    monkeypatch.setitem(sampling._DRAWS, "cuda", 2**12)
    samples, options = change(toy(60)) if change else toy(60), options | {"epochs": 2}
    expected = fit(samples, **options).model.predict(samples.inputs)
    context = {"device": "cuda", "checkpoint": Checkpoint(tmp_path / "slot")}
    with simulated_gpu():
        trained = fit(samples, context, **options).model
        resumed = fit(samples, context, **options | {"epochs": 3}).model
        restored = TorchBackend().restore(trained.state(), samples.layout, "cuda")
        for model in (trained, restored, resumed):
            assert getattr(model, "base", model).sampler.device.type == "cuda"
            assert np.isfinite(model.predict_point(samples.inputs)).all()
        predictions = [model.predict(samples.inputs) for model in (trained, restored)]
    for predicted in predictions:
        np.testing.assert_allclose(predicted.mean, expected.mean, atol=1e-4)
        np.testing.assert_allclose(predicted.scale, expected.scale, atol=1e-4)


def test_training_waits_for_the_device_by_the_epoch_and_not_by_the_step():
    # The cosine schedule's clipping asks torch's C++ for the device, which the simulation misses.
    waits = []
    for batch in (64, 4):
        with simulated_gpu() as gpu:
            fit(toy(60), {"device": "cuda"}, epochs=1, batch=batch, schedule="plateau")
        waits.append(gpu.waits)
    assert waits[0] == waits[1]


def test_the_adapter_waits_twice_for_a_whole_batch():
    module = nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 1))
    expected = MonteCarloDropout(module, batch=4).predict(toy(6).inputs)
    with simulated_gpu() as gpu:
        predicted = MonteCarloDropout(module.to("cuda"), batch=4).predict(toy(6).inputs)
    assert gpu.waits == 2
    np.testing.assert_allclose(predicted.scale, expected.scale)


def test_the_copy_that_is_refitted_gets_its_recurrent_weights_in_one_block(monkeypatch):
    flattened = []
    monkeypatch.setattr(nn.RNNBase, "flatten_parameters", lambda layer: flattened.append(layer))
    model = fit(toy(60), basis="pod", refit=True, epochs=1).model
    assert all(layer in flattened for layer in model.sampler.network.branch.layers)


def exhausted(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 GiB.")


@pytest.mark.parametrize("failure", [exhausted, lambda *_: torch.empty(2**60, dtype=torch.uint8)])
def test_a_full_device_names_the_setting_to_lower(failure, monkeypatch):
    samples = toy(60)
    model = fit(samples, epochs=1).model
    monkeypatch.setattr(nn.GRU, "forward", failure)
    with pytest.raises(MemoryError, match="Lower batch"):
        fit(samples, epochs=1, start="random")
    with pytest.raises(MemoryError, match="lower cache_mb"):
        model.predict(samples.inputs)
