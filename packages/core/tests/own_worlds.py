"""A small simulated record in memory, and models of it that users might bring."""

import numpy as np
import pandas as pd
import xarray as xr

SENSORS = ["a", "b", "c", "d", "e"]
GRID = (4, 6)
NOISE = 0.1
OPTIONS = {"field": "T", "inputs": "log"}
_RNG = np.random.default_rng(0)
_MODES = _RNG.standard_normal((2, GRID[0] * GRID[1]))
_GAINS = _RNG.standard_normal((2, len(SENSORS)))
WEIGHTS = np.linalg.pinv(_GAINS) @ _MODES  # the true map from readings to the field


def record(count=400, seed=1, start="2024-01-01"):
    """Two drivers move a field and five sensors."""
    rng = np.random.default_rng(seed)
    drivers = rng.standard_normal((count, 2))
    times = pd.date_range(start, periods=count, freq="h", name="time")
    readings = drivers @ _GAINS + 0.01 * rng.standard_normal((count, len(SENSORS)))
    fields = drivers @ _MODES + NOISE * rng.standard_normal((count, _MODES.shape[1]))
    coords = {"time": times, "y": np.linspace(0, 1, GRID[0]), "x": np.linspace(0, 2, GRID[1])}
    field = xr.DataArray(fields.reshape(count, *GRID), coords, attrs={"units": "K"})
    return {"T": field, "log": pd.DataFrame(readings, times, SENSORS)}


def linear(windows):
    return windows[:, -1] @ WEIGHTS


def torch_module(weights=WEIGHTS):
    """In training mode, with dropout, as a module is after its last epoch."""
    import torch

    layer = torch.nn.Linear(*weights.shape, bias=False)
    layer.weight.data = torch.tensor(weights.T, dtype=torch.float32)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(0.5), layer)


def onnx_model(weights=WEIGHTS, batch=None, opset=17):
    """It takes flat windows. With a fixed `batch`, its graph has that size built in."""
    from onnx import TensorProto, helper, numpy_helper

    shape = np.array([batch or -1, len(weights)])
    graph = helper.make_graph(
        [
            helper.make_node("Reshape", ["x", "shape"], ["flat"]),
            helper.make_node("MatMul", ["flat", "w"], ["mean"]),
        ],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch or "n", len(weights)])],
        [
            helper.make_tensor_value_info(
                "mean", TensorProto.FLOAT, [batch or "n", weights.shape[1]]
            )
        ],
        [
            numpy_helper.from_array(weights.astype("f4"), "w"),
            numpy_helper.from_array(shape, "shape"),
        ],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
