"""`uq compare`: runs by setting, with paired intervals against the first."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uq_core.errors import InputError
from uq_core.evaluation.paired import METRICS as COMPARED
from uq_core.evaluation.paired import Difference, FieldFigures, differences
from uq_core.sensor.base import TrainedRun
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.manifest import (
    FIGURES,
    METRICS,
    Manifest,
    read_json,
    read_manifest,
    verified,
)

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("setting", "seeds", "metric", "mean", "sd", *Difference._fields)
# Entries of metrics.json that tell other promises and other data apart.
_OF_SETTING = ("calibrator", "alpha", "delta", "confidence", "adaptation", "source", "mean_field")


@dataclass(frozen=True, eq=False)
class StoredRun:
    folder: Path
    manifest: Manifest
    metrics: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        manifest = read_manifest(folder)
        verified(folder, manifest, METRICS)
        return cls(folder, manifest, read_json(folder, METRICS))

    @property
    def seed(self) -> int:
        return self.manifest.history.settings["seed"]

    @property
    def setting(self) -> str:
        """All that was chosen for it but the seed."""
        settings = self.manifest.history.settings | {"seed": None}
        return json.dumps([settings, *map(self.metrics.get, _OF_SETTING)], sort_keys=True)

    def figures(self) -> FieldFigures | None:
        """A network, an adapted run and a run of an earlier release have none."""
        if FIGURES not in self.manifest.files:
            return None
        return FieldFigures(**stored.load(self.folder, self.manifest, FIGURES)[0])


@dataclass(frozen=True, eq=False)
class Setting:
    """Runs that differ only in their seeds. It is named after the first."""

    runs: list[StoredRun]

    @property
    def name(self) -> str:
        return str(self.runs[0].folder)

    @property
    def metrics(self) -> dict[str, Any]:
        """As metrics.json, with each number the mean over the seeds."""
        return _averaged([run.metrics for run in self.runs])

    def against(self, other: "Setting") -> dict[str, Difference]:
        """It is empty unless all were tested on the same fields."""
        ours, theirs = ([run.figures() for run in own.runs] for own in (self, other))
        if not (all(ours) and all(theirs)):
            return {}
        return differences(list(filter(None, ours)), list(filter(None, theirs)))


def settings_of(runs: Iterable[str | Path | TrainedRun]) -> list[Setting]:
    """In the order given. Runs with the same seed are never taken for repeats of one setting."""
    settings: list[Setting] = []
    for given in runs:
        run = StoredRun.read(given.path if isinstance(given, TrainedRun) else Path(given))
        alike = (own for own in settings if own.runs[0].setting == run.setting)
        if home := next((own for own in alike if run.seed not in [r.seed for r in own.runs]), None):
            home.runs.append(run)
        else:
            settings.append(Setting([run]))
    if not settings:
        raise InputError("There is no run to compare. Give a list of run folders.")
    return settings


def compare(runs: Iterable[str | Path | TrainedRun]) -> "pd.DataFrame":
    """Return the table of `uq compare`, with a row for each setting and metric.

    Runs that differ only in their seed are one setting, with a `mean` and an `sd` over its `seeds`.
    `difference` is from the first setting, on the test `fields` that both have. Its 95% interval,
    from `low` to `high`, allows for the seeds and for the fields' dependence in time.
    """
    return table_of(settings_of(runs))


def table_of(settings: Sequence[Setting]) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for setting in settings:
        found = {} if setting is settings[0] else setting.against(settings[0])
        for metric in COMPARED:
            values = np.array([run.metrics.get(metric) for run in setting.runs], dtype=float)
            spread = values.std(ddof=1) if len(values) > 1 else np.nan
            paired = found.get(metric, [np.nan] * len(Difference._fields))
            rows.append([setting.name, len(values), metric, values.mean(), spread, *paired])
    return pd.DataFrame(rows, columns=COLUMNS).astype({"fields": "Int64"})


def _averaged(values: Sequence[Any]) -> Any:
    first = values[0]
    if all(isinstance(own, Mapping) for own in values):
        return {name: _averaged([own.get(name) for own in values]) for name in first}
    numeric = all(type(own) in (int, float) for own in values)
    return float(np.mean(values)) if numeric and len(set(values)) > 1 else first
