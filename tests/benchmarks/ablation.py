"""What each part of `auto` and of a band's width buys: python ablation.py DATA

Each part is taken out in turn, on the periods of backtest.py and on two simulated sets that span
decades. DATA is the folder of real measurements, and `--dose FOLDER...` adds real dose sets.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from backtest import CUTS, cut_off, loaded, records, tested, trained

from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.splits import split_in_order
from uq_core.models.auto.candidates import candidates_for
from uq_core.predictors.width_features import PointFacts
from uq_core.workflows import make_plan

AUTO = "uq_core.models.auto"
POINT_FEATURES = PointFacts.point_features


def without_candidates(trait):
    def others(inputs):
        return tuple(each for each in candidates_for(inputs) if not getattr(each, trait))

    return f"{AUTO}.backend.candidates_for", others


def only_the_own_scale(facts, predicted):
    """The model's own scale stays, since it is the rival that the width model must beat."""
    for at, feature in enumerate(POINT_FEATURES(facts, predicted)):
        yield feature if at == 2 else 0 * feature


# For each part, the name to replace and its stand-in. The first kind needs no new fit.
OF_THE_WIDTH = {
    "the backtest's margin": ("uq_core.conformal.backtest.margin", lambda factors: 1.0),
    "the limit on the margin": ("uq_core.conformal.backtest._USUAL_MOST", np.inf),
    "the width model": ("uq_core.predictors.widths.fit_widths", lambda *_: None),
    "its features of each point": (
        "uq_core.predictors.width_features.PointFacts.point_features",
        only_the_own_scale,
    ),
}
OF_THE_FIT = {
    "transforms": ("uq_core.workflows.preparation.choose_transform", lambda samples: None),
    "kernel members": without_candidates("curved"),
    "members that see the last step": without_candidates("latest"),
    "calendar terms": (f"{AUTO}.backend.cycles_in", lambda times: ()),
    "blending": (f"{AUTO}.selection._MOST_MEMBERS", 1),
    "the pull towards equal shares": (f"{AUTO}.selection._PULL", 1e-6),
    "the shift towards the line": (f"{AUTO}.blending.towards", lambda mixture, line: mixture),
    "width from disagreement": (f"{AUTO}.blending.widening", lambda *_: np.array([1.0, 0.0])),
}


def releases(seed, linear):
    """A cloud of any size over three decades. It keeps its shape only if the physics is linear."""
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, 60)
    size, place, width = rng.uniform([0, 0.3, 0.15], [3, 0.7, 0.3], (1500, 3)).T[..., None]
    cloud = np.exp(-(((x - place) / width) ** 2) / 2)
    fields = 10**size * cloud if linear else 10 ** (size * cloud)
    fields *= np.exp(0.03 * rng.standard_normal(fields.shape))
    readings = fields[:, 5::10] * np.exp(0.02 * rng.standard_normal((len(fields), 6)))
    sensors = Histories(tuple(Quantity(f"s{at}") for at in range(6)), steps=1)
    layout = Layout(sensors, Grid((Quantity("x"),), (x,)), (Quantity("C"),))
    samples = Samples(layout, readings[:, None], Fields.from_array(fields[..., None]))
    return Dataset(samples, split_in_order(len(fields), (60, 20, 20)), Source("", simulated=True))


def trials(arguments):
    """Yield each test with its group, its plan and its data."""
    plan = make_plan({"case": "files", "options": {"network": "none"}})
    for seed in range(3):
        for linear in (True, False):
            yield "releases", plan, releases(seed, linear)
    for _, case, data, options in records(arguments, stride=30):
        plan, dataset = loaded("auto", case, data, options | {"network": "none"})
        for share in CUTS:
            yield "dose" if case == "dose" else "records", plan, cut_off(dataset, share)


def without_each(plan, dataset):
    """Yield each part, with the coverage and the relative interval score without it."""
    fitted = trained(plan, dataset)
    coverage, whole, _ = tested(plan, *fitted)
    yield "nothing", coverage, 1.0
    for part, stand_in in (OF_THE_WIDTH | OF_THE_FIT).items():
        with patch(*stand_in):
            refitted = trained(plan, dataset) if part in OF_THE_FIT else fitted
            coverage, score, _ = tested(plan, *refitted)
        yield part, coverage, score / whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--dose", type=Path, nargs="*", default=[])
    ratios = defaultdict(lambda: defaultdict(list))
    covered = defaultdict(list)
    for group, plan, dataset in trials(parser.parse_args()):
        for part, coverage, ratio in without_each(plan, dataset):
            ratios[part][group].append(ratio)
            covered[part].append(coverage)
    print("taken out", *ratios["nothing"], "tests under 90%", "worst test", sep=" | ")
    for part, groups in ratios.items():
        changes = (f"{np.exp(np.log(own).mean()) - 1:+.1%}" for own in groups.values())
        short = sum(coverage < 0.9 for coverage in covered[part])
        print(part, *changes, short, f"{min(covered[part]):.1%}", sep=" | ")


if __name__ == "__main__":
    main()
