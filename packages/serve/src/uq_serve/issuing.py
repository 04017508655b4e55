"""Asking the virtual sensor for bands and findings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from uq_core import Band, VirtualSensor
from uq_core.arrays import Array
from uq_core.conformal import joined
from uq_core.errors import RunFolderError
from uq_core.io import Query
from uq_core.sensor import Selection
from uq_serve.limits import Refusal
from uq_serve.work_queue import Turns


@contextmanager
def run_folder(sensor: VirtualSensor) -> Iterator[None]:
    """Trouble with the run folder is not the client's fault, and its path is not theirs."""
    try:
        yield
    except (RunFolderError, OSError) as error:
        raise Refusal(503, str(error).replace(str(sensor.path.resolve()), "RUN")) from None


def checked(sensor: VirtualSensor, query: Query) -> tuple[Array, list[Any]]:
    """The completed windows and the input check's finding for each. It needs no model."""
    return sensor.run.trained.estimator.check.apply(query.inputs, query.repeats)


def issue(sensor: VirtualSensor, query: Query, selection: Selection) -> Band:
    """The band of all these windows."""
    with run_folder(sensor):
        return joined(sensor.bands(query, selection), len(query))


def issue_in_turns(sensor: VirtualSensor, query: Query, selection: Selection) -> Turns[Band]:
    """The same, with a turn for each new outage, since calibrating one is slow."""
    if len(query) == 1 or query.inputs.shape[1:] != sensor.layout.inputs.shape:
        return issue(sensor, query, selection)
    firsts: dict[Any, int] = {}
    for at, finding in enumerate(checked(sensor, query)[1]):
        firsts.setdefault((finding.outage, finding.faulty), at)
    starts, bands = list(firsts.values()), []
    for start, end in zip(starts, [*starts[1:], len(query)], strict=True):
        if start:
            yield
        bands.append(issue(sensor, query.take(slice(start, end)), selection))
    # The weakest promise holds for all: that of a narrowed band, or else the one with most terms.
    weakest = min(bands, key=lambda band: (min(band.multiplier, 1), -len(band.promise)))
    return replace(joined(bands, len(query)), promise=weakest.promise)
