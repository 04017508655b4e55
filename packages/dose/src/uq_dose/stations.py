"""The paper's twelve neutron monitors, and how their rates follow solar activity."""

from typing import NamedTuple

import pandas as pd

from uq_core.data.layout import DAY, Step

UNITS = "counts/s"
DAILY = Step(seconds=DAY)


class Station(NamedTuple):
    """rate = quiet_rate * (1 - sensitivity * W / 100), for the solar activity index W."""

    quiet_rate: float
    sensitivity: float
    position: tuple[float, float]  # latitude and longitude, in degrees


# Straight-line fits of NMDB's daily rates of 2011-2017 against PARMA's W, in the paper's order.
STATIONS = {
    "ATHN": Station(57.4, 0.048, (37.97, 23.78)),
    "JUNG": Station(169.6, 0.139, (46.55, 7.98)),
    "NEWK": Station(103.2, 0.148, (39.68, -75.75)),
    "KERG": Station(241.2, 0.166, (-49.35, 70.25)),
    "OULU": Station(114.5, 0.160, (65.05, 25.47)),
    "APTY": Station(186.6, 0.159, (67.57, 33.4)),
    "FSMT": Station(229.7, 0.157, (60.02, -111.93)),
    "INVK": Station(205.5, 0.157, (68.36, -133.72)),
    "NAIN": Station(228.6, 0.156, (56.55, -61.68)),
    "THUL": Station(131.3, 0.158, (76.5, -68.7)),
    "SOPO": Station(334.3, 0.222, (-90.0, 0.0)),
    "TERA": Station(125.9, 0.179, (-66.65, 140.0)),
}


def implied_activity(counts: pd.DataFrame) -> pd.Series:
    """Return each day's W: the median of what known stations imply, so one fault is outvoted."""
    implied = {
        name: 100 * (1 - counts[name] / station.quiet_rate) / station.sensitivity
        for name, station in STATIONS.items()
        if name in counts
    }
    return pd.DataFrame(implied, index=counts.index, dtype=float).median(axis=1)
