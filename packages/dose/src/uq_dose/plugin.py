"""The entry point."""

from uq_core.plugins.specs import CaseSpec, hookimpl

# Chosen on the end of each real set's training period, for error and for the cost of an outage.
DRIFT_PROOF = {"offset_noise": 0.5, "dropout": 0.02}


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
            reader="uq_dose.counts:read_counts",
            presets={
                "quick": {"stride": 10},
                # Days of 2001-2023 that give the paper's 6422, 1601 and 359 windows.
                "paper": {"split": (6428, 1607, 365)},
            },
            tuning={
                "jax": {"default": {"working_points": 1200, "steps": 6000}},
                "torch": {
                    "quick": DRIFT_PROOF,
                    "default": DRIFT_PROOF,
                    "paper": {"cell": "gru", "trunk": (256, 256, 256), "activation": "relu"},
                },
            },
        )
    ]
