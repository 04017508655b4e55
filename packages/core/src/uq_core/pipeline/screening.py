"""Setting aside the samples that a model must not be trained or judged on."""

import hashlib
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Dataset, Samples
from uq_core.data.ranges import InputRanges
from uq_core.errors import InputError

LEAST_TRAINING = 10


@dataclass(frozen=True, eq=False)
class Parts:
    train: Samples
    calibration: Samples
    test: Samples
    ranges: InputRanges
    dropped: dict[str, int]
    notes: tuple[str, ...]


def screen(dataset: Dataset) -> Parts:
    """Drop samples with gaps, with readings far out of range, or that repeat an earlier part's.

    Prediction refuses the same inputs, so the samples that remain stay exchangeable with it.
    """
    samples, split = dataset.samples, dataset.split
    sensors = samples.layout.inputs.channels
    readings = samples.inputs.reshape(len(samples), -1, len(sensors))
    gaps: Array = ~np.isfinite(readings).all(axis=1)
    gapped: Array = gaps.any(axis=1)
    notes = []
    if gapped.any():
        counts = gaps.sum(axis=0)
        worst = [
            f"{sensors[at].name} ({counts[at]})" for at in np.argsort(-counts)[:3] if counts[at]
        ]
        notes.append(
            f"{gapped.sum()} of {len(samples)} windows have gaps and were left out, most often "
            f"at {', '.join(worst)}."
        )
    complete = split.train[~gapped[split.train]]
    if len(complete) < LEAST_TRAINING:
        raise InputError(
            " ".join([f"There are {len(complete)} complete training samples.", *notes])
            + f" At least {LEAST_TRAINING} are needed: give more data, or drop sensors with gaps."
        )

    ranges = InputRanges.fit(samples.inputs[complete])
    outside = ranges.outside(readings)
    far = outside.any(axis=(1, 2)) & ~gapped
    if far.any():
        first = int(np.argmax(far))
        step, channel = np.argwhere(outside[first])[0]
        reason = ranges.describe(channel, sensors[channel], readings[first, step, channel])
        notes.append(f"{far.sum()} samples hold a wild reading and were left out. First: {reason}.")

    parts = [rows[~(gapped | far)[rows]] for rows in (split.train, split.calibration, split.test)]
    parts, repeats = _without_repeats(samples, parts)
    if repeats:
        notes.append(f"{repeats} samples repeat one of an earlier split and were left out.")
    if samples.groups is not None:
        parts[1:] = [_one_of_each_group(rows, samples.groups) for rows in parts[1:]]
        notes.append(
            "Samples of one group are not independent, so calibration and test use one random "
            "sample of each group."
        )
    train, calibration, test = (samples.take(rows) for rows in parts)
    dropped = {"gaps": int(gapped.sum()), "out_of_range": int(far.sum()), "duplicates": repeats}
    return Parts(train, calibration, test, ranges, dropped, tuple(notes))


def _one_of_each_group(rows: Array, groups: Array) -> Array:
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])


def _without_repeats(samples: Samples, parts: list[Array]) -> tuple[list[Array], int]:
    def digest(values: Array) -> bytes:
        return hashlib.sha256(values.tobytes()).digest()

    keys = [[digest(samples.inputs[row]) for row in rows] for rows in parts]
    first, second, third = map(set, keys)
    shared = (first & second) | ((first | second) & third)
    earlier: set[bytes] = set()
    kept = []
    for rows, inputs in zip(parts, keys, strict=True):
        # Fields are read only where the inputs already match.
        whole = {
            row: key + digest(samples.targets.read(np.array([row])))
            for row, key in zip(rows, inputs, strict=True)
            if key in shared
        }
        kept.append(np.array([row for row in rows if whole.get(row) not in earlier], dtype=int))
        earlier.update(whole.values())
    return kept, sum(map(len, parts)) - sum(map(len, kept))
