"""Asking the virtual sensor for bands and findings."""

from collections.abc import Iterator
from contextlib import contextmanager

from uq_core import Band, VirtualSensor
from uq_core.conformal import joined
from uq_core.data.task import Observations
from uq_core.errors import RunFolderError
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


def issue_in_turns(sensor: VirtualSensor, query: Observations, selection: Selection) -> Turns[Band]:
    """The band of all these windows. Calibrating a new outage is slow, so each has a turn."""
    bands: list[Band] = []
    with run_folder(sensor):
        for band in sensor.bands(query, selection, by_outage=True):
            bands.append(band)
            if sum(len(each.mean) for each in bands) < len(query):
                yield
    return joined(bands, len(query))
