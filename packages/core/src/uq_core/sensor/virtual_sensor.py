"""A trained, calibrated model in use."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.band import Band, Problems, joined
from uq_core.conformal.level import percent
from uq_core.data.geometry import Grid
from uq_core.data.interpolation import resample
from uq_core.data.layout import Histories
from uq_core.errors import InputError, NoBandWarning, RunFolderError
from uq_core.io.queries import Query, array_query, as_table, read_file, table_query
from uq_core.io.truths import match_truths
from uq_core.plugins.registry import discover
from uq_core.runtime.files import file_hash
from uq_core.sensor.calibrated import CalibratedModel, Outcome
from uq_core.sensor.manifest import MANIFEST, METRICS, read_json
from uq_core.sensor.run import Run
from uq_core.sensor.run_folder import read_run, read_samples
from uq_core.sensor.selections import AtPoints, OtherResolution, Quantities, Selection, WholeField
from uq_core.sensor.tracker import DriftState, Tracker
from uq_core.sensor.updating import Update, apply_truths

_UNCALIBRATED = (
    "UNCALIBRATED: these values are interpolated between the calibrated points, so their limits "
    "promise nothing"
)
_CACHED_QUANTITY_SETS = 16


class VirtualSensor:
    """What `uq.run` and `uq.load` return."""

    def __init__(self, path: Path, run: Run) -> None:
        self.path, self.run, self.layout = path, run, run.trained.layout
        self.source = run.trained.record.source
        self._manifest = path.resolve() / MANIFEST
        self._identity = file_hash(self._manifest)
        self._tracker = Tracker(path, run.theta, run.delay)
        samples = cache(partial(read_samples, path.resolve(), self.layout, "calibration"))
        self._model = CalibratedModel(run.trained.estimator, run.calibration, samples)
        self._quantities = lru_cache(_CACHED_QUANTITY_SETS)(
            lambda texts: Quantities(self.layout, texts, self._model)
        )

    def __repr__(self) -> str:
        return f"VirtualSensor({str(self.path)!r})"

    @property
    def guarantee(self) -> str:
        return self._guarantee(WholeField(self.layout), self.drift.multiplier)

    @property
    def sensors(self) -> tuple[str, ...]:
        """The order of the last axis, when readings are an array."""
        return tuple(channel.name for channel in self.layout.inputs.channels)

    @property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.path, METRICS)

    @property
    def drift(self) -> DriftState:
        """The tracker's state now, including updates by other processes."""
        return self._tracker.state()

    def predict(
        self, readings: Any, units: str = "", *, at: Any = None, quantities: Sequence[str] = ()
    ) -> Band:
        """Return a band and a status for each window of the readings.

        Args:
            readings: a table with dates and a named column for each sensor; an array of
                (samples, steps, sensors); or the path of a file that holds either.
            units: those of readings that declare none, such as "counts/min".
            at: (points, axes) coordinates, to get those points instead of the whole field.
            quantities: such as "peak" or "mean:lat=30..60", to get those instead.
        """
        query = self.query(readings, units)
        band = joined(self.bands(query, self.select(query, at, quantities)), len(query))
        if not band.has_band.all():
            warnings.warn(str(Problems().add(band)), NoBandWarning, stacklevel=2)
        return band

    def update(self, readings: Any, truth: Any, units: str = "") -> Update:
        """Feed in the truth for windows of the readings, so that later bands follow the drift.

        Args:
            truth: an array with one field a window, NaN where not observed; an xarray object with
                a time axis; a table of probes; or the path of a file that holds one of these.
        """
        self._require_same_run()
        query = self.query(readings, units)
        if query.inputs.shape[1:] != self.layout.inputs.shape:
            raise InputError("Truth counts only for inputs at the run's own resolution.")
        truths, unmatched = match_truths(truth, query, self.layout)
        if not truths:
            raise InputError(
                "The dates do not overlap: no truth belongs to a window of the readings."
            )
        start = self.run.trained.history.facts["periods"].get("test", [None])[0]
        if query.times is not None and start and self._dated:
            # The model has learnt from earlier truths, so they would make its bands look too wide.
            unseen = {at: t for at, t in truths.items() if query.times[at] >= np.datetime64(start)}
            truths, unmatched = unseen, unmatched + len(truths) - len(unseen)
        return apply_truths(truths, unmatched, query, self._model, self._tracker)

    def query(self, readings: Any, units: str = "") -> Query:
        """Check readings and cut them into windows."""
        if isinstance(readings, Query):
            return readings
        if isinstance(readings, str | Path):
            readings = read_file(Path(readings), self.run.trained.history.settings["case"])
        if isinstance(readings, dict):
            readings = as_table(readings)
        kind = self.layout.inputs
        if not isinstance(readings, pd.DataFrame):
            return array_query(readings, kind, units)
        if not isinstance(kind, Histories):
            raise InputError("This run takes whole input fields. Pass an array or a .npy file.")
        return table_query(readings, kind, units)

    def select(self, query: Query, at: Any = None, quantities: Sequence[str] = ()) -> Selection:
        texts = (quantities,) if isinstance(quantities, str) else tuple(quantities)
        if at is not None and texts:
            raise InputError("Ask for chosen points or for derived quantities, not both at once.")
        grid = self.layout.geometry
        if query.inputs.shape[1:] != self.layout.inputs.shape:
            if not isinstance(grid, Grid):
                raise InputError(
                    f"The input fields have {query.inputs.shape[1]} points, but the run's mesh has "
                    f"{grid.points}. Give them on that mesh."
                )
            if at is not None or texts:
                raise InputError("Points and quantities need inputs at the run's own resolution.")
            return OtherResolution(self.layout, grid, query.inputs.shape[1:-1])
        if texts:
            return self._quantities(texts)
        return WholeField(self.layout) if at is None else AtPoints(self.layout, at)

    def bands(self, query: Query, selection: Selection) -> Iterator[Band]:
        """Yield the bands batch by batch, so that a long record needs little memory."""
        self._require_same_run()
        drift, gaps = self.drift, bool(np.isnan(query.inputs).any())
        guarantee = self._guarantee(selection, drift.multiplier, gaps)
        size = max(prod(selection.layout.field_shape), prod(self.layout.field_shape))
        self._tracker.note_issued(query.keys(), drift)
        for batch in row_blocks(len(query), size):
            inputs = resample(query.inputs[batch], self.layout.inputs.shape)
            band = self._band(self._model.predict(inputs), selection, drift.multiplier, guarantee)
            yield replace(band, times=query.take(batch).times)

    def _require_same_run(self) -> None:
        """The stored samples and the tracker are read on demand, and must be this model's."""
        if self._manifest.exists() and file_hash(self._manifest) != self._identity:
            raise RunFolderError(
                f"{self._manifest.parent} was replaced after it was loaded. Load it again, "
                "or restart the service."
            )

    @property
    def _dated(self) -> bool:
        kind = self.layout.inputs
        return isinstance(kind, Histories) and kind.step is not None and kind.step.dated

    def _band(
        self, outcomes: list[Outcome], selection: Selection, multiplier: float, guarantee: str
    ) -> Band:
        dtype, shape = self.run.trained.record.dtype, selection.layout.field_shape
        fields: Array = np.full((3, len(outcomes), *shape), np.nan, dtype)
        for sample, one in enumerate(outcomes):
            if one.predicted is not None:
                fields[:, sample] = np.reshape(selection.interval(one, multiplier), (3, *shape))
        # Rounding to the field's own precision must not move a limit inward.
        fields[1], fields[2] = np.nextafter(fields[1], -np.inf), np.nextafter(fields[2], np.inf)

        score = self.run.calibration.score

        def names(sensors: tuple[int, ...]) -> tuple[str, ...]:
            return tuple(self.sensors[at] for at in sorted(set(sensors)))

        return Band(
            fields[0],
            fields[1],
            fields[2],
            guarantee,
            calibrated=selection.calibrated,
            multipliers=(multiplier,) * len(outcomes),
            has_band=np.array([one.predicted is not None for one in outcomes]),
            within_promise=np.array([one.within_promise(self.run.alarm_rate) for one in outcomes]),
            masked=selection.marks(~score.present),
            assumed=selection.marks(score.present & ~score.counted),
            status=tuple(one.status(self.run.alarm_rate) for one in outcomes),
            faulty_sensors=tuple(
                names(one.finding.missing + one.finding.faulty) for one in outcomes
            ),
            missing_sensors=tuple(names(one.finding.missing) for one in outcomes),
            p_value=tuple(one.p_value for one in outcomes),
            reasons=tuple(one.reason for one in outcomes),
        )

    def _guarantee(self, selection: Selection, multiplier: float, gaps: bool = False) -> str:
        calibration, covers = self.run.calibration, self.source.covers
        ending = f"; the band covers {covers}." if covers else "."
        if not selection.calibrated:
            return _UNCALIBRATED + ending
        if isinstance(selection, Quantities):
            level = replace(calibration.level, confidence=None)
            calibration = replace(
                calibration, promise=selection.promise, samples=selection.samples, level=level
            )
        elif multiplier < 1:
            target = percent(1 - self.run.risk)
            return (
                f"Drift tracking narrowed this band to {multiplier:.3g} of its calibrated width, "
                f"so it promises only a long-run rate near {target}, and only while truth keeps "
                f"arriving{ending}"
            )
        return calibration.guarantee(
            ordered=self.run.trained.record.ordered, covers=covers, gaps=gaps
        )


def load(run: str | Path, device: str = "auto") -> VirtualSensor:
    """Open a run folder, checking that its weights are the ones that were calibrated."""
    return VirtualSensor(Path(run), read_run(Path(run), discover(), device))
