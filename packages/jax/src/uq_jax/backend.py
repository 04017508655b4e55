"""The `jax` backend: the first two stages of UQNO. The third, calibration, is the core's."""

from dataclasses import replace
from math import ceil, prod

import jax
import numpy as np

from uq_core.data.dataset import Samples
from uq_core.data.geometry import Grid
from uq_core.data.layout import Histories, Layout
from uq_core.data.scaling import InputScaling
from uq_core.errors import InputError
from uq_core.models import PodBackend, PodModel, PodOptions
from uq_core.protocols import Fit, FitContext, ModelState
from uq_core.runtime import if_memory_runs_out
from uq_jax import devices, distributed
from uq_jax.architecture import USUAL_LAYERS, Architecture, settle_modes
from uq_jax.encoding import Encoding, global_scalings
from uq_jax.model import UqnoModel
from uq_jax.network import with_scaled_output
from uq_jax.options import JaxOptions
from uq_jax.stages import Parts, Stages, divide
from uq_jax.training import Trainer
from uq_jax.working_grid import WorkingGrid


class JaxBackend:
    """Fits and restores a UQNO, for fields on a grid."""

    choose_device = staticmethod(devices.choose_device)
    joined = staticmethod(distributed.joined)

    @if_memory_runs_out("Lower batch_size or width, as with --set batch_size=2.")
    def fit(self, training: Samples, options: JaxOptions, context: FitContext) -> Fit:
        geometry = training.layout.geometry
        if not isinstance(geometry, Grid) or not 1 <= len(geometry.shape) <= 3:
            raise InputError(
                f"The fields lie on a {geometry.kind} of shape {geometry.shape}, but the Fourier "
                "operator needs a grid of one to three axes. Use the torch or pod backend."
            )
        return fit_on(training, options, context, devices.find_device(context.device))

    def restore(self, state: ModelState, layout: Layout, device: str) -> UqnoModel:
        return UqnoModel.from_state(state, layout, devices.find_device(device))


def _choose_encoding(
    training: Samples, parts: Parts, options: JaxOptions, context: FitContext
) -> Encoding:
    layout = training.layout
    full = layout.geometry.shape
    histories = isinstance(layout.inputs, Histories)
    grid = WorkingGrid.within(full, options.working_points if histories else prod(full))
    if options.published:
        return Encoding(layout, *global_scalings(training.take(parts.base)), grid)
    # Scaled point by point, a field is smooth enough for a coarser grid to carry it.
    scaling = context.scaling if histories else context.scaling.per_channel()
    encoding = Encoding(layout, InputScaling.fit(training), scaling, grid)
    # From an input field, the operator is far ahead of a linear fit after its first epochs.
    if not histories or options.start == "random":
        return encoding
    on_cpu = replace(context, device="cpu")
    start = PodBackend().fit(training.take(parts.base), PodOptions(), on_cpu).model
    assert isinstance(start, PodModel)
    return replace(encoding, start=start)


def _require_usable_inputs(training: Samples, options: JaxOptions) -> None:
    if not np.isfinite(training.inputs).all():
        raise InputError(
            "The training inputs hold NaN or infinity, but the Fourier operator needs a number "
            "everywhere. Fill the gaps, or drop those samples."
        )
    if training.layout.inputs.logarithmic and not options.published and training.inputs.min() <= 0:
        raise InputError(
            f"The training inputs go down to {training.inputs.min():g}, but inputs marked as "
            "logarithmic must be positive. Correct them, or remove that mark."
        )


def fit_on(training: Samples, options: JaxOptions, context: FitContext, device: jax.Device) -> Fit:
    """Train the base network, and then the residual network on its errors."""
    _require_usable_inputs(training, options)
    kind = training.layout.inputs
    rng = np.random.default_rng(context.seed)
    parts = divide(training, options)
    encoding = _choose_encoding(training, parts, options, context)
    grid = encoding.grid.shape
    modes = settle_modes(options.modes, grid, kind.kind)
    details: dict[str, float | int | str] = {
        **{f"{name}_samples": len(part) for name, part in parts._asdict().items()},
        "working_grid": " x ".join(map(str, grid)),
        "modes": " x ".join(map(str, modes)),
    }
    if grid != encoding.grid.full:
        spread_out = training.targets.take(slice(None, None, ceil(len(training) / 32)))
        details["interpolation_loss"] = lost = encoding.interpolation_loss(spread_out)
        context.progress.say(
            f"Working on a {details['working_grid']} grid, which loses {lost:.2%} of the fields' "
            "variation. Raise working_points for a finer one."
        )
    targets = encoding.targets(training.targets.take(parts.base))
    features = encoding.features(targets, rng)
    histories = isinstance(kind, Histories)
    sizes = Architecture(
        grid=grid,
        modes=modes,
        padding=options.padding,
        width=options.width,
        layers=options.layers or USUAL_LAYERS[kind.kind],
        head=options.head,
        inputs=prod(kind.shape) if histories else len(kind.channels),
        features=features.shape[-1],
        outputs=len(training.layout.channels),
        encoder_width=options.encoder_width if histories else None,
    )
    stages = Stages(training, parts, options, encoding, features, sizes, device)
    trainer = Trainer(options, context, device)
    base, base_curve, details["base_epoch"] = trainer.train(stages.base_stage(targets, rng))
    if encoding.start is not None:
        details["network_share"] = share = stages.useful_share(base)
        base = with_scaled_output(base, share)
    stage, typical = stages.residual_stage(base, context.alpha, rng)
    residual, residual_curve, details["residual_epoch"] = trainer.train(stage)
    unit = typical * encoding.field_scaling.spread
    model = UqnoModel(sizes, encoding, features, base, residual, unit, options.published, device)
    return Fit(model, (base_curve, residual_curve), details, (parts.unseen, model))
