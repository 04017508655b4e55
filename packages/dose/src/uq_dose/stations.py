"""The paper's twelve neutron monitors, and how their rates follow solar activity."""

from typing import NamedTuple

import pandas as pd

from uq_core.data.layout import DAY, Step

UNITS = "counts/s"
DAILY = Step(seconds=DAY)


class Response(NamedTuple):
    """rate = quiet_rate * (1 - sensitivity * W / 100), for the solar activity index W."""

    quiet_rate: float
    sensitivity: float


# Straight-line fits of NMDB's daily rates of 2011-2017 against PARMA's W, in the paper's order.
STATIONS = {
    "ATHN": Response(57.4, 0.048),
    "JUNG": Response(169.6, 0.139),
    "NEWK": Response(103.2, 0.148),
    "KERG": Response(241.2, 0.166),
    "OULU": Response(114.5, 0.160),
    "APTY": Response(186.6, 0.159),
    "FSMT": Response(229.7, 0.157),
    "INVK": Response(205.5, 0.157),
    "NAIN": Response(228.6, 0.156),
    "THUL": Response(131.3, 0.158),
    "SOPO": Response(334.3, 0.222),
    "TERA": Response(125.9, 0.179),
}


def implied_activity(counts: pd.DataFrame) -> pd.Series:
    """Return each day's W: the median of what known stations imply, so one fault is outvoted."""
    implied = {
        name: 100 * (1 - counts[name] / response.quiet_rate) / response.sensitivity
        for name, response in STATIONS.items()
        if name in counts
    }
    return pd.DataFrame(implied, index=counts.index, dtype=float).median(axis=1)
