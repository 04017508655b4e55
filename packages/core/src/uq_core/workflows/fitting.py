"""Training: the deployed model, the models of a backtest's blocks, and the band's widths."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.score import PredictiveDistribution
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories
from uq_core.data.scaling import FieldScaling
from uq_core.inputs.augmentation import with_random_outages
from uq_core.inputs.outages import INTACT
from uq_core.models.transform import transformed
from uq_core.models.width_fitting import fit_widths
from uq_core.protocols import Backend, Fit, FitContext
from uq_core.runtime.checkpoint import Checkpoint
from uq_core.runtime.files import cache_folder, settings_key
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.held_out import Estimator, HeldOut, as_numbers
from uq_core.workflows.preparation import Prepared
from uq_core.workflows.settings import Plan

# The widths are learnt from so many samples, or fewer of a large field.
_WIDTH_SAMPLES, _LEAST_WIDTH_SAMPLES, _WIDTH_VALUES = 5000, 200, 2**24


@dataclass(frozen=True, eq=False)
class Fitted:
    """The deployed model, and the calibration samples with models that have not seen them."""

    fit: Fit
    estimator: Estimator
    held_out: HeldOut


def fit(
    backend: Backend, options: Any, data: Prepared, context: FitContext, outages: float | None = 0
) -> Fitted:
    """Train on all the training samples and, in a backtest, once more without each block.

    `outages` is the share of the windows that lose sensors at random. With None, the backend
    chooses it.
    """

    @cache
    def with_outages(share: float) -> Samples:
        samples = data.train
        if isinstance(samples.layout.inputs, Histories) and share:
            inputs = with_random_outages(samples.inputs, data.check, share, context.seed)
            samples = replace(samples, inputs=inputs)
        return samples if data.transform is None else transformed(samples, data.transform)

    def of_rows(rows: Array, share: float) -> Samples:
        return with_outages(share).take(rows)

    training, chooses = with_outages(outages or 0), outages is None
    context = replace(context, with_outages=with_outages if chooses else None)
    if data.transform is not None or data.scaling.gaps:
        context = replace(context, scaling=FieldScaling.fit(training.targets))
    final, models = backend.fit(training, options, context), []
    options = options if final.block_options is None else final.block_options
    if len(data.block_starts):
        with context.progress.task("Backtesting", len(data.block_starts) + 1) as advance:
            for number, rows in enumerate(_without_each_block(training, data.block_starts)):
                rest = training.take(rows)
                quiet = replace(
                    context,
                    scaling=FieldScaling.fit(rest.targets),
                    progress=Progress(),
                    checkpoint=context.checkpoint.stage(f"block{number}"),
                    with_outages=partial(of_rows, rows) if chooses else None,
                )
                models.append(backend.fit(rest, options, quiet).model)
                advance(1)
    held = HeldOut(
        data.calibration, tuple(models or [final.model]), data.block_starts, data.input_scores
    )
    return Fitted(final, Estimator(final.model, data.check, data.score, data.transform), held)


def _without_each_block(record: Samples, starts: Array) -> Iterator[Array]:
    """Windows that share readings with the block are left out with it."""
    assert record.times is not None
    kind, count = record.layout.inputs, len(record)
    overlapping = getattr(kind, "step", None) is not None and record.groups is None
    gap = min(kind.overlap, count // 5) if isinstance(kind, Histories) and overlapping else 0
    edges = [0, *np.searchsorted(as_numbers(record.times), starts), count]
    for first, end in itertools.pairwise(edges):
        yield np.r_[: max(0, first - gap), min(count, end + gap) : count]


def with_widths(fitted: Fitted, data: Prepared, alpha: float) -> Estimator:
    """Learn the band's widths from a backtest's errors, or else from the fit's validation samples.

    Samples that calibrate an exact rule never take part.
    """
    estimator, held = fitted.estimator, fitted.held_out
    if len(held.models) == 1:
        if fitted.fit.validation is None:
            return estimator
        rows, model = fitted.fit.validation
        held = HeldOut(data.train.take(rows), (model,))
    most = min(_WIDTH_SAMPLES, max(_LEAST_WIDTH_SAMPLES, _WIDTH_VALUES // data.score.weights.size))
    held, _ = estimator.under_outage(held, INTACT, most)
    transform, scaling = data.transform, data.scaling
    if transform is not None:
        scaling = FieldScaling.fit(transformed(data.train, transform).targets)

    def batches() -> Iterator[tuple[Array, PredictiveDistribution, Array]]:
        for own, samples in estimator.batches(held):
            truths, inputs = samples.targets.read(), samples.inputs
            predicted = own.predict_plain(inputs, samples.times)
            yield (
                transform.fields(truths, inputs) if transform else truths,
                predicted,
                own.standardised(inputs),
            )

    return replace(estimator, widths=fit_widths(batches(), scaling, alpha))


def versions(plan: Plan) -> dict[str, str]:
    packages = [spec.implementation.split(".")[0] for spec in (plan.backend, plan.case)]
    found = {}
    for name in dict.fromkeys(["uq_core", *packages, "numpy", *plan.backend.libraries]):
        try:
            found[name.replace("_", "-")] = version(name)
        except ModuleNotFoundError:  # a plugin's module need not be named after its distribution
            continue
    return found


def checkpoint_for(plan: Plan, training: Samples, context: FitContext) -> Checkpoint:
    """Name the slot after all that shapes the training, so that only the same job resumes."""
    data, fields = hashlib.sha256(), training.targets
    labels = (
        training.inputs,
        training.times,
        training.groups,
        training.layout.geometry.coordinates,
    )
    for array in (*labels, *(vars(fields.factors).values() if fields.factors else ())):
        data.update(b"" if array is None else array.tobytes())
    for batch in () if fields.factors else fields.batches():
        data.update(np.ascontiguousarray(fields.read(batch)).data)
    job = [plan.record(), context.alpha, versions(plan), context.device, data.hexdigest()]
    path = cache_folder() / "training" / f"{settings_key(job)}.safetensors"
    return Checkpoint(path, context.team.leads)
