"""Monte Carlo dropout for any torch module.

Each call of the module gets copies of one sample, a copy a draw, under a seed of its own. So no
draw can depend on the batch, and torch's own kernels apply every kind of dropout.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from uq_core.arrays import BLOCK_VALUES, Array, blocks
from uq_core.errors import InputError
from uq_core.models import reduce_draws
from uq_core.protocols import PredictiveDistribution
from uq_torch.switches import GLOBAL_GENERATOR, without_cudnn

# Training mode only turns dropout on in these. The encoders are here because their fast path, in
# evaluation mode, skips the dropout layers inside them.
_DROPOUT_LAYERS = (
    nn.modules.dropout._DropoutNd,
    nn.MultiheadAttention,
    nn.RNNBase,
    nn.TransformerEncoder,
    nn.TransformerEncoderLayer,
)
_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "native_dropout"}
_DROPOUTS |= {"feature_dropout", "feature_alpha_dropout"}


class DropoutWatcher(TorchFunctionMode):
    """Notes which modules apply dropout in one call, however they ask torch for it."""

    def __init__(self) -> None:
        super().__init__()
        self.running: list[nn.Module] = []
        self.droppers: set[nn.Module] = set()
        self.sizes: list[int] = []  # of the input of each dropout
        self.uses_batch_statistics = False

    def enter(self, module: nn.Module, *_: Any) -> None:
        self.running.append(module)

    def leave(self, *_: Any) -> None:
        self.running.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = kwargs or {}

        def given(position: int, *names: str) -> Any:
            if position < len(args):
                return args[position]
            return next((named[name] for name in names if name in named), None)

        name = getattr(func, "__name__", "").rstrip("_")
        drops = False
        if name in _DROPOUTS:
            drops = given(1, "p") and given(2, "training", "train")
        elif name == "scaled_dot_product_attention":
            drops = given(4, "dropout_p")
        elif name == "multi_head_attention_forward":
            drops = given(10, "dropout_p") and given(13, "training")
        elif name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
            layer = self.running[-1]
            drops = isinstance(layer, nn.RNNBase) and layer.dropout > 0 and layer.num_layers > 1
        elif name == "batch_norm":
            self.uses_batch_statistics |= bool(given(5, "training"))
        if drops:
            self.droppers.add(self.running[-1])
            self.sizes.append(given(0, "input", "query").numel())
        return func(*args, **named)


@dataclass(frozen=True, eq=False)
class MonteCarloDropout:
    """Makes a module with dropout a `StochasticPredictor` and a `Predictor`.

    Results keep the shape of the module's output. The module runs on its own device, with
    everything but dropout in evaluation mode, and is left as it was found.

    Args:
        passes: the draws of each sample.
        frozen: use one set of masks for all samples. Otherwise each sample has its own, seeded by
            its values. Frozen masks differ between devices, so calibrate where you predict.
        batch: the most draws in one call of the module. It changes the masks, as `seed` does.
        call: runs the module on a batch, where `module(batch)` does not return the one tensor.
    """

    module: nn.Module
    passes: int = 30
    _: KW_ONLY
    frozen: bool = False
    seed: int = 0
    batch: int = 32
    call: Callable[[Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module):
            raise InputError(f"module is a {type(self.module).__name__}, not a torch.nn.Module.")
        for name, least, most in (("passes", 2, 10**4), ("batch", 1, 10**4), ("seed", 0, 2**63)):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and least <= int(value) <= most):
                raise InputError(f"{name} is {value}, but must be an integer, {least} to {most}.")
        for part in self.module.modules():
            compiled = hasattr(part, "_orig_mod") or part._compiled_call_impl is not None
            if compiled or isinstance(part, torch.jit.ScriptModule):
                raise InputError(
                    "The module is scripted, traced or compiled, which hides its dropout. Pass the "
                    "plain torch.nn.Module that it was made from."
                )

    def predict(self, inputs: Any) -> PredictiveDistribution:
        """The mean and the standard deviation of the draws, holding only a few at a time."""
        samples = self._tensor(inputs)
        training, groups = self._survey(samples[0])
        with _borrowed(self.module, training, samples.device):
            drawn = _on_host(self._draw(*own, group) for own in _keyed(samples) for group in groups)
            moments = [reduce_draws(islice(drawn, len(groups))) for _ in range(len(samples))]
        mean, scale = (np.stack(part) for part in zip(*moments, strict=True))
        if (scale <= 1e-14 * np.abs(mean)).all():
            raise InputError("The module's dropout does not change its output: no scale results.")
        return PredictiveDistribution(mean, scale)

    def draws(self, inputs: Any) -> Iterator[Array]:
        """Yield groups of draws, each (draws, samples, *output) in float64."""
        samples = self._tensor(inputs)
        training, groups = self._survey(samples[0])
        keyed = _keyed(samples)
        for group in groups:
            with _borrowed(self.module, training, samples.device):
                drawn = list(_on_host(self._draw(*own, group) for own in keyed))
            yield np.stack(drawn, axis=1)

    def _tensor(self, inputs: Any) -> Tensor:
        try:
            samples = inputs if isinstance(inputs, Tensor) else torch.from_numpy(np.array(inputs))
        except (TypeError, ValueError) as error:
            raise InputError(f"inputs must be one array of numbers: {error}") from None
        if samples.ndim == 0 or len(samples) == 0:
            raise InputError(f"inputs has shape {tuple(samples.shape)}, with no sample on axis 0.")
        owned = list(chain(self.module.parameters(), self.module.buffers()))
        dtypes = [t.dtype for t in owned if t.is_floating_point() and samples.is_floating_point()]
        device = (owned or [samples])[0].device
        return samples.detach().to(device, dtypes[0] if dtypes else samples.dtype)

    def _forward(self, sample: Tensor, copies: int) -> Any:
        return (self.call or self.module)(torch.stack([sample] * copies))

    def _draw(self, sample: Tensor, content: Array, group: slice) -> Tensor:
        key = hashlib.sha256(f"{self.seed} {group.start} ".encode())
        if not self.frozen:
            key.update(content.data)
        _seed(sample.device, int.from_bytes(key.digest()[:7]))
        copies = group.stop - group.start
        output = self._forward(sample, copies)
        if not isinstance(output, Tensor) or output.is_complex() or output.shape[:1] != (copies,):
            found = type(output).__name__
            if isinstance(output, Tensor):
                found = f"{output.dtype} tensor of shape {tuple(output.shape)}"
            raise InputError(
                f"For {copies} samples the module returned a {found}, but one real tensor with "
                "samples first is needed. Pick it out, as in call=lambda x: model(x)[0]."
            )
        return output.clone()  # the module may write its next output in the same place

    def _survey(self, sample: Tensor) -> tuple[set[nn.Module], list[slice]]:
        """Return the parts to put in training mode, and the draws of each call."""
        parts = list(self.module.modules())
        not_norms = {p for p in parts if not isinstance(p, nn.modules.batchnorm._NormBase)}
        trial = self._watch(sample, 2, not_norms)
        training = trial.droppers | {part for part in parts if isinstance(part, _DROPOUT_LAYERS)}
        two, three = (self._watch(sample, copies, training) for copies in (2, 3))
        if not two.sizes:
            raise InputError(
                f"{type(self.module).__name__} applies no dropout with p > 0, so its draws would "
                "all be the same. Train it with dropout, or call uq.calibrate without a scale."
            )
        if two.uses_batch_statistics:
            raise InputError(
                "The module normalises by the statistics of its batch, so samples would change "
                "each other. Use nn.BatchNorm layers with track_running_stats=True."
            )
        # A part that runs once a batch, such as a DeepONet's trunk, has one mask for all copies.
        shared = any(a == b for a, b in zip(two.sizes, three.sizes, strict=False))
        return training, list(blocks(self.passes, 1 if shared else self.batch))

    def _watch(self, sample: Tensor, copies: int, training: set[nn.Module]) -> DropoutWatcher:
        watcher = DropoutWatcher()
        with _borrowed(self.module, training, sample.device), ExitStack() as hooks:
            for part in self.module.modules():
                hooks.enter_context(part.register_forward_pre_hook(watcher.enter, prepend=True))
                hooks.enter_context(part.register_forward_hook(watcher.leave, always_call=True))
            watcher.running.append(self.module)  # `call` may go round the module's own hooks
            with watcher:
                self._forward(sample, copies)
        return watcher


def _keyed(samples: Tensor) -> list[tuple[Tensor, Array]]:
    """Pair each sample with its bytes, which come from the device in one copy."""
    content = samples.cpu().reshape(len(samples), -1).contiguous().view(torch.uint8).numpy()
    return list(zip(samples, content, strict=True))


def _on_host(outputs: Iterator[Tensor]) -> Iterator[Array]:
    """Yield each output in float64. Many are copied at once, since a copy waits for the device."""
    for first in outputs:
        gathered = [first, *islice(outputs, BLOCK_VALUES // max(first.numel(), 1))]
        ends = np.cumsum([len(output) for output in gathered])
        yield from np.split(torch.cat(gathered).cpu().double().numpy(), ends[:-1])


@contextmanager
def _borrowed(module: nn.Module, training: set[nn.Module], device: torch.device) -> Iterator[None]:
    """Put only these parts in training mode, then restore flags, buffers and random states.

    Threads take turns, since the flags and the random generator are shared.
    """
    parts = list(module.modules())
    accelerators = [] if device.type == "cpu" else [device]
    with GLOBAL_GENERATOR, torch.no_grad(), ExitStack() as stack:
        kind = device.type if accelerators else "cuda"
        stack.enter_context(torch.random.fork_rng(accelerators, device_type=kind))
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if accelerators and any(isinstance(p, nn.RNNBase) and p.dropout for p in parts):
            # cuDNN keeps a dropout state of its own, which the generator does not set.
            stack.enter_context(without_cudnn())
        flags = [part.training for part in parts]
        buffers = [dict(part._buffers) for part in parts]
        values = [(buffer, buffer.detach().clone()) for buffer in module.buffers()]
        try:
            for part in parts:
                part.training = part in training
            yield
        finally:
            for part, flag, own in zip(parts, flags, buffers, strict=True):
                part.training = flag
                part._buffers.update(own)
            for buffer, value in values:
                if buffer.layout == torch.strided and not torch.equal(buffer, value):
                    buffer.data.copy_(value)


def _seed(device: torch.device, seed: int) -> None:
    """Unlike `torch.manual_seed`, this leaves other devices alone."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)
