"""The `torch` backend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import distributed

from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.protocols import Fit, FitContext, Model, ModelState
from uq_core.runtime import Team, if_memory_runs_out
from uq_torch.fitting import fit_model
from uq_torch.learned_scale import LearnedScale, with_learned_scale
from uq_torch.model import DropoutModel
from uq_torch.options import TorchOptions


class TorchBackend:
    """Fits and restores a Sequential DeepONet with Monte Carlo dropout."""

    def choose_device(self, request: str) -> str:
        if request != "cpu" and torch.cuda.is_available():
            return "cuda"
        if request == "cuda":
            raise InputError(
                f"--device is cuda, but torch {torch.__version__} finds no GPU. Use --device cpu, "
                "or install a CUDA build of torch on a machine with one."
            )
        return "cpu"

    @contextmanager
    def joined(self, team: Team, device: str) -> Iterator[None]:
        device = self.choose_device(device)
        if device == "cuda":
            if team.local_rank >= torch.cuda.device_count():
                raise InputError(
                    f"LOCAL_RANK is {team.local_rank}, but this machine has "
                    f"{torch.cuda.device_count()} GPUs. Start one process for each."
                )
            torch.cuda.set_device(team.local_rank)
        distributed.init_process_group("nccl" if device == "cuda" else "gloo")
        try:
            yield
        finally:
            distributed.destroy_process_group()

    @if_memory_runs_out("Lower batch, or set points to a few hundred, as with --set batch=16.")
    def fit(self, training: Samples, options: TorchOptions, context: FitContext) -> Fit:
        if isinstance(context.deployed, LearnedScale):
            context = replace(context, deployed=context.deployed.base)
        first = fit_model(training, options, context)
        fit = first if options.scale == "dropout" else with_learned_scale(first, training, context)
        steps = min(options.steps, options.backtest_steps or options.steps)
        return replace(fit, block_options=options.model_copy(update={"steps": steps}))

    def restore(self, state: ModelState, layout: Layout, device: str) -> Model:
        kind = DropoutModel if state.config["scale"] == "dropout" else LearnedScale
        return kind.restore(state, layout, device)
