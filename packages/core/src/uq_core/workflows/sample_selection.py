"""Choosing the samples of each part, and saying what was left out."""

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
        most = np.argsort(-counts)[:3]
        worst = [f"{sensors[at].name} ({counts[at]})" for at in most if counts[at]]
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
