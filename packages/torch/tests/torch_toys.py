"""Small problems that the tests of this package share."""

import numpy as np
import pytest
import torch

from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.scaling import FieldScaling
from uq_core.protocols import FitContext
from uq_torch.backend import TorchBackend
from uq_torch.options import TorchOptions

SMALL = {"hidden": 16, "rank": 8, "trunk": (16, 16), "passes": 5, "epochs": 3, "points": 20}
GRID = Grid((Quantity("y"), Quantity("x")), (np.linspace(0, 1, 6), np.linspace(0, 2, 7)))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def layout(steps=5, sensors=2):
    histories = Histories(tuple(Quantity(f"s{at}") for at in range(sensors)), steps)
    return Layout(histories, GRID, (Quantity("u"),))


def toy(count=300, seed=0):
    """A field that depends on the order of the steps, and not linearly."""
    inputs = np.random.default_rng(seed).uniform(-1, 1, (count, 5, 2))
    y, x = GRID.coordinates.T
    fields = inputs[:, -1, :1] ** 2 * (1 + x) + inputs[:, 0, 1:] * y
    return Samples(layout(), inputs, Fields.from_array(fields[..., None]))


def fit(samples=None, context=None, **options):
    samples = samples or toy()
    context = FitContext(FieldScaling.fit(samples.targets), **context or {})
    return TorchBackend().fit(samples, TorchOptions(**SMALL | options), context)


def relative_error(model, samples):
    truth = samples.targets.read()
    return np.linalg.norm(model.predict(samples.inputs).mean - truth) / np.linalg.norm(truth)
