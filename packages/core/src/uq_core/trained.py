"""A model with everything about it that is fixed before calibration."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.calibration import Scoring
from uq_core.data.dataset import Samples, Source
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.protocols import Model
from uq_core.sensors.review import Reviewer

# The least scale, as a share of a channel's spread in training.
FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class Trained:
    backend: str
    model: Model
    layout: Layout
    source: Source
    ordered: bool
    dtype: np.dtype  # of the true fields, and so of the bands
    reviewer: Reviewer
    scoring: Scoring
    training_mean: Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """What calibrating and judging a model needs."""

    calibration: Samples
    test: Samples
    baseline: Model


def training_scoring(scaling: FieldScaling, layout: Layout) -> Scoring:
    """Fix the floor, the mask and the weights from training data alone."""
    if not scaling.varying.any():
        raise InputError("All training fields are the same, so there is nothing to learn.")
    size = np.abs(np.nan_to_num(scaling.centre)).max(axis=0)
    spread = scaling.channel_spread
    floor = np.where(spread > 0, FLOOR * spread, 1e-9 * np.where(size > 0, size, 1.0))
    areas = 1.0 if layout.geometry.weights is None else layout.geometry.weights[:, None]
    return Scoring(floor, ~np.isnan(scaling.centre), scaling.varying * areas)
