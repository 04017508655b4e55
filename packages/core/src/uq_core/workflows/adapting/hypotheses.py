"""The prior: the shapes that a plant's difference may have, its sizes, and how steady it is."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from uq_core.arrays import Array
from uq_core.workflows.adapting.causes import Patterns, Smooth, Source
from uq_core.workflows.adapting.setting import Setting

_LENGTHS = (0.1, 0.25, 0.6, 1.5, 4.0)  # as shares of the field's diagonal
_SIZES = 12  # from the model's usual error to at least the field's spread
_LEAST_RANGE = 15  # since fields that hardly vary in shape may still differ much in a plant

# The share of a difference's variance that changes with the state, and its prior for each shape.
# A wall that is too warm is steady and even. A loss of heat grows with the load, as the field does.
_CHANGING = np.array([0, 0.03, 0.3, 0.8])
_LIKE = 0.51
_MAGNIFIED = np.array([0, 0.32, 0.01, 0.01])
_AS_THE_FIELD = 0.012 * np.array([0, 4, 1, 1])
_EVEN = 0.008 * np.array([3, 1, 1, 1])
_OFFSET = np.array([0.03, 0, 0, 0])
_HIDDEN_OFFSET = 2 * _EVEN

# No difference is wholly smooth. Beside its deviation of 1, it has some roughness, and some of the
# usual errors, which the sensors either feel or do not.
_ROUGH = 0.15
_UNFELT = 0.22
_FELT = 0.55

Shape = dict[Source, float]  # the deviation of each source's causes


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Each is a shape at one amount. A shape alone causes errors as large as the usual ones."""

    shapes: list[Shape]
    priors: Array  # (shapes, amounts)
    variances: Array  # (amounts, 2): of the steady part, and of the part that changes
    like: Shape  # of a plant that is like the training data
    rough: Shape  # even over the field
    offsets: dict[int, Source]  # by sensor. Their shapes are the last.
    hidden: slice  # the shapes in which an offset hides in a difference

    @classmethod
    def of(cls, setting: Setting) -> "Hypotheses":
        """The first amount is nothing at all."""
        spread = setting.size(setting.spread[setting.surveyed])
        error = max(setting.size(setting.usual[:, setting.surveyed]), 1e-7 * spread, 1e-100)

        def unit(source: Source) -> Shape:
            size = setting.size(source.errors(np.eye(len(source.clues)), setting.surveyed))
            return {source: error / size if size else 0.0}

        unfelt: Shape = {Patterns.usual(setting): 1.0}
        disagreeing = Patterns.disagreeing(setting)
        like = unfelt | {disagreeing: setting.lasting_share**0.5}
        # Halfway, since an unlike plant may hold steady what only came and went in training.
        usual = unfelt | {disagreeing: setting.lasting_share**0.25}
        processes = {own: unit(Smooth(setting, *own)) for own in product(_LENGTHS, (False, True))}
        rough = processes[_LENGTHS[0], True]
        found = [(usual, _MAGNIFIED)]
        for (_, even), smooth in processes.items():
            prior = (_EVEN if even else _AS_THE_FIELD) / (2 * len(_LENGTHS))
            for rest in (scaled(unfelt, _UNFELT), scaled(usual, _FELT)):
                found.append((rest | scaled(rough, _ROUGH) | smooth, prior))
        tested = np.flatnonzero(setting.response.any(axis=0) & setting.sensitivity.any(axis=1))
        offsets: dict[int, Source] = {at: Patterns.offset(setting, at) for at in tested.tolist()}
        # A sensor that is off looks just like a bump at its place, so it may hide in a difference.
        beside = scaled(unfelt, _UNFELT) | scaled(rough, _ROUGH) | processes[_LENGTHS[1], True]
        hidden = slice(len(found), len(found) + len(offsets))
        for rest, prior in ((beside, _HIDDEN_OFFSET), ({}, _OFFSET)):
            found += [(unit(source) | rest, prior / len(offsets)) for source in offsets.values()]

        sizes = np.geomspace(1, max(_LEAST_RANGE, spread / error), _SIZES)
        parts = np.column_stack([1 - _CHANGING, _CHANGING])
        variances = np.vstack([[0, 0], *(size**2 * parts for size in sizes)])
        priors = np.array([np.r_[0, np.tile(prior / _SIZES, _SIZES)] for _, prior in found])
        priors[0, 0] = _LIKE
        return cls([shape for shape, _ in found], priors, variances, like, rough, offsets, hidden)


def scaled(shape: Shape, factor: float) -> Shape:
    return {source: factor * deviation for source, deviation in shape.items()}
