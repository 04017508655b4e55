"""From recorded nodes and the run's metadata to the bytes of an ONNX file."""

import hashlib
import json
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from uq_core.arrays import Array
from uq_core.data.geometry import Grid
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_core.sensor import FrozenSensor
from uq_export.nodes import EMBEDDED, OPSET, Node, integers, upstream

PRODUCER = "uq export"
MOST_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the nodes and the metadata
_COUNT = "window_count"


def serialised(source: Node, outputs: Mapping[str, Node], metadata: Mapping[str, str]) -> bytes:
    """`source` is the input, whose operator is its name."""
    constants: dict[str, Array] = {}

    def name_of(value: Node | Array) -> str:
        if isinstance(value, Node):
            return f"{value.operator}_{places[value]}"
        values = np.asarray(value, order="C")
        digest = hashlib.sha256(f"{values.dtype}{values.shape}".encode())
        digest.update(values.reshape(-1).data)
        constants[name := f"constant_{digest.hexdigest()[:16]}"] = values
        return name

    places = {node: at for at, node in enumerate(upstream(list(outputs.values())))}
    operators = _never_empty(source, name_of)
    weights: list[onnx.TensorProto] = []
    versions = {"": OPSET}
    for node in places:
        if node.operator == EMBEDDED:
            inner = node.attributes["model"]
            (taken,), (given,) = inner.graph.input, inner.graph.output
            operators.append(helper.make_node("Identity", [name_of(node.inputs[0])], [taken.name]))
            operators += inner.graph.node
            operators.append(helper.make_node("Identity", [given.name], [name_of(node)]))
            weights += inner.graph.initializer
            versions |= {own.domain: own.version for own in inner.opset_import}
        elif node is not source:
            inputs = list(map(name_of, node.inputs))
            results = [name_of(node)]
            if node.operator == "TopK":
                results.append(f"{name_of(node)}_places")
            operators.append(helper.make_node(node.operator, inputs, results, **node.attributes))
    first = name_of(integers(0))
    for name, node in outputs.items():
        operators.append(helper.make_node("Slice", [name_of(node), first, _COUNT, first], [name]))
    size = sum(values.nbytes for values in constants.values()) + sum(map(len, metadata.values()))
    size += sum(tensor.ByteSize() for tensor in weights)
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
        [numpy_helper.from_array(values, name) for name, values in constants.items()] + weights,
    )
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    model = helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name=PRODUCER, producer_version=version("uq-core")
    )
    helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


def _never_empty(source: Node, name_of: Callable[[Node | Array], str]) -> list[onnx.NodeProto]:
    """Put a window of zeros in the place of none, at which a recurrent layer aborts its host."""
    at_the_end = name_of(integers(0, 1))
    return [
        helper.make_node("Shape", [source.operator], [_COUNT], end=1),
        helper.make_node("Sub", [at_the_end, _COUNT], ["shortfall"]),
        helper.make_node("Max", ["shortfall", name_of(integers(0))], ["padding"]),
        helper.make_node(
            "Pad", [source.operator, "padding", "", name_of(integers(0))], [name_of(source)]
        ),
    ]


def _declared(name: str, node: Node) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(node.dtype)
    return helper.make_tensor_value_info(name, kind, ["windows", *node.shape[1:]])


def describe(sensor: FrozenSensor, at: Any) -> dict[str, str]:
    """What a reader of the file must know, as ONNX's metadata. Lists and tables are JSON."""
    selection = sensor.selection(at)
    kind = sensor.layout.inputs
    geometry = selection.layout.geometry
    values = geometry.ticks if isinstance(geometry, Grid) else geometry.coordinates.T
    assumed = sensor.run.calibration.score.assumed
    assumed = None if assumed is None else selection.marks(assumed)
    guarantee = f"Where `ok` is true: {sensor.promise(at)}"
    if reasons := sensor.lasting_reasons(at):
        guarantee = (
            f"NO GUARANTEE: `ok` is never true, since {'; '.join(map(str, reasons))}. Export "
            "other points, or export again once the run is within its promise."
        )
    entries: dict[str, Any] = {
        "sensors": sensor.sensors,
        "sensor_units": [channel.units for channel in kind.channels],
        "channels": [channel.name for channel in selection.layout.channels],
        "units": [channel.units for channel in selection.layout.channels],
        "geometry": geometry.kind,
        "axes": [axis.name for axis in geometry.axes],
        "axis_units": [axis.units for axis in geometry.axes],
        "coordinates": [along.tolist() for along in values],
        "assumed": [] if assumed is None else np.flatnonzero(assumed).tolist(),
        "guarantee": guarantee,
        "calibrated": not any(reason.cause.is_of_place for reason in reasons),
        "multiplier": sensor.multiplier,
        "source": sensor.source.description,
        "simulated": sensor.source.simulated,
    }
    if isinstance(kind, Histories) and kind.step is not None:
        entries["step"] = {name: value for name, value in vars(kind.step).items() if value}
    known: dict[str, Any] = {"names": geometry.names}
    if isinstance(kind, Histories):
        known |= {"controls": kind.controls, "leads": kind.leads}
    if isinstance(geometry, Grid) and geometry.geographic is not None:
        known["geographic"] = geometry.geographic.tolist()
    entries |= {name: value for name, value in known.items() if value}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in entries.items()
    }
