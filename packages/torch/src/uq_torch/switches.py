"""torch's global switches, set for a while and then put back as the host program had them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch


@contextmanager
def _setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def without_cudnn() -> AbstractContextManager[None]:
    """`cudnn.flags` would raise if the host program has set any `fp32_precision`."""
    return _setting(torch.backends.cudnn, "enabled", False)


@contextmanager
def products(precision: str) -> Iterator[None]:
    """Multiply float32 values in full, or on a GPU in `tf32`, which is cuDNN's own default."""
    on_gpu, backends = "tf32" if precision == "tf32" else "ieee", torch.backends
    with (
        _setting(backends.cuda.matmul, "fp32_precision", on_gpu),
        _setting(backends.cudnn.rnn, "fp32_precision", on_gpu),  # type: ignore[attr-defined]
        _setting(backends.mkldnn.matmul, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    ):
        yield
