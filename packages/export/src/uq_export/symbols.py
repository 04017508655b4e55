"""An array that records what NumPy does to it, so that the file is made by the run's own code."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from uq_core.arrays import Array
from uq_export import nodes, operations
from uq_export.nodes import Node, NotExportable

_FUNCTIONS: dict[Any, Callable[..., Node]] = {
    np.sum: partial(operations.reduction, "ReduceSum"),
    np.mean: partial(operations.reduction, "ReduceMean"),
    np.max: partial(operations.reduction, "ReduceMax"),
    np.any: partial(operations.reduction, "ReduceMax"),
    np.fmax.reduce: partial(operations.reduction, "ReduceMax"),
    np.maximum.accumulate: partial(operations.running, "Max"),
    np.median: operations.median,
    np.minimum.accumulate: partial(operations.running, "Min"),
    np.sort: operations.sort,
    np.cumsum: operations.cumsum,
    np.diff: operations.diff,
    np.where: operations.where,
    np.concatenate: operations.concatenate,
    np.stack: operations.stack,
    np.column_stack: operations.stack,
    np.swapaxes: operations.swapaxes,
    np.einsum: operations.einsum,
}
# Written out, since runtimes lack some of these in double precision.
_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.square: lambda x: x * x,
    np.power: lambda x, exponent: x * x if exponent == 2 else np.exp(np.log(x) * exponent),
    np.log1p: lambda x: np.log(1 + x),
    np.sinh: lambda x: (np.exp(x) - np.exp(-x)) / 2,
    np.arcsinh: lambda x: np.sign(x) * np.log(np.abs(x) + np.sqrt(x * x + 1)),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.nan_to_num: lambda x: np.where(np.isnan(x), 0, x),
}


class Symbol(NDArrayOperatorsMixin):
    """Stands for an array with any number of windows, and has the shape of one with a single one.

    An operation in place gives a new symbol, as it does with Python's numbers.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self.shape = node.shape
        self.dtype = node.dtype
        self.ndim = node.ndim

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise NotExportable("the code took a branch that depends on the readings")

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise NotExportable("the code asked for the values of the readings")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            return self.__array_function__(getattr(ufunc, method), (), inputs, options)
        (out,) = options.pop("out", [None])
        if ufunc in _COMPOSED:
            result = _COMPOSED[ufunc](*inputs)
        else:
            operation = partial(operations.ufunc, ufunc.__name__)
            result = _recorded(partial(ufunc, **options), operation, *inputs)
        return result if out is None else result.astype(out.dtype)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function in _COMPOSED:
            return _COMPOSED[function](*arguments, **options)
        if function not in _FUNCTIONS:
            raise NotExportable(f"there is no operator for numpy.{function.__name__}")
        return _recorded(function, _FUNCTIONS[function], *arguments, **options)

    def __getitem__(self, key: Any) -> Any:
        return _recorded(lambda array, _: array[key], operations.index, self, key)

    def __setitem__(self, key: Any, values: "Symbol") -> None:
        self.node = operations.assign(self.node, key, values.node)

    def copy(self) -> "Symbol":
        return Symbol(self.node)

    def reshape(self, *shape: Any) -> "Symbol":
        return Symbol(nodes.reshape(self.node, _stand_in(self).reshape(*shape).shape))

    def astype(self, dtype: Any, copy: bool = True) -> "Symbol":
        return Symbol(nodes.cast(self.node, dtype))

    def recurrent(self, cell: str, weights: Array, hidden: Array, biases: Array) -> "Symbol":
        return Symbol(operations.recurrent(self.node, cell, weights, hidden, biases))

    # These bind as methods, and NumPy hands the call back to `__array_function__`.
    sum = np.sum
    mean = np.mean
    max = np.max
    any = np.any
    clip = np.clip
    swapaxes = np.swapaxes


def _recorded(
    function: Any, operation: Callable[..., Node], *arguments: Any, **options: Any
) -> Any:
    """NumPy itself works out the shape and the type of the result, on stand-ins."""
    with np.errstate(all="ignore"):
        like = np.asarray(function(*_each(_stand_in, arguments), **options))
    if prod(like.shape) == 0:  # as with the changes within a window of one step
        return like
    return Symbol(operation(like, *_each(lambda symbol: symbol.node, arguments), **options))


def _stand_in(symbol: Symbol) -> Array:
    return np.broadcast_to(np.ones((), symbol.dtype), symbol.shape)


def _each(convert: Callable[[Symbol], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_each(convert, entry) for entry in value)
    return convert(value) if isinstance(value, Symbol) else value
