"""Small simulated data sets, and a quick way to train on them."""

import sys
from contextlib import nullcontext
from types import ModuleType
from unittest import mock

import numpy as np
import pandas as pd

from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout, Step
from uq_core.data.series import windowed
from uq_core.data.splits import split_in_order
from uq_core.plugins.registry import discover
from uq_core.plugins.specs import CaseSpec
from uq_core.runtime import Progress
from uq_core.workflows.settings import Settings, resolve
from uq_core.workflows.training import train

POINTS = 40
X = np.linspace(0, 1, POINTS)
GAUGES = {"g1": 0, "g2": 8, "g3": 15, "g4": 23, "g5": 31, "g6": 39}
SOURCE = Source("Simulated.", simulated=True)


def pipe(hours, seed, start="2020-01-01", roughness=1.0):
    """The log of six gauges along a pipe near 80 degC, and its (hours, points) temperatures."""
    rng = np.random.default_rng(seed)
    field = 80 + rng.standard_normal((hours, 2)) @ [np.full(POINTS, 4), 2 * X - 1]
    field += 0.2 * np.reshape(roughness, (-1, 1)) * rng.standard_normal(field.shape)
    readings = field[:, list(GAUGES.values())] + 0.05 * rng.standard_normal((hours, len(GAUGES)))
    return pd.DataFrame(readings, pd.date_range(start, periods=hours, freq="h"), GAUGES), field


def layout_of(inputs, points, **bounds):
    grid = Grid((Quantity("x"),), (np.linspace(0, 1, points),))
    return Layout(inputs, grid, (Quantity("T", "degC"),), **bounds)


def record(log, field, window=3, **kind):
    sensors = tuple(Quantity(name, "degC") for name in log)
    layout = layout_of(Histories(sensors, window, Step(3600), **kind), field.shape[1])
    fields, times = Fields.from_array(field[..., None]), log.index.to_numpy()
    cut = windowed(layout, times, log.to_numpy(), fields, np.arange(len(log)), (70, 15, 15))
    return Dataset(*cut, SOURCE)


def independent(inputs, fields, bounds=(), **kind):
    """Exchangeable samples of (samples, sensors) inputs and (samples, points) fields."""
    sensors = tuple(Quantity(f"s{at}", "degC") for at in range(inputs.shape[1]))
    layout = layout_of(Histories(sensors, 1, **kind), fields.shape[1], **dict(bounds))
    samples = Samples(layout, inputs[:, None], Fields.from_array(fields[..., None]))
    return Dataset(samples, split_in_order(len(inputs), (60, 25, 15)), SOURCE)


def trained_on(dataset, out, backend="pod", report=False, **settings):
    """Run the whole workflow, and draw the report only if asked."""
    module = ModuleType("toy_case")
    module.load = lambda options, context: dataset
    registry = discover()
    registry.cases["toy"] = CaseSpec(
        name="toy",
        summary="",
        implementation="toy_case:load",
        options="uq_core.options:Options",
        inputs=None,
        geometry=None,
    )
    sys.modules["toy_case"] = module
    plan = resolve(Settings(backend=backend, case="toy", out=out, **settings), registry)
    with nullcontext() if report else without_report():
        return train(plan, Progress())


def without_report():
    return mock.patch("uq_core.workflows.saving.run_report", lambda *_: "")
