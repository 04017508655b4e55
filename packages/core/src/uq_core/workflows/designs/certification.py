"""Calibrating a study's models, testing them and saving the run."""

from collections.abc import Sequence

import numpy as np

from uq_core.conformal.designs.bands import DesignBands
from uq_core.conformal.designs.trial import extremes
from uq_core.conformal.method import Method
from uq_core.evaluation.design_test import DesignTest
from uq_core.evaluation.report.design_page import Drawn, render_study
from uq_core.evaluation.requirements import Requirement
from uq_core.runtime.progress import Progress
from uq_core.sensor.designs.design_run import DesignRun, Terms, TrainedStudy
from uq_core.sensor.designs.design_sensor import DesignSensor
from uq_core.sensor.designs.storage import write_study
from uq_core.sensor.storage.destination import Destination
from uq_core.workflows.designs.evidence import Evidence, Example
from uq_core.workflows.designs.planning import check_method


def certify(
    trained: TrainedStudy,
    evidence: Evidence,
    method: Method,
    destination: Destination,
    requirements: Sequence[Requirement],
    slim: bool,
    progress: Progress,
) -> DesignSensor:
    """Set the margins, and write the run folder."""
    channels = trained.layout.channels
    crossed = trained.folds > 1
    check_method(method, evidence.calibrating, len(channels), crossed)
    level = method.level
    claim = method.rule.promise(level, False)
    terms = Terms(method.name, claim, level, method.risk, evidence.calibrating, evidence.best)
    parts = {name: evidence.parts(name) for name in evidence.trials}
    bands = {name: DesignBands.fit(own[0], method, crossed) for name, own in parts.items()}
    run = DesignRun(trained, terms, bands)
    tests = {name: DesignTest.of(*own, method, trained.bounds) for name, own in parts.items()}
    figures = {name: test.metrics(method, run.guarantee, channels) for name, test in tests.items()}

    source = trained.record.source
    metrics = figures.pop(terms.best) | {f"from_{name}": own for name, own in figures.items()}
    metrics |= trained.history.facts | {
        "backend": trained.record.backend,
        "case": trained.history.settings["case"],
        "calibrator": method.name,
        **vars(level),
        "simulated": source.simulated,
        "source": source.description,
        "guarantee": str(run.guarantee),
    }
    metrics["requirements"] = [required.check(metrics) for required in requirements]
    with progress.task("Saving", 1):
        test = tests[terms.best]
        drawn = [_drawn(example, test, at) for at, example in evidence.examples]
        report = render_study(trained.layout, test, drawn, metrics, source, trained.history)
        with destination.writing() as folder:
            if not slim:
                evidence.write(folder)
            write_study(folder, run, metrics, report)
    return DesignSensor(destination.path, run)


def _drawn(example: Example, test: DesignTest, at: int) -> Drawn:
    truth, mean, scale = example.fields
    inside = ~np.isnan(mean[:, 0])
    limits = np.full((2, *mean.shape), np.nan)
    marks = extremes(mean[inside])
    limits[:, inside] = test.bands[at].limits(mean[None, inside], scale[None, inside], marks)
    return Drawn(example.name, at, example.geometry, truth, *np.clip([mean, *limits], *test.bounds))
