"""Training one backend on one set of samples."""

import hashlib
from dataclasses import replace
from importlib.metadata import version

from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories
from uq_core.inputs.augmentation import with_random_outages
from uq_core.inputs.checking import InputCheck
from uq_core.protocols import Backend, Fit, FitContext
from uq_core.runtime.checkpoint import Checkpoint
from uq_core.runtime.files import cache_folder, settings_key
from uq_core.workflows.settings import Plan


def fit(
    backend: Backend, plan: Plan, training: Samples, check: InputCheck, context: FitContext
) -> Fit:
    """Train, on windows of which the plan's share have lost sensors at random."""
    if isinstance(training.layout.inputs, Histories) and plan.outages:
        inputs = with_random_outages(training.inputs, check.relations, plan.outages, context.seed)
        training = replace(training, inputs=inputs)
    return backend.fit(training, plan.backend_options, context)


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
    data, scaling = hashlib.sha256(), context.scaling
    for array in (training.inputs, scaling.centre, scaling.spread, training.targets.read(slice(1))):
        data.update(array.tobytes())
    job = [plan.record(), context.alpha, versions(plan), context.device, data.hexdigest()]
    path = cache_folder() / "training" / f"{settings_key(job)}.safetensors"
    return Checkpoint(path, context.team.leads)
