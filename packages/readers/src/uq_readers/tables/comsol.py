"""COMSOL's exports, which have a column for each quantity and solution, as `T (K) @ t=0.5`."""

import re

import numpy as np
import pandas as pd

_AT_TIME = re.compile(r"(?i)(.*) @ (?:\d+: )?(.*, )?(?:t|time)=([-+.\de]+)(?: \w+)?(, .*)?")
_LENGTH_UNIT = re.compile(r"(?m)^% Length unit[:,]\s*(\w+)")
_AXIS = re.compile("(?i)[xyzr]")


def with_length_units(frame: pd.DataFrame, titles: str) -> pd.DataFrame:
    """The coordinates' unit stands above the table."""
    if (unit := _LENGTH_UNIT.search(titles)) is None:
        return frame
    return frame.rename(
        columns=lambda name: f"{name} [{unit[1]}]" if _AXIS.fullmatch(name) else name
    )


def with_times_as_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the times a column `t`, and the parameters of a sweep a column `run`."""
    found = [_AT_TIME.fullmatch(str(label)) for label in frame.columns]
    timed = np.array([bool(own) for own in found], dtype=bool)
    if not timed.any():
        return frame
    parts = [own.groups("") for own in found if own]
    labels = pd.MultiIndex.from_tuples(
        [((before + after).strip(", "), time, name) for name, before, time, after in parts],
        names=["run", "t", None],
    )
    values = frame.loc[:, timed].set_axis(labels, axis=1)
    # At an event, it writes the solutions before and after.
    values = values.loc[:, ~labels.duplicated(keep="last")].stack(["run", "t"], future_stack=True)
    fixed = frame.loc[values.index.get_level_values(0), ~timed].reset_index(drop=True)
    values = values.droplevel(0).reset_index()
    values["t"] = pd.to_numeric(values["t"], errors="coerce")
    swept = values["run"].nunique() > 1
    return pd.concat([fixed, values if swept else values.drop(columns="run")], axis=1)
