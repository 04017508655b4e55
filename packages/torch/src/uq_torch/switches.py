"""Keeps the host program's torch settings out of our work, and ours out of the host's.

Autocast and the gradient modes belong to a thread. The switches under `torch.backends` belong to
the whole process, so the first caller that needs one sets it, and the last puts it back.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from threading import Lock, RLock
from typing import Any

import torch

# For new tensors and layers, whatever defaults the host program has set.
FLOAT32_ON_CPU: dict[str, Any] = {"dtype": torch.float32, "device": "cpu"}
# Held by whichever thread has seeded torch's own random generator.
GLOBAL_GENERATOR = RLock()


@dataclass
class _Switch:
    """One setting of the process. Where callers want different values, the least one holds."""

    owner: Any
    name: str
    lock: Lock = field(default_factory=Lock)
    wanted: list[Any] = field(default_factory=list)
    hosts: Any = None

    @contextmanager
    def held_at(self, value: Any) -> Iterator[None]:
        with self.lock:
            if not self.wanted:
                self.hosts = getattr(self.owner, self.name)
            self.wanted.append(value)
            self._apply()
        try:
            yield
        finally:
            with self.lock:
                self.wanted.remove(value)
                self._apply()

    def _apply(self) -> None:
        value = min(self.wanted, default=self.hosts)
        present = getattr(self.owner, self.name)
        # "none" is full precision too. Left as it is, it goes on following the host's main switch.
        if value != present and (value, present) != ("ieee", "none"):
            setattr(self.owner, self.name, value)


_backends: Any = torch.backends
_CUDNN = _Switch(_backends.cudnn, "enabled")
_PRECISIONS = {
    device: [_Switch(owner, "fp32_precision") for owner in owners]
    for device, owners in {
        "cpu": (_backends.mkldnn.matmul, _backends.mkldnn.rnn),
        "cuda": (_backends.cuda.matmul, _backends.cudnn.rnn),
    }.items()
}


def without_cudnn() -> AbstractContextManager[None]:
    """Turn cuDNN off. `cudnn.flags` would raise if the host has set any `fp32_precision`."""
    return _CUDNN.held_at(False)


@contextmanager
def products(precision: str, device: torch.device) -> Iterator[None]:
    """Multiply float32 values in full, or on a GPU in `tf32`, whatever autocast the host is in."""
    value = "tf32" if precision == "tf32" and device.type == "cuda" else "ieee"
    with torch.autocast(device.type, enabled=False), ExitStack() as stack:
        for switch in _PRECISIONS.get(device.type, ()):
            stack.enter_context(switch.held_at(value))
        yield


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """Predict in full float32, so that a band does not depend on the device."""
    with torch.inference_mode(), products("float32", device):
        yield
