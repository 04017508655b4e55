"""From a user's ONNX file to a graph that is safe to run, on any number of windows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import compose, helper, numpy_helper, version_converter

from uq_core.errors import InputError
from uq_export.nodes import OPSET

# The standard's operators only compute. Those of other domains can load libraries and files.
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_MOST_FIXED_BATCH = 1024
INPUT = "own_input"
OUTPUT = "own_output"


def checked_graph(content: bytes, name: str) -> onnx.ModelProto:
    """The model with its first output alone. Its input is `INPUT`, and its output `OUTPUT`."""
    try:
        given = onnx.load_model_from_string(content)
    except DecodeError:
        given = onnx.ModelProto()
    if not given.graph.output:
        raise InputError(f"{name} is not an ONNX model, or is damaged. Export it again.")
    _check_contained(given, name)
    try:
        return _standard(given, name)
    except (onnx.checker.ValidationError, version_converter.ConvertError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a valid ONNX model: {error} Export it again, with operator set {OPSET}."
        ) from None


def _check_contained(model: onnx.ModelProto, name: str) -> None:
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise InputError(
                f"{name} keeps weights in another file, and such references are not followed. "
                "Save it as one file, as with torch.onnx.export(..., external_data=False)."
            )
        if isinstance(part, onnx.NodeProto) and part.domain not in _DOMAINS:
            raise InputError(
                f"{name} uses {part.op_type!r} of {part.domain!r}, and only the standard's own "
                "operators are run. Export it without custom operators, with functions inlined."
            )
        if isinstance(part, onnx.NodeProto) and part.op_type == "Loop":
            raise InputError(f"{name} has a Loop, which may never end. Export it unrolled.")


def _parts(message: Message) -> Iterator[Any]:
    """Every message within, since tensors and graphs can stand in attributes at any depth."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        value = getattr(message, field.name)
        if isinstance(value, Message):
            value = [value] if message.HasField(field.name) else []
        for part in value:
            yield from _parts(part)


def _standard(given: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """Only the graph is kept, since metadata can configure a runtime."""
    known = (own for own in given.opset_import if own.domain in _DOMAINS)
    versions = {"" if own.domain == "ai.onnx" else own.domain: own.version for own in known}
    opsets = [helper.make_opsetid(*pair) for pair in ({"": OPSET} | versions).items()]
    model = helper.make_model_gen_version(given.graph, opset_imports=opsets)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [own for own in graph.input if own.name not in weights]
    if len(inputs) != 1 or not inputs[0].type.tensor_type.shape.dim:
        raise InputError(
            f"{name} takes {[own.name for own in inputs]}, but must take one array with the "
            "samples on its first axis. Export a model that has its other inputs built in."
        )
    del graph.input[:]
    graph.input.extend(inputs)
    onnx.checker.check_model(model)
    if versions.get("", OPSET) < OPSET:
        model = version_converter.convert_version(model, OPSET)
    return _for_any_batch(compose.add_prefix(model, "own/"), name)


def _for_any_batch(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """Exporters fix the batch by default. Such a graph is then run once for each window."""
    graph = model.graph
    source, result = graph.input[0], graph.output[0]
    fixed, *sizes = (dim.dim_value or None for dim in source.type.tensor_type.shape.dim)
    taken, given = (own.type.tensor_type.elem_type for own in (source, result))
    if not given or not 0 < (fixed or 1) <= _MOST_FIXED_BATCH:
        raise InputError(f"{name} must return an array, for a batch of any size. Export it so.")
    nodes = [
        helper.make_node("Identity", [INPUT], [source.name]),
        *graph.node,
        helper.make_node("Identity", [result.name], [OUTPUT]),
    ]
    if fixed:
        copies = np.array([fixed] + [1] * len(sizes))
        body = helper.make_graph(
            [
                helper.make_node("Expand", ["own_window", "own_copies"], [source.name]),
                *graph.node,
                helper.make_node("Gather", [result.name, "own_first"], ["own_field"]),
            ],
            "one_window",
            [helper.make_tensor_value_info("own_window", taken, sizes)],
            [helper.make_tensor_value_info("own_field", given, None)],
            [
                numpy_helper.from_array(copies, "own_copies"),
                numpy_helper.from_array(np.array(0), "own_first"),
            ],
        )
        nodes = [helper.make_node("Scan", [INPUT], [OUTPUT], body=body, num_scan_inputs=1)]
    whole = helper.make_graph(
        nodes,
        "own_model",
        [helper.make_tensor_value_info(INPUT, taken, [None, *sizes])],
        [helper.make_tensor_value_info(OUTPUT, given, None)],
        graph.initializer,
    )
    return helper.make_model_gen_version(whole, opset_imports=model.opset_import)
