"""The last steps of `uq run` and `uq calibrate`: calibrate, test, report and save."""

from dataclasses import replace
from math import exp

from uq_core.operation.virtual_sensor import VirtualSensor
from uq_core.pipeline.judging import Judge, Request
from uq_core.progress import Progress
from uq_core.report.page import run_report
from uq_core.storage.destination import Destination
from uq_core.storage.manifest import History
from uq_core.storage.run_folder import Run, write_run
from uq_core.trained import Evidence, Trained


def publish(
    trained: Trained,
    evidence: Evidence,
    history: History,
    request: Request,
    destination: Destination,
    progress: Progress,
    *,
    slim: bool,
    keep_tracker: bool,
) -> VirtualSensor:
    judge, recipe = Judge(trained, evidence, request, progress), request.recipe
    measured, assessment = judge.test(), judge.assessment
    risk = recipe.rule.risk(recipe.level)
    run = Run(trained, judge.reference, history, 0.0, request.delay, risk, request.alarm_rate)
    if keep_tracker and assessment.replay is not None:
        # Without fresh truth a narrowed band has nothing behind it, so it never starts narrower.
        run = replace(run, theta=max(0.0, assessment.replay.final_theta()))

    metrics = {
        "guarantee": run.guarantee,
        "source": trained.source.description,
        "simulated": trained.source.simulated,
        "backend": trained.backend,
        "case": history.settings["case"],
        "calibrator": recipe.method,
        **vars(recipe.level),
        **measured,
        **history.facts,
        "seconds": history.facts["seconds"] | judge.seconds,
        "saved_multiplier": exp(run.theta),
        "alarm_rate": max(request.alarm_rate, judge.reference.p_floor),
    }
    metrics["requirements"] = [required.check(metrics) for required in request.requirements]
    with progress.task("Saving", 2) as advance:
        report = run_report(run, evidence.test, judge.issuer, assessment, metrics)
        advance(1)
        with destination.writing() as folder:
            write_run(folder, run, None if slim else evidence, metrics, report)
        advance(1)
    return VirtualSensor(destination.path, run)
