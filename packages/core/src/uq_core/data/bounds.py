"""The least and the greatest value that a field can take."""

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.errors import InputError

# With this share of the training values at their extreme, as snow depths are at 0, it is a bound.
_LEAST_SHARE = 0.02
_SURVEYED_VALUES = 2**22


def find_bounds(parts: list[Samples], varying: Array, infer: bool, positive: bool) -> Array | None:
    """Return (2, channels) bounds, or None if there are none. The first part is for training.

    Those of the layout are checked against the data. Where it states none and `infer` is set, an
    extreme on which much of the training data sits is a bound, unless some part crosses it. So is
    0, for a field that is known to be `positive`.
    """
    layout = parts[0].layout
    fields = parts[0].targets
    bounds = np.repeat([[0 if positive else -np.inf], [np.inf]], fields.channels, axis=1)
    survey = fields.read(evenly(len(fields), max(16, _SURVEYED_VALUES // varying.size)))
    for channel in np.flatnonzero(varying.any(axis=0) & infer):
        values = survey[:, varying[:, channel], channel]
        values = values[~np.isnan(values)]
        for side, extreme in enumerate((values.min(), values.max()) if values.size else ()):
            if np.count_nonzero(values == extreme) >= max(10, _LEAST_SHARE * values.size):
                bounds[side, channel] = extreme
    stated = {"lower_bound": layout.lower_bound, "upper_bound": layout.upper_bound}
    if np.isinf(bounds).all() and set(stated.values()) == {None}:
        return None
    for side, (name, bound) in enumerate(stated.items()):
        sign = 2 * side - 1
        batches = (part.targets.read(at) for part in parts for at in part.targets.batches())
        reached = np.fmax.reduce([np.fmax.reduce(sign * batch, axis=(0, 1)) for batch in batches])
        bounds[side, reached > sign * bounds[side]] = sign * np.inf
        if bound is not None:
            # A float32 file holds 0.1 as a slightly different number.
            bounds[side] = sign * max(sign * bound, sign * float(fields.dtype.type(bound)))
            if (reached > sign * bounds[side]).any():
                raise InputError(
                    f"{name} is {bound:g}, but the fields reach {sign * np.nanmax(reached):g}. "
                    "Correct the bound, or clip the fields to it."
                )
    return None if np.isinf(bounds).all() else bounds


def inferred_bounds(bounds: Array | None, layout: Layout) -> Array | None:
    """(2, channels): which of the bounds the layout does not state, or None if it states all."""
    if bounds is None:
        return None
    unstated = np.array([[layout.lower_bound is None], [layout.upper_bound is None]])
    inferred = np.isfinite(bounds) & unstated
    return inferred if inferred.any() else None
