"""Where JAX computes."""

import os
import warnings
from functools import cache, partial

import jax

from uq_core.errors import InputError

# XLA leaves the upper half of AVX-512 registers idle unless asked. Other hardware ignores this.
jit = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


@cache
def _start_failure() -> str:
    """Start JAX's platforms, and return its reason if one of them fails.

    JAX raises this only once. It keeps the platforms that had started, and the CPU is the first.
    """
    try:
        jax.local_devices()
    except RuntimeError as error:
        return str(error)
    return ""


def _devices(platform: str) -> list[jax.Device]:
    # JAX reads this when it first looks for devices, and would otherwise claim 75% of the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    _start_failure()
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:
        return []


def choose_device(request: str) -> str:
    """Turn `auto`, `cpu` or `cuda` into `cpu` or `cuda`."""
    name = ("cuda" if _devices("cuda") else "cpu") if request == "auto" else request
    find_device(name)
    if request == "auto" and name == "cpu" and _start_failure():
        warnings.warn(
            f"Using the CPU, because JAX could not start its accelerator: {_start_failure()}",
            stacklevel=2,
        )
    return name


def find_device(name: str) -> jax.Device:
    """This process's first device of the kind `cpu` or `cuda`."""
    if name not in ("cpu", "cuda"):
        raise InputError(f"The device is '{name}', but must be auto, cpu or cuda.")
    if found := _devices(name):
        return found[0]
    if _start_failure():
        advice = "Repair the driver, or use --device cpu"
        raise InputError(
            f"The device is '{name}', but JAX could not start it: {_start_failure()}. "
            f"{advice if name == 'cuda' else 'Set JAX_PLATFORMS=cpu'}."
        )
    if name == "cuda":
        raise InputError(
            "The device is 'cuda', but JAX finds no CUDA GPU. Use --device cpu, or install "
            "the project's `jax-cuda` extra on a machine with an NVIDIA GPU."
        )
    raise InputError("The device is 'cpu', but JAX cannot use it. Add cpu to JAX_PLATFORMS.")
