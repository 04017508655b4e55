"""One table of the designs' peaks, and the order in which to simulate them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.conformal.designs.trial import QUANTITIES
from uq_core.conformal.reasons import in_words
from uq_core.data.designs import SUGGESTED
from uq_core.errors import InputError
from uq_core.io.outputs import DECISIONS
from uq_core.sensor.designs.answer import Answer
from uq_core.sensor.designs.design_run import DesignRun

NAME = "file"
_WEIGHT_OF_PARAMETERS = 0.2


def row_of(answer: Answer, limit: float | None) -> dict[str, Any]:
    """Each channel's quantities with their intervals, and its peak's place against the limit."""
    layout = answer.run.trained.layout
    row: dict[str, Any] = {NAME: answer.design.name}
    numbers = layout.inputs.channels[: answer.run.trained.form.numbers(layout)]
    row |= zip((own.label for own in numbers), answer.design.parameters, strict=False)
    row |= answer.design.words
    for at, channel in enumerate(layout.channels):
        suffix = f"_{channel.name}" if layout.channels[1:] else ""
        for kind, values in zip(QUANTITIES, answer.derived[:, :, at].T, strict=True):
            names = (f"{kind}{part}{suffix}" for part in ("", "_lower", "_upper"))
            row |= {_free(name, row): value for name, value in zip(names, values, strict=True)}
            if kind == "peak" and limit is not None:
                side = answer.quantities([f"peak:channel={channel.name}"]).decide(limit).item()
                row[_free(f"decision{suffix}", row)] = DECISIONS[side + 1]
    status = "suspect" if answer.reasons else "ok"
    return row | {
        "within_promise": not answer.reasons,
        "status": status,
        "reason": in_words(answer.reasons),
    }


def _free(name: str, taken: Iterable[str]) -> str:
    """A parameter may be called `mean`."""
    return f"predicted_{name}" if name in taken else name


def suggestions(
    run: DesignRun, answers: Iterable[Answer], count: int, limit: float | None
) -> pd.DataFrame:
    """The rows of the candidates that are most worth simulating, the best first."""
    known = np.c_[run.trained.parameters, run.trained.outlines]
    rows = []
    places = []
    doubts = []
    for answer in answers:
        if answer.outline is None:
            raise InputError("Candidates are compared by their shapes. Give each one's mesh.")
        place = np.r_[answer.design.parameters, answer.outline]
        if np.all(np.isclose(place, known, rtol=1e-5, atol=1e-6), axis=1).any():
            continue  # it has been simulated
        rows.append(row_of(answer, limit))
        places.append(place)
        doubts.append(_likely_error(answer) if limit is None else _openness(answer, limit))
    if not rows:
        raise InputError("All these designs are in the study already. Give new candidates.")
    if limit is None:
        units = _units(np.vstack([known, places]), run.trained.parameters.shape[1])
        order = _far_and_uncertain(known / units, places / units, np.array(doubts), count)
    else:
        order = np.argsort(-np.array(doubts), kind="stable")[:count].tolist()
    table = pd.DataFrame([rows[at] for at in order], columns=list(rows[0]))
    table.insert(1, SUGGESTED, np.arange(1, len(table) + 1))
    return table


def _likely_error(answer: Answer) -> float:
    """Against the size of the field. Models that disagree add to it."""
    mean, scale = answer.predicted
    squares = np.square(scale).mean(axis=(0, 1)) + mean.var(axis=0).mean(axis=0)
    return float(np.sqrt(squares / (np.square(mean).mean(axis=(0, 1)) + squares)).mean())


def _openness(answer: Answer, limit: float) -> float:
    """Over 1/2 for an undecided peak, and 1 if the limit is in the middle of its interval."""
    _, lower, upper = answer.derived[:, QUANTITIES.index("peak")]
    half = np.maximum(upper - lower, 1e-300) / 2
    nearness = float(np.max(half / (half + np.abs(limit - (lower + upper) / 2))))
    return max(nearness, 0.5 + nearness / 4) if answer.reasons else nearness


def _far_and_uncertain(known: Array, places: Array, errors: Array, count: int) -> Sequence[int]:
    """Take the design with the most error and distance from all that are known, and repeat.

    Each one that is taken counts as known, so that two near copies are not both simulated.
    """
    from scipy.spatial.distance import cdist

    distances = cdist(places, known).min(axis=1)
    order: list[int] = []
    for _ in range(min(count, len(places))):
        worth = errors**2 * np.sqrt(distances)
        worth[order] = -1
        order.append(int(worth.argmax()))
        distances = np.minimum(distances, cdist(places, places[order[-1:]])[:, 0])
    return order


def _units(places: Array, parameters: int) -> Array:
    """Of distances. A parameter is easier to learn than a shape, and so counts less."""
    variances = places.var(axis=0)
    variances[:parameters] *= parameters / _WEIGHT_OF_PARAMETERS
    variances[parameters:] = variances[parameters:].sum()
    return np.sqrt(np.where(variances > 1e-12 * np.square(places).max(axis=0), variances, np.inf))
