"""From recorded nodes to the bytes of an ONNX file."""

import hashlib
from collections.abc import Mapping
from importlib.metadata import version

import numpy as np
import onnx
from onnx import helper, numpy_helper

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_export.nodes import Node, upstream

PRODUCER = "uq export"
OPSET, IR_VERSION = 18, 8  # of ONNX 1.13, so that older runtimes can open the file
MOST_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the nodes and the metadata


def serialised(source: Node, outputs: Mapping[str, Node], metadata: Mapping[str, str]) -> bytes:
    """`source` is the input, whose operator is its name."""
    constants: dict[str, Array] = {}

    def name_of(value: Node | Array) -> str:
        if isinstance(value, Node):
            return source.operator if value is source else f"{value.operator}_{places[value]}"
        values = np.asarray(value, order="C")
        digest = hashlib.sha256(f"{values.dtype}{values.shape}".encode())
        digest.update(values.reshape(-1).data)
        constants[name := f"constant_{digest.hexdigest()[:16]}"] = values
        return name

    places = {node: at for at, node in enumerate(upstream(list(outputs.values())))}
    operators = [
        helper.make_node(
            node.operator,
            list(map(name_of, node.inputs)),
            [name_of(node), *[f"{name_of(node)}_places"] * (node.operator == "TopK")],
            **node.attributes,
        )
        for node in places
        if node is not source
    ]
    operators += [helper.make_node("Identity", [name_of(n)], [name]) for name, n in outputs.items()]
    size = sum(values.nbytes for values in constants.values()) + sum(map(len, metadata.values()))
    if size > MOST_BYTES:
        raise InputError(
            f"The file would take {size / 1e9:.1f} GB, but one ONNX file holds at most "
            f"{MOST_BYTES / 1e9:.1f} GB. Export only the points that you need, with --at."
        )
    graph = helper.make_graph(
        operators,
        "virtual_sensor",
        [_declared(source.operator, source)],
        [_declared(name, node) for name, node in outputs.items()],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name=PRODUCER,
        producer_version=version("uq-core"),
    )
    helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


def _declared(name: str, node: Node) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(node.dtype)
    return helper.make_tensor_value_info(name, kind, ["windows", *node.shape[1:]])
