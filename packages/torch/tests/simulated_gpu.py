"""A stand-in for a GPU on a machine that has none, which keeps CUDA's rules on real values.

The values stay in the host's memory. A storage that was sent to `cuda`, or was computed from one
that was, is tagged. Its tensors then report that device, refuse to mix with the host's, and refuse
to become NumPy arrays. This finds misplaced tensors. It says nothing about CUDA's kernels.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "equal"}
ACROSS_DEVICES = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


class Generator(torch.Generator):
    """Remembers the device that it was made for."""

    def __new__(cls, device="cpu"):
        made = super().__new__(cls)
        made.place = CUDA if torch.device(device).type == "cuda" else CPU
        return made

    def __init__(self, device="cpu"):
        pass

    @property
    def device(self):
        return self.place


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def placed(tensor, gpu):
    tensor.untyped_storage().on_gpu = gpu
    return tensor


class SimulatedGpu(TorchFunctionMode):
    """`waits` counts the calls at which the host would wait for the device."""

    waits = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__" and func.__self__.__name__ == "device":
            return CUDA if on_gpu(args[0]) else CPU
        if name in ("__get__", "_parse_to", "device", "backward"):
            return self._unchecked(func, args, kwargs)
        if name in ("to", "cpu"):
            return self._moved(func, args, kwargs)
        given = tree_leaves((args, kwargs))
        tensors = [value for value in given if isinstance(value, Tensor)]
        gpu = any(map(on_gpu, tensors))
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__"):
            if any(map(on_gpu, filter(torch.is_tensor, tree_leaves(args[1])))) > on_gpu(args[0]):
                raise RuntimeError("indices should be on the cpu or the indexed tensor's device")
        elif gpu and name not in ACROSS_DEVICES and any(t.ndim and not on_gpu(t) for t in tensors):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        self.waits += gpu and name in READS
        if kwargs.get("device") is not None:
            gpu, kwargs = names_gpu(kwargs["device"]), kwargs | {"device": CPU}
        if kwargs.get("generator") is not None and names_gpu(kwargs["generator"].device) != gpu:
            raise RuntimeError(f"{name}: the generator is on another device")
        result = func(*args, **kwargs)
        for made in filter(torch.is_tensor, tree_leaves(result)):
            if not any(made.untyped_storage() is t.untyped_storage() for t in tensors):
                placed(made, gpu)
        return result

    def _unchecked(self, func, args, kwargs):
        result = func(*args, **kwargs)
        if (
            getattr(getattr(func, "__self__", None), "__name__", "") == "grad"
            and result is not None
        ):
            placed(result, on_gpu(args[0]))  # autograd runs below this mode
        return result

    def _moved(self, func, args, kwargs):
        named = [v for v in tree_leaves((args, kwargs)) if isinstance(v, str | torch.device)]
        named += [CUDA if on_gpu(like) else CPU for like in args[1:] if isinstance(like, Tensor)]
        before = on_gpu(args[0])
        after = names_gpu(named[0]) if named else before and func.__name__ != "cpu"
        args, kwargs = tree_map(lambda value: CPU if names_gpu(value) else value, (args, kwargs))
        result = func(*args, **kwargs)
        self.waits += before > after
        return placed(result if before == after else result.clone(), after)


@contextmanager
def simulated_gpu():
    """Make `cuda` usable in this thread."""
    cuda = {
        "mem_get_info": lambda device: (2**34, 2**34),
        "get_rng_state": lambda device: torch.get_rng_state(),
        "set_rng_state": lambda state, device: None,  # dropout draws from the host's generator
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(torch, "Generator", Generator))
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        yield stack.enter_context(SimulatedGpu())
