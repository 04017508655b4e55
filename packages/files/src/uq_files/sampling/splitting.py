"""Dividing samples into training, calibration and test parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.splits import FOLDS, CrossedSplit, Split, split_in_order
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.options import FilesOptions

_CANDIDATES = [(85 - share, share, 15) for share in range(15, 51, 5)]
_SPARE = 0.1  # screening may yet drop wild or repeated samples
_MOST_CALIBRATING = 0.3  # a larger share would cost the model more than cross-validation does
_CROSSED = (
    f"The samples are cross-validated in {FOLDS} folds, so that they both train and calibrate. For "
    "one split, whose guarantee is stronger, --set cross_validate=false."
)


def choose_shares(
    calibrating: Callable[[Sequence[float]], int], options: FilesOptions, context: CaseContext
) -> tuple[Sequence[float], list[str]]:
    """Return the user's shares, or the first whose count of calibration samples is enough.

    Only counts are looked at, never values, so the choice cannot bias the calibration.
    """
    if options.split:
        context.require_calibration(calibrating(options.split))
        return options.split, []
    counts = [calibrating(shares) for shares in _CANDIDATES]
    for spare in (_SPARE, 0):
        for shares, count in zip(_CANDIDATES, counts, strict=True):
            try:
                context.require_calibration(count - int(spare * count))
            except InputError:
                continue
            note = f"The level needs more calibration samples, so they get {shares[1]}% of the data"
            return shares, [] if shares == _CANDIDATES[0] else [f"{note}."]
    context.require_calibration(max(counts))
    raise AssertionError("the largest count has already been refused")


@dataclass(frozen=True, eq=False)
class Arrangement:
    order: Array  # the rows of the data, as the samples are numbered
    split: Split
    groups: Array | None
    notes: list[str]


def arrange(
    count: int,
    labels: Array | None,
    ordered: bool,
    options: FilesOptions,
    context: CaseContext,
    room: int = 1,
) -> Arrangement:
    """Shuffle and split whole groups. Without `labels`, each sample is a group.

    Files are often sorted by a parameter, and a cut of sorted samples is not exchangeable. Backends
    validate on their last samples, so the samples themselves are shuffled, not only the split.

    Groups are cross-validated if the calibration part could not hold `room` times the least.
    """
    group = np.arange(count) if labels is None else pd.factorize(labels)[0]
    if (group < 0).any():
        raise InputError(f"{options.group} is empty for sample {np.argmin(group)}. Fill it in.")
    groups = int(group.max()) + 1
    if not ordered:
        group = np.random.default_rng(options.data_seed).permutation(groups)[group]
    crossed = _is_crossed(groups, ordered, options, context, room)
    is_free = context.may_cross and not (options.split or options.cross_validate is False)

    def calibrating(shares: Sequence[float]) -> int:
        parts = split_in_order(groups, shares)
        if crossed:
            return len(parts.train) + len(parts.calibration)
        return len(parts.calibration) // (room if is_free else 1)

    try:
        shares, notes = choose_shares(calibrating, options, context)
    except InputError as error:
        unit = "samples" if labels is None else "groups, and a group counts as one sample"
        raise InputError(f"{error} The data has {groups} {unit}.") from None
    order = np.argsort(group, kind="stable")
    parts = split_in_order(groups, shares)
    cuts = np.searchsorted(group[order], np.cumsum([len(parts.train), len(parts.calibration)]))
    split = (CrossedSplit if crossed else Split)(*np.split(np.arange(count), cuts))
    notes += [_CROSSED] if crossed else []
    return Arrangement(order, split, None if labels is None else group[order], notes)


def _is_crossed(
    groups: int, ordered: bool, options: FilesOptions, context: CaseContext, room: int
) -> bool:
    possible = context.may_cross and not ordered
    if options.cross_validate and not possible:
        raise InputError(
            "cross_validate needs independent samples, a built-in backend, and neither "
            "--confidence nor the preset `paper`. Leave it out."
        )
    if options.cross_validate is not None or options.split or not possible:
        return bool(options.cross_validate)
    calibrating = int(_MOST_CALIBRATING * groups)
    try:
        context.require_calibration((calibrating - int(_SPARE * calibrating)) // room)
    except InputError:
        return True
    return False
