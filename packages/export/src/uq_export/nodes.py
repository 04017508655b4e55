"""The graph that is being recorded: ONNX operators, each with the shape and type of its result.

The first axis of every node counts the windows. Shapes are those for one window.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

import numpy as np
from onnx import helper

from uq_core.arrays import Array

_numbers = itertools.count()


class NotExportable(TypeError):
    """A formula did something that the graph cannot."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    operator: str
    inputs: tuple["Node | Array", ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attributes: dict[str, Any] = field(default_factory=dict)
    pointwise: bool = False  # each value depends only on those in the same place
    number: int = field(default_factory=lambda: next(_numbers))  # inputs have lower ones

    @property
    def ndim(self) -> int:
        return len(self.shape)


Value: TypeAlias = Node | Array


def integers(*values: int) -> Array:
    return np.array(values, dtype=np.int64)


def pointwise(operator: str, *inputs: Value, dtype: Any = None, **attributes: Any) -> Node:
    """The result has the type of the last input, unless `dtype` says otherwise."""
    shape = np.broadcast_shapes(*(value.shape for value in inputs))
    if any(isinstance(value, Node) and value.ndim < len(shape) for value in inputs):
        raise NotExportable("broadcasting moved the windows off the first axis")
    return Node(operator, inputs, shape, np.dtype(dtype or inputs[-1].dtype), attributes, True)


def cast(value: Value, dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    if not isinstance(value, Node):
        with np.errstate(over="ignore"):
            return np.asarray(value, dtype)
    if value.dtype == dtype:
        return value
    return pointwise("Cast", value, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))


def reshape(node: Node, shape: Sequence[int]) -> Node:
    if node.operator == "Reshape" and isinstance(node.inputs[0], Node):
        node = node.inputs[0]
    if tuple(shape) == node.shape:
        return node
    return Node("Reshape", (node, integers(-1, *shape[1:])), tuple(shape), node.dtype)


def transpose(node: Node, axes: Sequence[int]) -> Node:
    shape = tuple(node.shape[axis] for axis in axes)
    return Node("Transpose", (node,), shape, node.dtype, {"perm": list(axes)})


def reduce(operator: str, node: Node, axes: Sequence[int]) -> Node:
    """The reduced axes stay, with length 1."""
    if 0 in axes:
        raise NotExportable("a reduction mixed the windows")
    if prod(node.shape[axis] for axis in axes) == 1:
        return node
    return Node(operator, (node, integers(*axes)), resized(node.shape, axes, 1), node.dtype)


def gather(node: Node, axis: int, indices: Array) -> Node:
    if np.array_equal(indices, np.arange(node.shape[axis])):
        return node
    if axis == 0:
        raise NotExportable("an index chose among the windows")
    shape = resized(node.shape, [axis], len(indices))
    return Node("Gather", (node, indices.astype(np.int64)), shape, node.dtype, {"axis": axis})


def concatenate(values: Sequence[Value], axis: int) -> Node:
    """A constant is repeated for each window."""
    if axis == 0:
        raise NotExportable("arrays were joined along the windows")
    some = next(value for value in values if isinstance(value, Node))
    windows = Node("Shape", (some,), (1,), np.dtype(np.int64), {"end": 1})
    parts = []
    for value in values:
        if not isinstance(value, Node):
            sizes = (windows, integers(*value.shape[1:]))
            shape = Node("Concat", sizes, (value.ndim,), windows.dtype, {"axis": 0})
            value = Node("Expand", (value, shape), value.shape, value.dtype)
        parts += [value] if value.shape[axis] else []
    joined = resized(some.shape, [axis], sum(part.shape[axis] for part in parts))
    return Node("Concat", tuple(parts), joined, some.dtype, {"axis": axis})


def resized(shape: Sequence[int], axes: Sequence[int], size: int) -> tuple[int, ...]:
    return tuple(size if axis in axes else old for axis, old in enumerate(shape))


def upstream(outputs: Sequence[Node]) -> list[Node]:
    """The nodes that the outputs need, each after its own inputs."""
    found, waiting = set(outputs), list(outputs)
    while waiting:
        new = {value for value in waiting.pop().inputs if isinstance(value, Node)} - found
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node.number)
