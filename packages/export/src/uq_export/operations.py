"""NumPy's functions as ONNX operators.

Each takes nodes and constants in place of arrays, and NumPy's own result for one window, `like`,
whose shape and type it must match.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from uq_core.arrays import Array
from uq_export import nodes
from uq_export.nodes import Node, NotExportable, Value, cast, integers, pointwise, resized

ARITHMETIC = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg"},
    **{"absolute": "Abs", "maximum": "Max", "minimum": "Min", "reciprocal": "Reciprocal"},
    **{"sqrt": "Sqrt", "exp": "Exp", "log": "Log", "tanh": "Tanh", "erf": "Erf", "sign": "Sign"},
    **{"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not"},
}
COMPARISONS = {
    **{"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"},
    **{"greater": "Greater", "greater_equal": "GreaterOrEqual"},
}


def ufunc(name: str, like: Array, *inputs: Value) -> Node:
    if name == "matmul":
        if min(value.ndim for value in inputs) < 2 or inputs[0].ndim < like.ndim:
            raise NotExportable("a matrix product moved the windows off the first axis")
        return Node("MatMul", tuple(cast(v, like.dtype) for v in inputs), like.shape, like.dtype)
    if name in COMPARISONS:
        common = np.result_type(*(getattr(value, "dtype", value) for value in inputs))
        return pointwise(COMPARISONS[name], *(cast(v, common) for v in inputs), dtype=bool)
    if name not in ARITHMETIC:
        raise NotExportable(f"there is no operator for numpy.{name}")
    return pointwise(ARITHMETIC[name], *(cast(value, like.dtype) for value in inputs))


def where(like: Array, condition: Value, chosen: Value, other: Value) -> Node:
    choices = (cast(value, like.dtype) for value in (chosen, other))
    return pointwise("Where", cast(condition, bool), *choices)


def reduction(
    operator: str,
    like: Array,
    node: Node,
    axis: Any,
    keepdims: bool = False,
    initial: Any = None,
    where: Array | None = None,
) -> Node:
    """`initial` is for maxima, and `where` for sums."""
    # Runtimes reduce floating-point numbers, but not all of them truth values or long integers.
    node = cast(node, like.dtype if like.dtype.kind == "f" else np.float32)
    if where is not None:
        node = pointwise("Where", where, node, cast(np.array(0), node.dtype))
    axes = normalize_axis_tuple(axis, node.ndim)
    if 0 in axes:
        raise NotExportable("a reduction mixed the windows")
    if prod(node.shape[at] for at in axes) != 1:
        node = Node(operator, (node, integers(*axes)), resized(node.shape, axes, 1), node.dtype)
    if initial is not None:
        node = pointwise("Max", node, cast(initial, node.dtype))
    return cast(nodes.reshape(node, like.shape), like.dtype)


def median(like: Array, node: Node, axis: int, keepdims: bool = False) -> Node:
    axis %= node.ndim
    size = node.shape[axis]
    half = resized(node.shape, [axis], size // 2 + 1)
    largest = Node("TopK", (node, integers(half[axis])), half, node.dtype, {"axis": axis})
    middle = nodes.gather(largest, axis, np.unique([(size - 1) // 2, size // 2]))
    return reduction("ReduceMean", like, middle, axis)


def sort(like: Array, node: Node, axis: int = -1) -> Node:
    inputs = (node, integers(node.shape[axis]))
    return Node("TopK", inputs, like.shape, like.dtype, {"axis": axis, "largest": 0})


def cumsum(like: Array, node: Node, axis: int) -> Node:
    inputs = (cast(node, like.dtype), np.array(axis, np.int64))
    return Node("CumSum", inputs, like.shape, like.dtype)


def running(operator: str, like: Array, node: Node, axis: int) -> Node:
    """Each round doubles the number of earlier values that a value has been compared with."""
    places = np.arange(node.shape[axis])
    reach = 1
    while reach < len(places):
        node = pointwise(operator, node, nodes.gather(node, axis, np.maximum(places - reach, 0)))
        reach *= 2
    return node


def diff(like: Array, node: Node, axis: int) -> Node:
    places = np.arange(node.shape[axis])
    return pointwise("Sub", *(nodes.gather(node, axis, at) for at in (places[1:], places[:-1])))


def concatenate(like: Array, values: Sequence[Value], axis: int) -> Node:
    """A constant is repeated for each window."""
    axis %= like.ndim
    if axis == 0:
        raise NotExportable("arrays were joined along the windows")
    values = [cast(value, like.dtype) for value in values]
    some = next(value for value in values if isinstance(value, Node))
    windows = Node("Shape", (some,), (1,), np.dtype(np.int64), {"end": 1})
    parts = []
    for value in values:
        if not isinstance(value, Node):
            sizes = (windows, integers(*value.shape[1:]))
            shape = Node("Concat", sizes, (value.ndim,), windows.dtype, {"axis": 0})
            value = Node("Expand", (value, shape), value.shape, value.dtype)
        if value.shape[axis]:
            parts.append(value)
    return Node("Concat", tuple(parts), like.shape, like.dtype, {"axis": axis})


def stack(like: Array, values: Sequence[Value], axis: int = 1) -> Node:
    shape = resized(like.shape, [axis % like.ndim], 1)
    columns = [nodes.reshape(v, shape) if isinstance(v, Node) else v.reshape(shape) for v in values]
    return concatenate(like, columns, axis)


def swapaxes(like: Array, node: Node, first: int, second: int) -> Node:
    axes = list(range(node.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    if axes[0] != 0:
        raise NotExportable("a transpose moved the windows off the first axis")
    return nodes.transpose(node, axes)


def einsum(like: Array, equation: str, *values: Value) -> Node:
    inputs = tuple(cast(value, like.dtype) for value in values)
    return Node("Einsum", inputs, like.shape, like.dtype, {"equation": equation})


def index(like: Array, node: Node, key: Any) -> Node:
    """Slices, numbers, new axes, and a flat array of indices, or two for the last two axes."""
    keys = [entry for entry in (key if isinstance(key, tuple) else (key,)) if entry is not None]
    if sum(isinstance(entry, np.ndarray) for entry in keys) == 2:
        points, channels = _pairs(key)
        chosen = nodes.choose(node, node.ndim - 2, points)
        flat = nodes.reshape(chosen, (*like.shape[:-1], len(points) * node.shape[-1]))
        return nodes.gather(flat, flat.ndim - 1, np.arange(len(points)) * node.shape[-1] + channels)
    axis = 0
    for entry in keys:
        if entry is Ellipsis:
            axis += node.ndim - len(keys) + 1
            continue
        indices = np.arange(node.shape[axis])[entry].reshape(-1)
        take = nodes.choose if isinstance(entry, np.ndarray) else nodes.gather
        node = take(node, axis, indices)
        axis += 1
    return nodes.reshape(node, like.shape)


def assign(node: Node, key: Any, values: Node) -> Node:
    """The node after `node[..., points, channels] = values`."""
    numbers = np.full(node.shape[-2:], -1)
    numbers[_pairs(key)] = np.arange(values.shape[-1])
    spread = nodes.gather(cast(values, node.dtype), values.ndim - 1, numbers.clip(min=0).ravel())
    return pointwise("Where", numbers >= 0, nodes.reshape(spread, node.shape), node)


def _pairs(key: Any) -> tuple[Array, Array]:
    if not (isinstance(key, tuple) and len(key) == 3 and key[0] is Ellipsis):
        raise NotExportable("values were chosen or set otherwise than by [..., points, channels]")
    return key[1:]


def recurrent(node: Node, cell: str, weights: Array, hidden: Array, biases: Array) -> Node:
    samples, steps, _ = node.shape
    units = hidden.shape[1]
    attributes = {"hidden_size": units} | ({"linear_before_reset": 1} if cell == "gru" else {})
    inputs = (nodes.transpose(node, (1, 0, 2)), weights[None], hidden[None], biases[None])
    states = Node(cell.upper(), inputs, (steps, 1, samples, units), node.dtype, attributes)
    return nodes.reshape(nodes.transpose(states, (2, 1, 0, 3)), (samples, steps, units))
