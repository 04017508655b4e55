"""Choosing some points of a field by computing only those.

A selection moves back through each operator that treats points separately, and ends in the
constants. A file for a few points is then small and quick, unless a step needs the whole field.
"""

from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from uq_core.arrays import Array
from uq_export import nodes
from uq_export.nodes import Node, Value

_chosen: WeakKeyDictionary[Node, dict[tuple[int, bytes], Node]] = WeakKeyDictionary()


def choose(node: Node, axis: int, indices: Array) -> Node:
    """As `nodes.gather`. The mean and the limits share their arithmetic, and so do their parts."""
    if np.array_equal(indices, np.arange(node.shape[axis])):
        return node
    if node.shape[axis] == 1:  # its one value is repeated, which broadcasting would not do
        return nodes.gather(node, axis, indices)
    known, key = _chosen.setdefault(node, {}), (axis, indices.tobytes())
    if key not in known:
        moved = _moved_back(node, axis, indices)
        if moved is None:  # kept out of `known`, where it would keep its own key alive
            return nodes.gather(node, axis, indices)
        known[key] = moved
    return known[key]


def _moved_back(node: Node, axis: int, indices: Array) -> Node | None:
    shape, back = nodes.resized(node.shape, [axis], len(indices)), axis - node.ndim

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
        source, inner = node.inputs[0], prod(node.shape[axis + 1 :])
        assert isinstance(source, Node)
        flat = (indices[:, None] * inner + np.arange(inner)).ravel()
        return nodes.reshape(choose(source, source.ndim - 1, flat), shape)
    else:
        return None
    return Node(node.operator, inputs, shape, node.dtype, node.attributes, node.pointwise)
