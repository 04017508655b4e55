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
# Latitude and longitude, in degrees.
POSITIONS = {
    "ATHN": (37.97, 23.78),
    "JUNG": (46.55, 7.98),
    "NEWK": (39.68, -75.75),
    "KERG": (-49.35, 70.25),
    "OULU": (65.05, 25.47),
    "APTY": (67.57, 33.4),
    "FSMT": (60.02, -111.93),
    "INVK": (68.36, -133.72),
    "NAIN": (56.55, -61.68),
    "THUL": (76.5, -68.7),
    "SOPO": (-90.0, 0.0),
    "TERA": (-66.65, 140.0),
}


def implied_activity(counts: pd.DataFrame) -> pd.Series:
    """Return each day's W: the median of what known stations imply, so one fault is outvoted."""
    implied = {
        name: 100 * (1 - counts[name] / response.quiet_rate) / response.sensitivity
        for name, response in STATIONS.items()
        if name in counts
    }
    return pd.DataFrame(implied, index=counts.index, dtype=float).median(axis=1)
