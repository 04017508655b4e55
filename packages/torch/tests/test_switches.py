import torch

from uq_torch.sampling import exact_inference
from uq_torch.switches import products


def precisions():
    backends = torch.backends
    parts = (backends.cuda.matmul, backends.cudnn.rnn, backends.mkldnn.matmul)
    return [part.fp32_precision for part in parts]


def test_inference_is_in_full_precision_and_leaves_the_hosts_choice():
    with products("tf32"):
        with exact_inference():
            assert precisions() == ["ieee"] * 3
            assert not torch.backends.cudnn.enabled
        assert precisions() == ["tf32", "tf32", "ieee"]
        assert torch.backends.cudnn.enabled


def test_inference_works_when_the_host_has_asked_for_full_precision():
    with products("float32"), exact_inference():
        assert torch.is_inference_mode_enabled()


def test_the_older_switches_can_still_be_read_afterwards():
    before = torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()
    with exact_inference():
        pass
    assert (torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == before
