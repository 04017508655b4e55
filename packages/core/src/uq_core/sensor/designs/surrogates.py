"""The two ways to a design's field: from its shape, or on a morphed mesh, from its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.designs.bands import DesignBands
from uq_core.conformal.designs.trial import extremes, quantities_of, quantity_scales
from uq_core.data.geometry import Geometry
from uq_core.models.shapes.encoder import View
from uq_core.protocols import DesignModel, Model


class Predicted(NamedTuple):
    """By each model of a run, as (models, points inside the shape, channels)."""

    mean: Array
    scale: Array


def volumes_of(geometry: Geometry, inside: Array | slice = slice(None)) -> Array:
    """What each point weighs in a mean."""
    return (np.ones(geometry.points) if geometry.weights is None else geometry.weights)[inside]


@dataclass(frozen=True, eq=False)
class FromShape:
    """Serves any mesh."""

    models: Sequence[DesignModel]
    floor: Array  # (channels,): the least scale

    def predict(self, view: View) -> Predicted:
        both = np.empty((2, len(self.models), len(view.shape.points), len(self.floor)))
        for points, features in view.batches():
            for at, model in enumerate(self.models):
                predicted = model.predict(view.sample, features)
                both[:, at, points] = predicted.mean, predicted.scale
        return Predicted(both[0], np.maximum(both[1], self.floor))


@dataclass(frozen=True, eq=False)
class FromParameters:
    """Serves meshes with the cells of the study's, whose nodes are matched by their numbers."""

    models: Sequence[Model]
    floor: Array

    def predict(self, view: View) -> Predicted:
        return self.of(view.design.parameters)

    def of(self, parameters: Array) -> Predicted:
        each = [model.predict(parameters[None, None])[0] for model in self.models]
        scales = np.maximum([own.scale for own in each], self.floor)
        return Predicted(np.array([own.mean for own in each], dtype=np.float64), scales)


Surrogate = FromShape | FromParameters


def only(surrogate: Surrogate, fold: int) -> Surrogate:
    """With just the model that did not see this fold."""
    return replace(surrogate, models=surrogate.models[fold : fold + 1])  # type: ignore[arg-type]


def field_band(predicted: Predicted, bands: DesignBands, bounds: Array) -> Array:
    """The mean, the lower and the upper limit, as (3, points, channels)."""
    mean = predicted.mean.mean(axis=0)
    return _within(mean, bands.limits(*predicted, extremes(mean)), bounds)


def quantity_band(predicted: Predicted, volumes: Array, bands: DesignBands, bounds: Array) -> Array:
    """Likewise, as (3, quantities, channels)."""
    values = np.array([quantities_of(mean, volumes) for mean in predicted.mean])
    scales = np.array([quantity_scales(*own, volumes) for own in zip(*predicted, strict=True)])
    value = quantities_of(predicted.mean.mean(axis=0), volumes)
    return _within(value, bands.quantity_limits(values, scales), bounds)


def _within(mean: Array, limits: Array, bounds: Array) -> Array:
    """Where the models disagree, the limits of CV+ need not hold their mean."""
    band = [mean, np.minimum(limits[0], mean), np.maximum(limits[1], mean)]
    return np.clip(band, *bounds)
