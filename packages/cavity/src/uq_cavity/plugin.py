"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl

# Chosen on validation samples. POD modes resolve the thin layer at the lid, where a trunk stalls.
DEEPONET = {
    "basis": "pod",
    "scaling": "channel",
    "loss": "relative",
    "cell": "lstm",
    "patch": 10,
    "dropout": 0.01,
}
FULL_SIZE = {"hidden": 128, "rank": 128, "points": 512, "steps": 10_000, "scale": "learned"}


@hookimpl
def uq_cases() -> list[CaseSpec]:
    return [
        CaseSpec(
            name="cavity",
            summary="Turbulent kinetic energy in a cavity from its lid's speed (simulated)",
            implementation="uq_cavity.case:load",
            options="uq_cavity.case:CavityOptions",
            inputs="history",
            geometry="grid",
            presets={
                "quick": {"resolution": 17, "samples": 400, "split": (70, 15, 15)},
                "paper": {"samples": 4937, "split": (3949, 493, 495)},
            },
            tuning={
                "jax": {"default": {"start": "random"}},
                "torch": {
                    "quick": DEEPONET,
                    "default": DEEPONET | FULL_SIZE,
                    "paper": {"cell": "lstm", "trunk": (512, 512, 512), "activation": "relu"},
                },
            },
        )
    ]
