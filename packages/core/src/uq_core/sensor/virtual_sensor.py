"""A trained, calibrated model in use."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from itertools import pairwise
from math import isfinite, prod
from pathlib import Path
from typing import Any

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.band import Band
from uq_core.conformal.guarantee import guarantee_for
from uq_core.conformal.reasons import Reason
from uq_core.data.forecast import valid_times
from uq_core.data.geometry import Grid
from uq_core.data.interpolation import resample
from uq_core.data.layout import Histories, Layout
from uq_core.data.task import Observations, Task, Wanted
from uq_core.errors import InputError, RunFolderError
from uq_core.inputs.checking import Finding
from uq_core.io.readings import coordinates_in, observations_in
from uq_core.io.truths import issued_within, truths_for
from uq_core.models.own.model import OwnModel
from uq_core.runtime.files import file_hash
from uq_core.sensor.base import Sensor
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.promise.banding import band_of
from uq_core.sensor.promise.felt import untested
from uq_core.sensor.promise.probing import with_truths
from uq_core.sensor.promise.ruling import guarantee_of, lasting_reasons, log_reasons, rule
from uq_core.sensor.promise.verification import Verification, verify
from uq_core.sensor.run import Run
from uq_core.sensor.selecting.quantity_intervals import Quantities
from uq_core.sensor.selecting.selections import AtPoints, OtherResolution, Selection, WholeField
from uq_core.sensor.storage.manifest import DRIFT, MANIFEST
from uq_core.sensor.storage.stored_samples import read_held_out
from uq_core.sensor.truths.evidence import Standing
from uq_core.sensor.truths.ledger import DriftState, Ledger
from uq_core.sensor.truths.measurements import Measurements
from uq_core.sensor.truths.updating import Update, apply_truths

_CACHED_QUANTITY_SETS = 16
_VALUES_OF_A_WINDOW = 4000  # its readings, findings and reasons cost about as much as so many


class VirtualSensor(Sensor):
    """A model from fixed sensors to a field on fixed points, in use."""

    def __init__(self, path: Path, run: Run, device: str = "auto") -> None:
        self.path = path
        self.run = run
        self.layout = run.trained.layout
        self.source = run.trained.record.source
        folder = path.resolve()
        self._manifest = folder / MANIFEST
        self._identity = file_hash(self._manifest)
        self._own_ledger = Ledger(folder / DRIFT, run)
        held_out = cache(partial(read_held_out, folder, run.trained, device))
        self._model = CalibratedModel(
            run.trained.predictor, run.calibration, held_out, run.undated, run.safeguards
        )
        self._quantities = lru_cache(_CACHED_QUANTITY_SETS)(
            lambda texts: Quantities(self.layout, texts, self._model)
        )

    @property
    def guarantee(self) -> str:
        """What a band promises for sound readings, with the truths received so far."""
        standing = self.standing
        whole = WholeField(self.layout)
        reasons = lasting_reasons(self.run, standing, whole)
        promise = str(guarantee_of(self.run, standing, whole))
        partly = bool(reasons) and all(reason.outputs is not None for reason in reasons)
        return guarantee_for(promise, int(not reasons), 1, partly)

    @property
    def doubts(self) -> list[Reason]:
        """What the truths received so far say against the promise, whatever the readings."""
        return lasting_reasons(self.run, self.standing, WholeField(self.layout))

    @property
    def revision(self) -> str:
        """A name that changes whenever the truths do, in any process."""
        return self._ledger.summary().revision

    @property
    def target(self) -> float:
        """The coverage that the band promises, such as 0.95."""
        return 1 - self.run.risk

    @property
    def mean_field(self) -> Array:
        """(points, channels): the mean of the training fields, and NaN outside the domain."""
        return self.run.trained.training_mean

    @property
    def median_readings(self) -> Array:
        """(sensors,): the median of each one's training readings."""
        return self.run.trained.predictor.check.ranges.median

    @property
    def model(self) -> Any:
        """The model at the centre. That of your own estimator is the clone that was fitted."""
        centre = self.run.trained.predictor.model
        return centre.given if isinstance(centre, OwnModel) else centre

    @property
    def unnoticed_errors(self) -> dict[str, float]:
        """For each sensor that the others predict, the lasting error that their test allows it."""
        if (cross := self.run.trained.cross_check) is None:
            return {}
        reaches = zip(self.sensors, cross.reach.tolist(), strict=True)
        return {name: reach for name, reach in reaches if isfinite(reach)}

    @property
    def drift(self) -> DriftState:
        """The tracker's state now, including updates by other processes."""
        return self._ledger.summary().drift

    @property
    def standing(self) -> Standing:
        """All that the truths received so far say."""
        return self._ledger.summary().standing

    def update(self, readings: Any, truth: Any, units: str = "") -> Update:
        """Feed in the truth for windows of the readings, so that later bands follow the drift.

        Args:
            truth: an array with one field a window, NaN where not observed; an xarray object with
                a time axis; a table of probes; or the path of a file that holds one of these.
        """
        ledger = self._ledger
        observed = self.query(readings, units)
        if observed.inputs.shape[1:] != self.layout.inputs.shape:
            raise InputError("Truth counts only for inputs at the run's own resolution.")
        truths, unmatched = truths_for(truth, observed, self.layout)
        if not truths:
            raise InputError(
                "The dates do not overlap: no truth belongs to a window of the readings."
            )
        if self.layout.geometry.morphed and any(own.probes for _, own in truths):
            raise InputError(
                "The run's mesh is morphed, so a probe's coordinates do not say which node it "
                "reads. Give a field in the order of the nodes, with NaN where not observed."
            )
        if observed.times is not None and (start := self.run.unseen_from) is not None:
            # The model has learnt from earlier truths, so they would make its bands look too wide.
            unseen = [pair for pair in truths if observed.times[pair[0]] >= start]
            unmatched += len(truths) - len(unseen)
            truths = unseen
        update = apply_truths(truths, unmatched, observed, self._model, ledger)
        return replace(update, doubts=tuple(self.doubts))

    def forget(self, start: Any = None, end: Any = None) -> int:
        """Take back the truths of the windows from `start` to `end`, and return their number.

        Both are dates, and are included. For a forecast they are times of validity. With neither,
        all truths are taken back.
        """
        return self._ledger.forget(issued_within(self.layout, start, end), self._model.method)

    def stored_truths(self, closed: bool = False) -> AbstractContextManager[bytes | None]:
        """Give the ledger as a file's contents, if it has truths. While `closed`, it takes none."""
        return self._ledger.copied(closed)

    def verify(self, readings: Any, units: str = "", *, truth: Any = None) -> Verification:
        """Test whether the plant behaves like the training data. This changes nothing.

        Each sensor is predicted from the others, and any truth is set against the band.
        `readings` is as for `predict`, and `truth` as for `update`.
        """
        observed = self.query(readings, units)
        found = verify(self.run, observed, probed=truth is not None)
        share, regions = self._untested
        found = replace(found, untested_share=share, untested=regions)
        if truth is None:
            return found
        measured = Measurements.read(truth, observed, self.layout)
        return with_truths(found, self.run, self._model, self.standing, observed, measured)

    def checked(self, observed: Observations) -> tuple[Array, list[Finding]]:
        """Fill in missing and faulty readings, and say what was found. No model is run."""
        completed, findings = self.run.trained.predictor.completed(Task(observed))
        return completed.readings, findings

    def query(self, readings: Any, units: str = "") -> Observations:
        """Check readings and cut them into windows."""
        case = self.run.trained.history.settings["case"]
        return observations_in(readings, self.layout, units, case)

    def select(
        self, observed: Observations, at: Any = None, quantities: Sequence[str] = ()
    ) -> Selection:
        """Check a choice of points or quantities, for `bands`."""
        texts = (quantities,) if isinstance(quantities, str) else tuple(quantities)
        if at is not None and texts:
            raise InputError("Ask for chosen points or for derived quantities, not both at once.")
        grid = self.layout.geometry
        if observed.inputs.shape[1:] != self.layout.inputs.shape:
            if not isinstance(grid, Grid):
                raise InputError(
                    f"The input fields have {observed.inputs.shape[1]} points, but the run's mesh "
                    f"has {grid.points}. Give them on that mesh."
                )
            if at is not None or texts:
                raise InputError("Points and quantities need inputs at the run's own resolution.")
            return OtherResolution(self.layout, grid, observed.inputs.shape[1:-1])
        if texts:
            return self._quantities(texts)
        if at is None:
            return WholeField(self.layout)
        return AtPoints(self.run, Wanted(places=coordinates_in(at, grid.axes)))

    def layout_of(self, selection: Selection) -> Layout:
        """That of the outputs. Chosen points keep their names, if all are the run's own."""
        layout = selection.layout
        names = self.layout.geometry.names
        if not (names and isinstance(selection, AtPoints) and selection.probes.exact):
            return layout
        own = tuple(names[point] for point in selection.probes.neighbours[:, 0])
        return replace(layout, geometry=replace(layout.geometry, names=own))

    def bands(
        self, observed: Observations, selection: Selection, by_outage: bool = False
    ) -> Iterator[Band]:
        """Yield the bands batch by batch, so that a long record needs little memory.

        With `by_outage`, each new outage starts a batch, since calibrating one is slow.
        """
        ahead = valid_times(self.layout, observed.times)
        task = Task(observed, replace(selection.wanted, times=ahead))
        standings = self._standings(observed)
        from_log = self._log_reasons(observed)
        for batch in self._batches(observed, selection, by_outage):
            part = task.take(batch)
            readings = resample(part.readings, self.layout.inputs.shape)
            outcomes = self._model.predict(part.with_readings(readings))
            rulings = rule(self.run, outcomes, from_log[batch], standings[batch], selection)
            band = band_of(self.run, outcomes, standings[batch], rulings, selection)
            yield replace(band, times=part.observed.times, valid_times=part.wanted.times)

    @property
    def _ledger(self) -> Ledger:
        """The stored samples and the ledger are read on demand, and must be this model's."""
        if not self._manifest.exists():
            raise RunFolderError(
                f"{self._manifest.parent} was moved or deleted after it was loaded, and with it "
                "the truths that set the band's width. Load it again from where it is now."
            )
        if file_hash(self._manifest) != self._identity:
            raise RunFolderError(
                f"{self._manifest.parent} was replaced after it was loaded. Load it again, "
                "or restart the service."
            )
        return self._own_ledger

    @cached_property
    def _untested(self) -> tuple[float, tuple[str, ...]]:
        """By the sensors alone. The service verifies its log again after every reading."""
        return untested(self.run, ())

    def _standings(self, observed: Observations) -> list[Standing]:
        return self._ledger.issue(observed.keys())

    def _log_reasons(self, observed: Observations) -> list[tuple[Reason, ...]]:
        return log_reasons(self.run, observed)

    def _batches(
        self, observed: Observations, selection: Selection, by_outage: bool
    ) -> list[slice]:
        size = max(prod(selection.layout.field_shape), prod(self.layout.field_shape))
        starts = {batch.start for batch in row_blocks(len(observed), size + _VALUES_OF_A_WINDOW)}
        if by_outage and len(observed) > 1 and isinstance(self.layout.inputs, Histories):
            findings = self.checked(observed)[1]
            backwards = reversed(list(enumerate(findings)))
            starts |= set({(found.outage, found.faulty): at for at, found in backwards}.values())
        return [slice(*ends) for ends in pairwise([*sorted(starts), len(observed)])]
