"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl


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
                # The torch backend's `paper` preset holds what the published networks share.
                "torch": {
                    "paper": {"cell": "lstm", "trunk": (512, 512, 512), "activation": "relu"},
                },
            },
        )
    ]
