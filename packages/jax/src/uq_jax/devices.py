"""Where and how precisely JAX computes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from uq_core.errors import InputError

# A GPU would otherwise round the factors to 10 bits, and a band calibrated on one device would
# not hold on another.
_precision = ContextVar("precision", default="float32")

# XLA leaves the upper half of AVX-512 registers idle unless asked. Other hardware ignores this.
jit = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


def matmul(left: ArrayLike, right: ArrayLike) -> jax.Array:
    return jnp.matmul(left, right, precision=_precision.get())


@contextmanager
def products(precision: str) -> Iterator[None]:
    """Trace matrix products in `float32` or `tf32`."""
    token = _precision.set({"tf32": "tensorfloat32"}.get(precision, precision))
    try:
        yield
    finally:
        _precision.reset(token)


def _devices(platform: str) -> list[jax.Device]:
    # JAX reads this when it first looks for devices, and would otherwise claim 75% of the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:
        return []


def choose_device(request: str) -> str:
    """Turn `auto`, `cpu` or `cuda` into `cpu` or `cuda`."""
    if request == "auto":
        request = "cuda" if _devices("cuda") else "cpu"
    find_device(request)
    return request


def find_device(name: str) -> jax.Device:
    if name not in ("cpu", "cuda"):
        raise InputError(f"The device is '{name}', but must be auto, cpu or cuda.")
    if found := _devices(name):
        return found[0]
    if name == "cuda":
        raise InputError(
            "The device is 'cuda', but JAX finds no CUDA GPU. Use --device cpu, or install "
            "the project's `jax-cuda` extra on a machine with an NVIDIA GPU."
        )
    raise InputError("The device is 'cpu', but JAX cannot use it. Add cpu to JAX_PLATFORMS.")
