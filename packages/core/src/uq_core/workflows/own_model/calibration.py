"""`uq.calibrate`, and the calibration that it returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.conformal.level import Level, percent
from uq_core.conformal.method import Method, PerPointRule
from uq_core.errors import InputError
from uq_core.io.labels import is_labelled, is_table
from uq_core.plugins.registry import discover
from uq_core.runtime.facts import as_html, as_text
from uq_core.workflows.own_model import arguments
from uq_core.workflows.own_model.arguments import labels_of, require_pair, values_of
from uq_core.workflows.own_model.form import LikeArrays
from uq_core.workflows.own_model.members import Members
from uq_core.workflows.own_model.predictions import Flat, Given, Kind
from uq_core.workflows.own_model.saving import SavedCalibration, read_calibration
from uq_core.workflows.own_model.spread_floor import spread_floor
from uq_core.workflows.own_model.steps import Steps, parts_of
from uq_core.workflows.own_model.thresholds import Fitting, limits_in_parts, moved
from uq_core.workflows.own_model.units import Units

_LEARNT = " (approximately, since a floor on the members' spread was chosen on the same samples)"


@dataclass(frozen=True, eq=False, repr=False)
class ArrayCalibration(SavedCalibration):
    """An immutable calibration for the predictions of one model."""

    @property
    def guarantee(self) -> str:
        return str(self.terms)

    @property
    def thresholds(self) -> Array:
        """Half-widths in multiples of the scale, in the shape of one field.

        For quantiles under `pointwise`, they are how far both move outward, before any margin.
        """
        flat = self.calibration.thresholds if self.offsets is None else self.offsets
        return self.field.restore(flat[None])[0]

    def band(
        self, mean: Any = None, scale: Any = None, *, lower: Any = None, upper: Any = None
    ) -> Band:
        """Put limits around new predictions, of the kind that was calibrated.

        Masked points and gaps get NaN limits. The band holds xarray objects if the predictions
        are such, and otherwise NumPy arrays.
        """
        given = self._given(mean, scale, lower, upper)
        template = given.template
        labels = self.labels or labels_of(template)
        flat = given.flat(self.field, labels, self.calibration.score, self.offsets is not None)
        limits = self._limits(flat)
        promised = ~np.isnan(limits[0])
        fields = [self.field.restore(values) for values in (flat.mean, *limits, promised)]
        if labels and is_labelled(template):
            fields = [labels.like(template, values) for values in fields]
        has_band = np.asarray(promised.any(axis=(1, 2)))
        return Band(
            fields[0],
            fields[1],
            fields[2],
            self.guarantee,
            has_band=has_band,
            within_promise=has_band,
            partly_promised=fields[3],
            axes=template.axes if is_table(template) else None,
            terms=self.terms,
            form=LikeArrays(self.field, labels, self.steps, template),
        )

    def report(
        self,
        path: str | Path,
        mean: Any = None,
        truth: Any = None,
        scale: Any = None,
        *,
        lower: Any = None,
        upper: Any = None,
        times: Any = None,
        groups: Any = None,
        title: str = "Your model",
        simulated: bool = False,
    ) -> dict[str, Any]:
        """Write the HTML report and return its metrics.

        The samples must be new to both the model and the calibration.
        """
        from uq_core.workflows.own_model.reporting import write_report

        given = self._given(mean, scale, lower, upper)
        labels = self.labels or labels_of(given.template, truth)
        additive = self.offsets is not None
        flat = given.flat(self.field, labels, self.calibration.score, additive, truth)
        truths = values_of("truth", truth, labels, whole=True)
        require_pair((len(flat.mean), *self.field.shape), truths.shape)
        units = Units.of(times, groups, [given.template, truth], labels, len(truths))
        if self.counted == "groups" and groups is None:
            raise InputError("The calibration counts groups, so its test must too. Give `groups`.")
        tested = flat.without_gaps(self.field.flatten(truths))
        return write_report(
            Path(path), self, flat, self._limits(flat), tested, units, title, simulated
        )

    def __repr__(self) -> str:
        return as_text(self._title(), self._facts())

    def _repr_html_(self) -> str:
        return as_html(self._title(), self._facts() | {"guarantee": self.guarantee})

    def _title(self) -> str:
        return f"Calibration {self.kind}, for samples of shape {self.field.shape}"

    def _facts(self) -> dict[str, str]:
        terms = self.terms
        return {
            "method": f"{self.calibration.method}, at {percent(1 - terms.level.alpha)}",
            "basis": f"{terms.basis.value}, from {terms.samples:,} {terms.counted}",
        }

    def _given(self, mean: Any, scale: Any, lower: Any, upper: Any) -> Given:
        given = Given.of(mean, scale, lower, upper, self.members)
        if given.kind is not self.kind:
            raise InputError(f"The calibration was made {self.kind}, so it must be used so too.")
        return given

    def _limits(self, flat: Flat) -> list[Array]:
        parts = parts_of(self.field, self.steps)
        limits = limits_in_parts(self.calibration, parts, moved(flat.predicted, self.offsets))
        return list(map(flat.without_gaps, limits))


def calibrate(
    mean: Any = None,
    truth: Any = None,
    scale: Any = None,
    method: str | None = None,
    alpha: float = 0.05,
    delta: float | None = None,
    *,
    member_axis: int | str | None = None,
    lower: Any = None,
    upper: Any = None,
    times: Any = None,
    groups: Any = None,
    step_axis: int | str | None = None,
    whole_path: bool = False,
    confidence: float | None = None,
    floor: Any = None,
    mask: Any = None,
    weights: Any = None,
    channel_axis: int | str | None = None,
    sample_dim: str | None = None,
) -> ArrayCalibration:
    """Calibrate a model on samples that it has not seen. Samples are on the first axis.

    Arrays may come from NumPy, torch, JAX, pandas or xarray. Labels must agree.
    The variables of a Dataset are channels. NaN marks a gap in any of them.

    Args:
        mean, truth: predictions and true values, of one shape.
        scale: the model's own uncertainty, if it has one.
        method: the calibrator; `pointwise` if unset.
        member_axis: the axis or dimension along which `mean` holds an ensemble's members. Their
            mean is the prediction, and their spread the scale. Unless you give a `floor`, one is
            chosen where small spreads come with large errors.
        lower, upper: a model's quantiles, in place of a scale. `mean` may then be left out.
        times: each sample's date or number in time, or the name of that coordinate. A coordinate
            or an index of dates counts unasked. The band then gets a backtest's margin.
        groups: each sample's label, or the name of that coordinate. A group counts as one sample.
        step_axis: the axis of `truth`, or its dimension, that counts a rollout's steps. A sample is
            then a trajectory, and each step is calibrated by itself.
        whole_path: cover all points at all steps of a trajectory at once, as `simultaneous` does.
        floor: the least scale, chosen without these samples. Without it, scales must be positive.
        mask: True at the points to use, in the shape of one field.
        weights: the area of each point, for `pooled` and `functional`.
        channel_axis: the axis of `truth`, or the name of its dimension, whose entries are different
            quantities. Each then gets its own widths.
        sample_dim: for xarray objects, the dimension of the samples, if it is not the first.
    """
    chosen = _method(method, Level(alpha, delta, confidence), step_axis, whole_path)
    if truth is None:
        raise InputError("No truth was given. Pass the true values as `truth`.")
    members = None if member_axis is None else Members.of(mean, member_axis).as_calibrated(mean)
    given = Given.of(mean, scale, lower, upper, members)
    template = given.template
    labels = labels_of(template, truth, sample_dim=sample_dim)
    if not labels and sample_dim is not None:
        raise InputError("sample_dim is for xarray objects. Move the samples to the first axis.")
    shape = values_of("mean", template, labels, whole=True).shape
    truths = values_of("truth", truth, labels, whole=True)
    require_pair(shape, truths.shape)
    field = arguments.field_shape(shape, channel_axis, template, labels)
    axis = arguments.field_axis("step_axis", step_axis, template, len(shape), labels)
    if axis is not None and axis == field.channel_axis:
        raise InputError("step_axis and channel_axis name the same axis. Give each its own.")
    steps = None if axis is None else Steps(axis, whole_path)

    score = arguments.score_of(field, labels, floor, mask, weights)
    additive = given.kind is Kind.QUANTILES and isinstance(chosen.rule, PerPointRule)
    flat = given.flat(field, labels, score, additive, truth)
    if scale is not None and not any(
        np.any(own, where=score.present) for own in flat.predicted.scale
    ):
        raise InputError("scale is zero everywhere. Turn dropout on, or pass scale=None.")
    score = score if given.kind is Kind.MEAN else chosen.adjusted(score)
    units = Units.of(times, groups, [template, truth], labels, len(truths))
    known = flat.without_gaps(field.flatten(truths))
    learnt = spread_floor(score, known, flat.predicted) if members and floor is None else None
    score = score if learnt is None else replace(score, floor=learnt)
    fitting = Fitting(chosen, score, known, flat.predicted, units, additive)
    calibration, offsets = fitting.in_parts(parts_of(field, steps))
    promise = _promise(calibration.promise, steps, groups) + ("" if learnt is None else _LEARNT)
    calibration = replace(calibration, promise=promise)
    counted = "groups" if groups is not None else "trajectories" if steps else "samples"
    return ArrayCalibration(
        calibration, field, given.kind, labels, members, steps, offsets, counted
    )


def load_calibration(path: str | Path) -> ArrayCalibration:
    """Read what `calibration.save` wrote. Neither the model nor its framework is needed."""
    return ArrayCalibration(**vars(read_calibration(Path(path))))


def _method(name: str | None, level: Level, step_axis: Any, whole_path: bool) -> Method:
    if whole_path and (step_axis is None or name not in (None, "simultaneous")):
        raise InputError("whole_path needs a step_axis, and is `simultaneous`. Leave method out.")
    return discover().method(name or ("simultaneous" if whole_path else "pointwise"), level)


def _promise(claim: str, steps: Steps | None, groups: Any) -> str:
    if steps:
        claim = (
            f"{claim}, at all steps together"
            if steps.whole_path
            else f"at each step by itself, {claim}"
        )
    return claim if groups is None else f"for a sample drawn at random from its group, {claim}"
