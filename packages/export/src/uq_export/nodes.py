"""The graph that is being recorded: ONNX operators, each with the shape and type of its result.

The first axis of every node counts the windows. Shapes are those for one window.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from onnx import helper

from uq_core.arrays import Array

OPSET = 18  # of ONNX 1.13, so that older runtimes can open the file
EMBEDDED = "Embedded"  # the operator of a node that is a whole model, its attribute `model`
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
_chosen: WeakKeyDictionary[Node, dict[tuple[int, bytes], Node]] = WeakKeyDictionary()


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


def gather(node: Node, axis: int, indices: Array) -> Node:
    axis %= node.ndim
    if np.array_equal(indices, np.arange(node.shape[axis])):
        return node
    if axis == 0:
        raise NotExportable("an index chose among the windows")
    shape = resized(node.shape, [axis], len(indices))
    return Node("Gather", (node, indices.astype(np.int64)), shape, node.dtype, {"axis": axis})


def choose(node: Node, axis: int, indices: Array) -> Node:
    """As `gather`, but computes only the chosen points, unless a step needs the whole field.

    The choice moves back through each operator that treats points separately, and ends in the
    constants. The mean and the limits share their arithmetic, and so do their chosen parts.
    """
    if np.array_equal(indices, np.arange(node.shape[axis])):
        return node
    if node.shape[axis] == 1:  # its one value is repeated, which broadcasting would not do
        return gather(node, axis, indices)
    known = _chosen.setdefault(node, {})
    key = (axis, indices.tobytes())
    if key not in known:
        moved = _moved_back(node, axis, indices)
        if moved is None:  # kept out of `known`, where it would keep its own key alive
            return gather(node, axis, indices)
        known[key] = moved
    return known[key]


def _moved_back(node: Node, axis: int, indices: Array) -> Node | None:
    shape = resized(node.shape, [axis], len(indices))
    back = axis - node.ndim

    def part(value: Value) -> Value:
        if value.ndim < -back or value.shape[back] == 1:
            return value
        if isinstance(value, Node):
            return choose(value, value.ndim + back, indices)
        return value.take(indices, back)

    if node.pointwise:
        inputs = tuple(map(part, node.inputs))
    elif node.operator == "MatMul" and back == -1:
        inputs = (node.inputs[0], part(node.inputs[1]))
    elif node.operator == "Gather" and node.attributes["axis"] == axis:
        inputs = (node.inputs[0], np.asarray(node.inputs[1])[indices])
    elif node.operator.startswith("Reduce") and axis not in np.asarray(node.inputs[1]):
        inputs = (part(node.inputs[0]), node.inputs[1])
    elif node.operator == "Reshape" and node.inputs[0].shape[-1] == prod(node.shape[axis:]):
        source = node.inputs[0]
        assert isinstance(source, Node)
        inner = prod(node.shape[axis + 1 :])
        flat = (indices[:, None] * inner + np.arange(inner)).ravel()
        return reshape(choose(source, source.ndim - 1, flat), shape)
    else:
        return None
    return Node(node.operator, inputs, shape, node.dtype, node.attributes, node.pointwise)


def resized(shape: Sequence[int], axes: Sequence[int], size: int) -> tuple[int, ...]:
    return tuple(size if axis in axes else old for axis, old in enumerate(shape))


def upstream(outputs: Sequence[Node]) -> list[Node]:
    """The nodes that the outputs need, each after its own inputs."""
    found = set(outputs)
    waiting = list(outputs)
    while waiting:
        new = {value for value in waiting.pop().inputs if isinstance(value, Node)} - found
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node.number)
