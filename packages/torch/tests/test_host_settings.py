"""The host program's torch settings do not change our results, and we do not change them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch_toys import fit, layout, toy

from uq_torch import MonteCarloDropout
from uq_torch.backend import TorchBackend
from uq_torch.switches import exact_inference, products, without_cudnn

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def switches():
    backends = torch.backends
    parts = (backends.cuda.matmul, backends.cudnn.rnn, backends.mkldnn.matmul, backends.mkldnn.rnn)
    return [part.fp32_precision for part in parts], backends.cudnn.enabled, torch.get_num_threads()


@contextmanager
def changed(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


HOSTS = {
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
    "float64": partial(changed, torch.set_default_dtype, torch.float64, torch.float32),
    "default device": partial(torch.device, "meta"),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "bf16 products": partial(
        changed, partial(setattr, torch.backends.mkldnn.matmul, "fp32_precision"), "bf16", "none"
    ),
}


@pytest.mark.parametrize("options", [{"fourier": 1}, {"basis": "pod", "cell": "lstm"}])
@pytest.mark.parametrize("host", HOSTS)
def test_the_hosts_settings_change_neither_training_nor_prediction(host, options):
    samples, options = toy(60), options | {"epochs": 2, "offset_noise": 0.1}
    expected = fit(samples, **options).model.predict(samples.inputs)
    with HOSTS[host]():
        before = switches()
        model = TorchBackend().restore(fit(samples, **options).model.state(), layout(), "cpu")
        inside = model.predict(samples.inputs)
        assert switches() == before
    for predicted in (inside, model.predict(samples.inputs)):
        np.testing.assert_array_equal(predicted.mean, expected.mean)
        np.testing.assert_array_equal(predicted.scale, expected.scale)


def adapter():
    return MonteCarloDropout(nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 1)).eval())


@pytest.mark.parametrize("host", HOSTS)
def test_the_hosts_settings_do_not_change_the_adapters_draws(host):
    model, inputs = adapter(), toy(4).inputs
    expected = model.predict(inputs)
    with HOSTS[host]():
        np.testing.assert_array_equal(model.predict(inputs).scale, expected.scale)


@pytest.mark.parametrize("make", [adapter, lambda: fit(toy(60)).model])
def test_concurrent_predictions_agree_and_leave_the_process_as_it_was(make):
    model, inputs = make(), toy(20).inputs
    expected, before, state = model.predict(inputs), switches(), torch.get_rng_state()
    with ThreadPoolExecutor(6) as pool:
        for predicted in pool.map(model.predict, [inputs] * 24):
            np.testing.assert_array_equal(predicted.scale, expected.scale)
    assert switches() == before
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("hold", [partial(exact_inference, CUDA), without_cudnn])
def test_a_switch_holds_until_the_last_of_overlapping_callers_leaves(hold):
    before = switches()
    with ThreadPoolExecutor(1) as other:
        first, second = hold(), hold()
        other.submit(first.__enter__).result()
        with second:
            held = switches()
            other.submit(first.__exit__, None, None, None).result()
            assert switches() == held != before
    assert switches() == before


def test_prediction_keeps_cudnn_and_outranks_a_training_in_tf32():
    before = torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()
    with products("tf32", CUDA):
        with exact_inference(CUDA):
            assert switches()[0][:2] == ["ieee", "ieee"]
            assert torch.backends.cudnn.enabled
        assert switches()[0][:2] == ["tf32", "tf32"]
    assert (torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == before


def test_prediction_on_a_cpu_touches_no_switch():
    before = switches()
    with exact_inference(CPU):
        assert switches() == before
