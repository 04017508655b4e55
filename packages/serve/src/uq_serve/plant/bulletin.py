"""What is published. Every flag in it is the band's own, so none is decided here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from uq_core import Sensor
from uq_core.conformal import PARTS, joined
from uq_core.data.task import Observations
from uq_serve import clock
from uq_serve.messages import replies
from uq_serve.readings.shown import Shown

LIFE_SECONDS = 30
Bulletin = dict[str, Any]


def check_quantities(sensor: Sensor, quantities: Sequence[str]) -> None:
    """Refuse a mistyped one at the start, and calibrate the others."""
    usual = np.broadcast_to(sensor.median_readings, sensor.layout.inputs.shape)
    sensor.select(Observations(usual[None]), None, quantities)


def bulletin_of(shown: Shown | None, quantities: Sequence[str]) -> Bulletin:
    """The ruling on the page's window: for these quantities, or with none, for the whole field."""
    if shown is None:
        return unavailable("No readings have come yet.")
    about = shown.about
    values = {}
    if quantities:
        query = replace(shown.log.at(-1), silent=shown.circumstances[1])
        selection = shown.sensor.select(query, None, quantities)
        band = joined(shown.sensor.bands(query, selection), 1)
        about = replies.about(band, selection.layout.channels, shown.sensor.source)
        for at, quantity in enumerate(about.channels):
            limits = {part: float(getattr(band, part).flat[at]) for part in PARTS}
            promised = bool(band.promised.flat[at])
            values[quantity.name] = limits | {"units": quantity.units, "promised": promised}
    (window,) = about.windows
    ruling = {"guarantee": about.guarantee, "simulated": about.simulated}
    return window.model_dump() | ruling | {"quantities": values}


def unavailable(reason: str) -> Bulletin:
    """There is no ruling to pass on."""
    nothing: Bulletin = {"time": None, "has_band": False, "within_promise": False, "quantities": {}}
    return {"status": "unavailable", "reason": reason} | nothing


def as_message(bulletin: Bulletin) -> bytes:
    """A subscriber that loses the broker hears no last will, so it must heed `expires`."""
    expires = replies.stamp(clock.now().astype("M8[s]") + LIFE_SECONDS)
    return orjson.dumps(bulletin | {"expires": expires if bulletin["has_band"] else None})
