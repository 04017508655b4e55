"""What the branch reads of a history."""

import numpy as np

from uq_core.arrays import Array
from uq_torch.options import TorchOptions


def history_features(histories: Array, options: TorchOptions) -> Array:
    """(samples, steps, sensors) -> (samples, steps read, features), with the readings first."""
    if options.hysteresis:
        histories = np.concatenate([histories, *hysteresis(histories, options.hysteresis)], axis=-1)
    return histories[:, -(options.recent or 0) :]


def feature_shape(shape: tuple[int, ...], options: TorchOptions) -> tuple[int, ...]:
    """(steps, sensors) -> (steps read, features)"""
    return history_features(np.zeros((1, *shape), dtype=np.float32), options).shape[1:]


def hysteresis(histories: Array, octaves: int) -> list[Array]:
    """Return each sensor's stop operators, and log(1 + how far each has slipped).

    A stop operator follows the input's changes but stays within +/- r, as the stress in an elastic,
    perfectly plastic spring does. With r halving from one spread, they show how far back each
    reversal lies, which a recurrent network takes very long to learn from the levels alone.
    """
    changes = np.diff(histories, axis=1)[..., None]
    radii = 0.5 ** np.arange(octaves, dtype=np.float32)
    start = np.zeros((len(histories), 1, histories.shape[2], octaves), dtype=np.float32)
    stops = [start]
    slips = [start]
    for step in range(changes.shape[1]):
        trial = stops[-1] + changes[:, step : step + 1]
        stops.append(np.clip(trial, -radii, radii))
        slips.append(slips[-1] + np.abs(trial - stops[-1]))
    features = np.concatenate(stops, axis=1) / radii, np.log1p(np.concatenate(slips, axis=1))
    return [feature.reshape(*histories.shape[:2], -1) for feature in features]
