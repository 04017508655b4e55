"""The `torch` backend."""

from contextlib import AbstractContextManager

import numpy as np
import torch

from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.protocols import Fit, FitContext, Model, ModelState
from uq_core.runtime import Team
from uq_torch import distributed
from uq_torch.learned_scale import LearnedScale
from uq_torch.model import DropoutModel
from uq_torch.options import TorchOptions


class TorchBackend:
    def choose_device(self, request: str) -> str:
        if request == "cpu":
            return "cpu"
        if torch.cuda.is_available():
            return "cuda"
        if request == "cuda":
            raise InputError(
                f"--device is cuda, but torch {torch.__version__} finds no GPU. Use --device cpu, "
                "or install a CUDA build of torch on a machine with one."
            )
        return "cpu"

    def joined(self, team: Team, device: str) -> AbstractContextManager[None]:
        return distributed.joined(team, self.choose_device(device))

    def fit(self, training: Samples, options: TorchOptions, context: FitContext) -> Fit:
        model, curve = DropoutModel.fit(training, options, context)
        details = {"epochs": len(curve.train), "best_epoch": 1 + int(np.argmin(curve.validation))}
        held = training.hold_out(options.validation)[1]
        if options.scale == "dropout":
            return Fit(model, (curve,), details, (held, model))
        scaled, scale_curve = LearnedScale.fit(model, training, context)
        return Fit(scaled, (curve, scale_curve), details, (held, scaled))

    def restore(self, state: ModelState, layout: Layout, device: str) -> Model:
        kind = DropoutModel if state.config["scale"] == "dropout" else LearnedScale
        return kind.restore(state, layout, device)
