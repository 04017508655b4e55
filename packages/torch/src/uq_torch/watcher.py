"""Finds the dropout in a module, by watching what it asks of torch."""

from typing import Any

from torch import nn
from torch.overrides import TorchFunctionMode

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

        name, drops = getattr(func, "__name__", "").rstrip("_"), False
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
