"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl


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
        )
    ]
