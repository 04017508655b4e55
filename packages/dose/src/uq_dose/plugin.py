"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl

# Chosen on many sets of real stations, before their test periods. A few POD modes hold the maps,
# and the branch reads the week in one step.
DEEPONET = {
    "basis": "pod",
    "scaling": "channel",
    "rank": 8,
    "layers": 1,
    "patch": 7,
    "dropout": 0.02,
    "drift_noise": 3.0,
    "loss": "l2",
    "batch": 128,
}
# The linear baseline leans on stations that drift, and an FNO that starts from it keeps that fault.
FNO: dict[str, object] = {"start": "random"}


@hookimpl
def uq_cases() -> list[CaseSpec]:
    return [
        CaseSpec(
            name="dose",
            summary="Global cosmic-ray dose rate from a week of neutron monitor counts",
            implementation="uq_dose.case:load",
            options="uq_dose.case:DoseOptions",
            inputs="history",
            geometry="grid",
            takes_data=True,
            reader="uq_dose.counts:new_counts",
            presets={
                "quick": {"stride": 10},
                # Days of 2001-2023 that give the paper's 6422, 1601 and 359 windows.
                "paper": {"split": (6428, 1607, 365)},
            },
            tuning={
                "jax": {"quick": FNO, "default": FNO | {"working_points": 1200, "steps": 6000}},
                "torch": {
                    "quick": DEEPONET,
                    "default": DEEPONET | {"steps": 1500, "backtest_steps": 500},
                    "paper": {"cell": "gru", "trunk": (256, 256, 256), "activation": "relu"},
                },
            },
        )
    ]
