"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl

DEEPONET = {"basis": "pod", "scaling": "channel", "loss": "relative", "dropout": 0.01}
FULL_SIZE = {"layers": 3, "hidden": 256, "rank": 128, "points": 512, "steps": 10_000}


@hookimpl
def uq_cases() -> list[CaseSpec]:
    return [
        CaseSpec(
            name="darcy",
            summary="Pressure from permeability in Darcy flow (simulated)",
            implementation="uq_darcy.case:load",
            options="uq_darcy.case:DarcyOptions",
            inputs="field",
            geometry="grid",
            alpha=0.1,
            presets={
                "quick": {"resolution": 16, "samples": 400, "split": (70, 15, 15)},
                "paper": {"samples": 2100, "split": (1500, 500, 100)},
            },
            tuning={"torch": {"quick": DEEPONET, "default": DEEPONET | FULL_SIZE}},
        )
    ]
