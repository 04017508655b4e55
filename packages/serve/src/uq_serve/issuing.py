"""Asking the virtual sensor for bands."""

from uq_core import Band, VirtualSensor
from uq_core.conformal import joined
from uq_core.data.task import Observations
from uq_core.errors import RunFolderError
from uq_core.sensor import Selection
from uq_serve.work_queue import Turns

RUN_FOLDER_TROUBLE = (RunFolderError, OSError)  # what any call of the sensor may raise


def issue_in_turns(sensor: VirtualSensor, query: Observations, selection: Selection) -> Turns[Band]:
    """The band of all these windows. Calibrating a new outage is slow, so each has a turn."""
    bands: list[Band] = []
    for band in sensor.bands(query, selection, by_outage=True):
        bands.append(band)
        if sum(len(each.mean) for each in bands) < len(query):
            yield
    return joined(bands, len(query))
