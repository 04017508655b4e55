"""The worlds and stories of fixed sensors, with a model of the user's own at the centre."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from unittest import mock

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import uq_core as uq
from uq_core.data.task import Observations, Task

from .registry import Registry, pick
from .search import Draw, Find, workplace
from .training import train

MODELS = Registry()
# A module that is first imported during a draw keeps `_load`, so that must hold no model itself.
_GIVEN = {"model": None}
_LOAD = uq.load


def _load(*arguments, **named):
    return _LOAD(*arguments, **_GIVEN | named)


def _teacher(world, folder, rng) -> uq.VirtualSensor:
    """A linear run on other data of the same world, from which a trained model is made."""
    settings = world.settings | {"backend": "pod"}
    return train(replace(world, test_fault="", settings=settings), folder, rng).sensor


def _affine(world, folder, rng) -> list[np.ndarray]:
    """The teacher's model as (flat windows - centre) @ weights + offset, in single precision."""
    model = _teacher(world, folder, rng).model
    steps = len(model.weights) // len(model.inputs.centre)
    modes = model.modes * model.fields.spread.ravel()
    weights = model.weights / np.tile(model.inputs.spread, steps)[:, None] @ modes
    offset = model.intercept @ modes + model.fields.centre.ravel()
    return [
        own.astype(np.float32) for own in (np.tile(model.inputs.centre, steps), weights, offset)
    ]


@MODELS.add(lambda world: find_spec("sklearn"), weight=2)
def estimator(world, folder, rng):
    from sklearn.linear_model import LinearRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return pick(rng, [LinearRegression(), make_pipeline(StandardScaler(), Ridge(0.01))])


@MODELS.add()
def function(world, folder, rng):
    predictor = _teacher(world, folder, rng).run.trained.predictor
    return lambda windows: predictor.predict_complete(Task(Observations(windows))).mean


@MODELS.add(lambda world: find_spec("torch") and not world.decades, weight=2)
def torch_module(world, folder, rng):
    """It is left in training mode, where its dropout and its batch's statistics would act."""
    import torch

    centre, weights, offset = map(torch.tensor, _affine(world, folder, rng))
    norm, layer = torch.nn.BatchNorm1d(len(centre), eps=1e-12), torch.nn.Linear(*weights.shape)
    norm.running_mean, layer.weight.data, layer.bias.data = centre, weights.T, offset
    return torch.nn.Sequential(torch.nn.Flatten(), norm, torch.nn.Dropout(), layer)


@MODELS.add(lambda world: not world.decades, weight=2)
def onnx_file(world, folder, rng):
    arrays = dict(zip(("centre", "weights", "offset"), _affine(world, folder, rng), strict=True))
    batch = pick(rng, ["windows", 1])
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, size])]
        for name, size in zip("xy", arrays["weights"].shape, strict=True)
    ]
    nodes = [
        helper.make_node("Sub", ["x", "centre"], ["centred"]),
        helper.make_node("Gemm", ["centred", "weights", "offset"], ["y"]),
    ]
    constants = [numpy_helper.from_array(values, name) for name, values in arrays.items()]
    opsets = [helper.make_opsetid("", pick(rng, [13, 18, 21]))]
    graph = helper.make_graph(nodes, "own", *ends, constants)
    onnx.save(helper.make_model_gen_version(graph, opset_imports=opsets), folder / "own.onnx")
    return folder / "own.onnx"


class ModelDraw(Draw):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._model = MODELS.one(self._rng("kind of model"), self.world)
        self.names.append(self._model.name)
        self.world.exportable = self._model.name == "onnx_file"
        self.world.settings.pop("backend")

    def play(self, replay: int = 0, only: Find | None = None) -> Iterator[Find]:
        """Every opening of a Python model's run is given that model, the commands' too."""
        with workplace() as folder:
            model = self._model(self.world, folder, self._rng("model", replay))
            with (
                mock.patch.dict(self.world.settings, backend=model),
                mock.patch.dict(_GIVEN, model=None if self.world.exportable else model),
                mock.patch("uq_core.load", _load),
                mock.patch("uq_core.sensor.loading.load", _load),
                mock.patch("uq_core.workflows.recalibration.load", _load),
            ):
                yield from super().play(replay, only)
