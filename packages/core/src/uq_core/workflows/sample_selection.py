"""Choosing the samples of each part, and saying what was left out."""

import hashlib
from collections import Counter

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.reasons import in_words
from uq_core.data.dataset import Samples
from uq_core.inputs.checking import Finding


def notes_on(samples: Samples, findings: list[Finding]) -> list[str]:
    sensors = samples.layout.inputs.channels
    notes = []
    for words, lists in (
        ("have gaps", [finding.missing for finding in findings]),
        ("had a sensor set aside as faulty", [finding.faulty for finding in findings]),
    ):
        counts = np.bincount([at for listed in lists for at in listed], minlength=len(sensors))
        worst = [
            f"{sensors[at].name} ({counts[at]})" for at in np.argsort(-counts)[:3] if counts[at]
        ]
        if worst:
            notes.append(
                f"{sum(map(bool, lists))} of {len(samples)} windows {words}, most often at "
                f"{', '.join(worst)}."
            )
    refused = [finding for finding in findings if not finding.usable]
    if refused:
        notes.append(
            f"{len(refused)} of {len(samples)} samples can get no band and were left out. In the "
            f"first, {in_words(refused[0].reasons[:2])}."
        )
    return notes


def one_of_each_group(rows: Array, groups: Array) -> Array:
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])


def without_copies(samples: Samples, parts: list[Array]) -> tuple[list[Array], int]:
    """Drop the samples that copy one of an earlier part, and count them.

    A state that really recurs is no copy: a uniform field such as a dry day's or, in a record, any
    sample that the earlier part already holds more than once.
    """

    def digest(values: Array) -> bytes:
        return hashlib.sha256(values.tobytes()).digest()

    keys = [[digest(samples.inputs[row]) for row in rows] for rows in parts]
    first, second, third = map(set, keys)
    shared = (first & second) | ((first | second) & third)
    earlier: Counter[bytes | None] = Counter()
    kept = []
    for rows, inputs in zip(parts, keys, strict=True):
        whole = {}
        for row, key in zip(rows, inputs, strict=True):
            if key in shared:  # fields are read only where the inputs already match
                field = samples.targets.read(np.array([row]))[0]
                if len(field) == 1 or (np.fmax.reduce(field) > np.fmin.reduce(field)).any():
                    whole[row] = key + digest(field)
        seen = np.array([earlier[whole.get(row)] for row in rows], dtype=int)
        kept.append(rows[(seen == 0) | ((seen > 1) & (samples.times is not None))])
        earlier.update(whole.values())
    return kept, sum(map(len, parts)) - sum(map(len, kept))
