"""Running the graph of a user's file, which the run folder stores."""

from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.io import check_file
from uq_core.models import TrainedBackend, TrainedModel
from uq_core.protocols import Fit, FitContext, ModelState, PredictiveDistribution
from uq_export import nodes
from uq_export.imported.graph import INPUT, checked_graph
from uq_export.symbols import Symbol


class OnnxFunction:
    """Takes arrays, or the symbols of an export."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content = content
        self._model = checked_graph(content, name)
        graph = self._model.graph
        self.parameters = sum(prod(tensor.dims) for tensor in graph.initializer)
        self._dtype = helper.tensor_dtype_to_np_dtype(graph.input[0].type.tensor_type.elem_type)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        serialised = self._model.SerializeToString()
        try:
            self._session = onnxruntime.InferenceSession(
                serialised, options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors share no class of their own
            raise InputError(f"onnxruntime cannot run {name}: {error}") from None

    def __call__(self, inputs: Any) -> Any:
        if not isinstance(inputs, Symbol):
            return self._session.run(None, {INPUT: inputs.astype(self._dtype)})[0]
        like = self(np.ones(inputs.shape))
        given = nodes.cast(inputs.node, self._dtype)
        return Symbol(
            nodes.Node(nodes.EMBEDDED, (given,), like.shape, like.dtype, {"model": self._model})
        )


class OnnxBackend:
    """The file is read once, so a later change to it does not reach the run."""

    def __init__(self, path: str | PathLike[str] | None) -> None:
        self._function = None if path is None else _opened(Path(path))

    def choose_device(self, request: str) -> str:
        if request == "cuda":
            raise InputError("An ONNX model runs on the CPU only. Use --device cpu or auto.")
        return "cpu"

    def fit(self, training: Samples, options: Any, context: FitContext) -> Fit:
        assert self._function is not None
        return _backend(self._function).fit(training, options, context)

    def restore(self, state: ModelState, layout: Layout, device: str) -> TrainedModel:
        function = OnnxFunction(state.arrays["onnx"].tobytes(), "The run's model")
        return _backend(function).restore(state, layout, device)


def formula(model: TrainedModel, inputs: Array) -> PredictiveDistribution:
    return model.formula(inputs)


def _opened(path: Path) -> OnnxFunction:
    check_file(path)
    return OnnxFunction(path.read_bytes(), path.name)


def _backend(function: OnnxFunction) -> TrainedBackend:
    return TrainedBackend(function, {"onnx": np.frombuffer(function.content, np.uint8)})
