"""The entry point."""

from uq_core.plugins.specs import BackendSpec, hookimpl

QUICK = {"hidden": 32, "trunk": (32, 32), "rank": 16, "steps": 250, "passes": 10}
QUICK |= {"design_steps": 300}

# What the three published networks share. Each case names its own cell and trunk.
PAPER = {
    "layers": 4,
    "hidden": 256,
    "rank": 256,
    "trunk": (256, 256, 256),
    "activation": "relu",
    "head": False,
    "start": "random",
    "dropout": 0.1,
    "passes": 10,
    "epochs": 200,
    "batch": 64,
    "points": 0,
    "learning_rate": 1e-4,
    "weight_decay": 0.0,
    "schedule": "plateau",
    "offset_noise": 0.0,
}


@hookimpl
def uq_backends() -> list[BackendSpec]:
    """Offer the `torch` backend."""
    return [
        BackendSpec(
            name="torch",
            summary="Sequential DeepONet with Monte Carlo dropout (CMCO)",
            implementation="uq_torch.backend:TorchBackend",
            options="uq_torch.options:TorchOptions",
            presets={"quick": QUICK, "paper": PAPER},
            published_rule="uq_core.conformal.published:cmco",
            formula="uq_torch.formula:formula",
            designs="uq_torch.designs.backend:OperatorBackend",
            libraries=("torch",),
        )
    ]
