"""Single NumPy functions, recorded and run in onnxruntime."""

import numpy as np
import onnxruntime
import pytest

from uq_export.nodes import Node
from uq_export.onnx_model import serialised
from uq_export.symbols import Symbol


@pytest.mark.parametrize("axis", [1, 2, -1, -2])
def test_differences_are_one_shorter_along_any_axis(axis):
    def formula(values):
        return np.diff(values, axis=axis).reshape(len(values), -1)

    source = Node("readings", (), (1, 4, 3), np.dtype(np.float32))
    model = serialised(source, {"changes": formula(Symbol(source)).node}, {})
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    readings = np.random.default_rng(0).standard_normal((5, 4, 3), dtype=np.float32)
    np.testing.assert_array_equal(session.run(None, {"readings": readings})[0], formula(readings))
