"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl

# Chosen on validation samples. Stop operators hold the history, so the last steps are enough.
DEEPONET = {
    "basis": "pod",
    "scaling": "channel",
    "loss": "relative",
    "hysteresis": 7,
    "recent": 2,
    "dropout": 0.01,
}
FULL_SIZE = {"layers": 3, "hidden": 128, "rank": 64, "steps": 10_000, "scale": "learned"}
# A few histories that end just after a reversal make up much of the error. These cut theirs.
FULL_SIZE |= {"patch": 2, "weight_decay": 0.1}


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
                "torch": {
                    "quick": DEEPONET,
                    "default": DEEPONET | FULL_SIZE,
                    "paper": {"cell": "gru", "trunk": (128, 128, 128), "activation": "tanh"},
                },
            },
        )
    ]
