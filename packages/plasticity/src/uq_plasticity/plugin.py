"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl


@hookimpl
def uq_cases() -> list[CaseSpec]:
    return [
        CaseSpec(
            name="plasticity",
            summary="Stress in a steel dog-bone from its displacement history (simulated)",
            implementation="uq_plasticity.case:load",
            options="uq_plasticity.options:PlasticityOptions",
            inputs="history",
            geometry="mesh",
            presets={
                "quick": {"elements": 96, "samples": 200, "split": (60, 20, 20)},
                "paper": {"samples": 14404, "split": (11920, 2384, 100), "min_test": 20},
            },
            tuning={
                # The torch backend's `paper` preset holds what the published networks share.
                "torch": {"paper": {"cell": "gru", "trunk": (128, 128, 128), "activation": "tanh"}},
            },
        )
    ]
