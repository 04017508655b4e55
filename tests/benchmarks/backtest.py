"""Coverage with no truth supplied, on records cut off at three dates: python backtest.py DATA

DATA is the folder of real measurements. Each row sets the default band beside the one-split band
of the same backend, on a test period that neither has seen. `--dose FOLDER...` adds real dose sets.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from uq_core.data.splits import Split
from uq_core.plugins.registry import implementation
from uq_core.protocols import CaseContext, FitContext
from uq_core.runtime import Progress
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.calibrating.safeguards import Safeguards
from uq_core.sensor.calibrating.thresholds import calibrate
from uq_core.workflows import make_plan
from uq_core.workflows.evaluation import assess
from uq_core.workflows.fitting import fit, wrap
from uq_core.workflows.preparation import divide

CUTS = (0.7, 0.85, 1.0)  # the share of each record that is kept; its last 15% is the test
FIELDS = {
    "trentino_tmax.nc": {"field": "tmax", "sensors": 3, "window": 14},
    "metr_la_week.nc": {"field": "speed", "sensors": 10, "window": 12},
    "era5_uk_t2m.nc": {"field": "t2m", "sensors": 5, "window": 12},
    "ersst_monthly.nc": {"field": "sst", "sensors": 12},
    "ncep_wind.nc": {"field": "u,v", "sensors": 12},
    "kuramoto.mat": {"field": "uu", "sensors": 12},
}


def records(arguments, stride=10):
    for seed in range(6):
        yield f"dose, simulated, seed {seed}", "dose", None, {"data_seed": seed, "stride": stride}
    for folder in arguments.dose:
        yield f"dose, {folder.name}", "dose", folder, {"stride": stride}
    for name, options in FIELDS.items():
        # The sensors are placed on the first half, which precedes every test period.
        yield name, "files", arguments.data / "fields" / name, options | {"split": "50,25,25"}


def loaded(backend, case, data, options):
    plan = make_plan({"backend": backend, "case": case, "data": data, "options": options})
    return plan, implementation(plan.case.implementation)(plan.case_options, CaseContext(data))


def cut_off(dataset, share):
    """Keep the first part of the record, split 70/15/15 with no reading in two parts."""
    count = round(share * len(dataset.samples))
    gap = dataset.samples.layout.inputs.steps - 1
    test = round(0.85 * count)
    calibration = min(round(0.7 * count), test - gap - 19)  # 19 is the least for a 95% band
    parts = np.arange(calibration), np.arange(calibration + gap, test), np.arange(test + gap, count)
    return replace(dataset, split=Split(*parts))


def trained(plan, dataset, one_split=False):
    data = divide(dataset, plan.method, plain=one_split)
    backend = implementation(plan.backend.implementation)()
    return data, fit(backend, plan.backend_options, data, FitContext(data.scaling), plan.outages)


def tested(plan, data, fitted, one_split=False):
    """Return the coverage, the interval score and the margin."""
    predictor = wrap(fitted, data, 0.05, plain=one_split)
    calibration = calibrate(predictor, data.score, fitted.held_out, plan.method)
    safeguards = Safeguards.measure(predictor, fitted.held_out, calibration, alarm_rate=0.01)
    model = CalibratedModel(predictor, calibration, lambda: fitted.held_out, None, safeguards)
    metrics = assess(model, data.test, 0, Progress()).metrics()
    margin = (calibration.backtest or {}).get("margin")
    return metrics["coverage"], metrics["interval_score"], margin


def measure(plan, dataset, one_split):
    return tested(plan, *trained(plan, dataset, one_split), one_split)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--dose", type=Path, nargs="*", default=[])
    parser.add_argument("--only", default="", help="records whose name holds this text")
    arguments = parser.parse_args()
    print("| record | one split: covered | default: covered | margin | interval score ratio |")
    print("|---|---|---|---|---|")
    rows = []
    for name, case, data, options in records(arguments):
        if arguments.only not in name:
            continue
        plan, dataset = loaded(arguments.backend, case, data, options)
        found = []
        for share in CUTS:
            old, new = (measure(plan, cut_off(dataset, share), plain) for plain in (True, False))
            found.append((old[0], new[0], new[2], new[1] / old[1]))
        forms = ("{:.1%}", "{:.1%}", "{:.2f}", "{:.2f}")
        cells = (
            ", ".join(map(f.format, c)) for f, c in zip(forms, np.transpose(found), strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        rows += found
    old, new, _, ratios = np.transpose(rows)
    print(
        f"Mean coverage {new.mean():.3f} (one split {old.mean():.3f}); {(new < 0.9).sum()} of "
        f"{len(new)} periods under 0.90 ({(old < 0.9).sum()}); interval score ratio "
        f"{np.exp(np.log(ratios).mean()):.2f} (geometric mean)."
    )


if __name__ == "__main__":
    main()
