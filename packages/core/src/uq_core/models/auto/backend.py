"""The `auto` backend."""

from dataclasses import replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.models.auto import networks
from uq_core.models.auto.blending import Blender, Choice
from uq_core.models.auto.calendar import Calendar, cycles_in
from uq_core.models.auto.candidates import candidates_for
from uq_core.models.auto.model import AutoModel
from uq_core.models.auto.options import AutoOptions
from uq_core.models.auto.selection import Mixture
from uq_core.protocols import Fit, FitContext, Model, ModelState, Predictor

# Calendar terms must bring the squared error down to this share, to be worth a second calibration.
_WITH_CALENDAR = 0.99


class BlendAgain(AutoOptions):
    """Options of a block fit, which tries only the candidates that the first fit chose."""

    choice: Choice


class NetworkAgain(AutoOptions):
    """Options of a block fit, which trains the network that the first fit chose."""

    options: Any


class AutoBackend:
    """Blends linear and kernel models of POD coefficients, or takes a network that beats them."""

    def choose_device(self, request: str) -> str:
        """Only a network can use a GPU. Looking for one is slow, so it must be asked for."""
        return networks.gpu_of_any() if request == "cuda" else "cpu"

    def fit(self, training: Samples, options: AutoOptions, context: FitContext) -> Fit:
        """Choose a model by cross-validation within `training`, and fit it."""
        if isinstance(options, NetworkAgain):
            context = replace(context, deployed=context.deployed and context.deployed.network)
            practice = networks.practice_for(options.network, training, context)
            return networks.fit_network(options.network, practice, options.options, context)
        if isinstance(options, BlendAgain):
            choice = options.choice
            blender = Blender(training, choice.cycles, options.rank, context)
            dated = blender.select(choice.dated) if choice.dated else None
            return Fit(blender.model(blender.select(choice.plain), dated))
        fit = _first_fit(training, options, context)
        context.progress.say(f"auto chose {fit.details['chose']}.")
        return fit

    def restore(self, state: ModelState, layout: Layout, device: str) -> Model:
        """Rebuild the blend or the network."""
        if "network" in state.config:
            return networks.NetworkModel.restore(state, layout, device)
        return (Calendar if "periods" in state.arrays else AutoModel).restore(state.arrays)


def _first_fit(training: Samples, options: AutoOptions, context: FitContext) -> Fit:
    cycles = cycles_in(training.times) if options.calendar_terms else ()
    blender = Blender(training, cycles, options.rank, context)
    candidates = candidates_for(training.layout.inputs)
    plain = blender.select(candidates)
    dated = None
    if cycles:
        with_terms = tuple(replace(candidate, calendar=True) for candidate in candidates)
        tried = blender.select(with_terms + plain.candidates)
        dated = tried if tried.loss <= _WITH_CALENDAR * plain.loss else None
    cycles = cycles if dated else ()
    choice = Choice(plain.candidates, dated.candidates if dated else (), cycles)
    model = blender.model(plain, dated)
    validation = None
    if training.times is None:
        fold = training.folds(seed=context.seed)[0]
        validation = np.flatnonzero(fold.held), blender.model(plain, rows=fold.fitted)
    terms = f", with calendar terms of the {' and the '.join(cycles)}" if cycles else ""
    details: dict[str, Any] = {"chose": f"{dated or plain}{terms}", "modes": len(blender.modes)}
    again = BlendAgain(**options.model_dump(), choice=choice)
    blend = Fit(model, details=details, validation=validation, block_options=again)

    name: str | None = options.network
    if name == "auto":
        linear = blender.select(tuple(c for c in candidates if not c.curved))
        spread = blender.coefficients.var(axis=0, dtype=np.float64).sum()
        shares = np.sqrt(plain.loss / np.maximum([spread, linear.loss], np.finfo(float).tiny))
        gains = networks.likely_to_gain(training, *shares)
        name = networks.network_for(training.layout) if gains else None
    if name is None or name == "none":
        return blend
    return _against_network(blend, blender, plain, name, options, context)


def _against_network(
    blend: Fit,
    blender: Blender,
    plain: Mixture,
    name: str,
    options: AutoOptions,
    context: FitContext,
) -> Fit:
    """Train the network, and keep whichever of the two errs less on samples that neither saw."""
    training = blender.training
    own = networks.network_options(name, options.network_tuning.get(name, {}), training.layout)
    fitted, held = networks.judging_split(training)
    context.progress.say(f"auto tries the {name} network. To skip that, add --set network=none.")
    practice = networks.practice_for(name, training, context)
    network = networks.fit_network(name, practice.take(fitted), own, context)
    ours, theirs = (
        networks.scaled_error(model, training.take(held), context)
        for model in (blender.model(plain, rows=fitted), network.model)
    )
    ratio = theirs / max(ours, np.finfo(float).tiny)
    verdict = f"{ratio:.2f} times the blend's error on {len(held)} validation samples"
    if not theirs < ours:
        chose = f"{blend.details['chose']}; the {name} network had {verdict}"
        return replace(blend, details={**blend.details, "chose": chose})
    validation: tuple[Array, Predictor] = (held, network.model)
    if network.validation is not None:
        validation = (fitted[network.validation[0]], network.validation[1])
    return replace(
        network,
        details={**network.details, "chose": f"the {name} network, with {verdict}"},
        validation=validation if training.times is None else None,
        block_options=NetworkAgain(network=name, options=network.block_options or own),
    )
