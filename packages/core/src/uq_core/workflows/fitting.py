"""Training: the deployed model, the models of a backtest's blocks, and the wrappers around them."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories
from uq_core.data.scaling import FieldScaling
from uq_core.data.splits import Fold, folds_in_turn
from uq_core.inputs.augmentation import with_random_outages
from uq_core.inputs.outages import INTACT
from uq_core.models.committee import as_one
from uq_core.predictors.base import Learnt, Lessons
from uq_core.predictors.chain import wrapped
from uq_core.predictors.filled import Filled
from uq_core.protocols import Backend, Fit, FitContext
from uq_core.runtime.checkpoint import Checkpoint
from uq_core.runtime.files import cache_folder, settings_key
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.workflows.preparation import Prepared
from uq_core.workflows.settings import Plan

# The wrappers learn from so many unseen samples, or fewer of a large field.
_UNSEEN_SAMPLES = 5000
_LEAST_UNSEEN_SAMPLES = 200
_UNSEEN_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class Fitted:
    """The deployed model, and the calibration samples with models that have not seen them."""

    fit: Fit
    held_out: HeldOut


def fit(
    backend: Backend, options: Any, data: Prepared, context: FitContext, outages: float | None = 0
) -> Fitted:
    """Train on all the training samples and, in a backtest, once more without each block.

    A cross-validation has only the models of its folds.

    `outages` is the share of the windows that lose sensors at random. With None, the backend
    chooses it.
    """

    @cache
    def with_outages(share: float) -> Samples:
        samples = data.train
        if isinstance(samples.layout.inputs, Histories) and share:
            inputs = with_random_outages(samples.inputs, data.check, share, context.seed)
            samples = replace(samples, inputs=inputs)
        return samples if data.transform is None else data.transform.samples(samples)

    def of_rows(rows: Array, share: float) -> Samples:
        return with_outages(share).take(rows)

    training = with_outages(outages or 0)
    context = replace(context, with_outages=with_outages if outages is None else None)
    if data.transform is not None or data.scaling.gaps:
        context = replace(context, scaling=FieldScaling.fit(training.targets))

    def without_each(folds: list[Fold], options: Any, name: str) -> list[Fit]:
        fits = []
        with context.progress.task(name, len(folds)) as advance:
            for number, fold in enumerate(folds):
                rows = np.flatnonzero(fold.fitted)
                rest = training.take(rows)
                quiet = replace(
                    context,
                    scaling=FieldScaling.fit(rest.targets),
                    progress=Progress(),
                    checkpoint=context.checkpoint.stage(f"block{number}"),
                    with_outages=partial(of_rows, rows) if outages is None else None,
                )
                fits.append(backend.fit(rest, options, quiet))
                advance(1)
        return fits

    if data.crossed:
        fits = without_each(folds_in_turn(training.groups), options, "Cross-validating")
        models = tuple(own.model for own in fits)
        # No sample is left from which a wrapper could learn, since all of them calibrate.
        together = replace(fits[0], model=as_one(models), validation=None)
        return Fitted(together, HeldOut(data.calibration, models, input_scores=data.input_scores))
    final = backend.fit(training, options, context)
    if len(data.block_starts) == 0:
        return Fitted(final, HeldOut(data.calibration, (final.model,)))
    options = options if final.block_options is None else final.block_options
    context = replace(context, deployed=final.model)
    models = tuple(own.model for own in without_each(training.folds(), options, "Backtesting"))
    return Fitted(final, HeldOut(data.calibration, models, data.block_starts, data.input_scores))


def wrap(fitted: Fitted, data: Prepared, alpha: float, plain: bool = False) -> Filled:
    """Fit the wrappers, from a backtest's errors or else from the fit's validation samples.

    A `plain` run keeps to the published recipe, and so learns nothing from errors.
    """
    bare = Filled(data.check, inner=Learnt(fitted.fit.model))
    lessons = Lessons(data.train, data.scaling, data.score.bounds, alpha)
    if not plain and (held := _unseen(fitted, data)) is not None:
        enough = max(_LEAST_UNSEEN_SAMPLES, _UNSEEN_VALUES // data.score.weights.size)
        held = held.under(INTACT, bare, min(_UNSEEN_SAMPLES, enough))
        lessons = replace(lessons, unseen=list(held.batches(bare)))
    return replace(bare, inner=wrapped(fitted.fit.model, lessons, data.transform))


def _unseen(fitted: Fitted, data: Prepared) -> HeldOut | None:
    """Samples that calibrate an exact rule never take part."""
    if len(data.block_starts):
        return fitted.held_out
    if fitted.fit.validation is None:
        return None
    rows, model = fitted.fit.validation
    return HeldOut(data.train.take(rows), (model,))


def checkpoint_for(plan: Plan, training: Samples, context: FitContext) -> Checkpoint:
    """Name the slot after all that shapes the training, so that only the same job resumes."""
    data = hashlib.sha256()
    fields = training.targets
    labels = training.inputs, training.times, training.groups, training.layout.geometry.coordinates
    for array in (*labels, *(vars(fields.factors).values() if fields.factors else ())):
        data.update(b"" if array is None else array.tobytes())
    for batch in () if fields.factors else fields.batches():
        data.update(np.ascontiguousarray(fields.read(batch)).data)
    job = [plan.record(), context.alpha, plan.versions(), context.device, data.hexdigest()]
    path = cache_folder() / "training" / f"{settings_key(job)}.safetensors"
    return Checkpoint(path, context.team.leads)
