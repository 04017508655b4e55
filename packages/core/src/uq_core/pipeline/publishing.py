"""The last steps of `uq run` and `uq calibrate`: calibrate, test, report and save."""

from dataclasses import replace
from math import exp

from uq_core.pipeline.judging import Request, judge
from uq_core.progress import Progress
from uq_core.report.page import run_report
from uq_core.storage.destination import Destination
from uq_core.storage.manifest import History
from uq_core.storage.run_folder import Run, write_run
from uq_core.trained import Evidence, Trained
from uq_core.virtual_sensor import VirtualSensor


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
    judgement = judge(trained, evidence, request, progress)
    assessment = judgement.assessment
    run = Run(trained, assessment.calibration, history, theta=0.0, delay=request.delay)
    if keep_tracker and assessment.replay is not None:
        # Without fresh truth a narrowed band has nothing behind it, so it never starts narrower.
        run = replace(run, theta=max(0.0, assessment.replay.final_theta()))

    metrics = {
        "guarantee": run.guarantee,
        "source": trained.source.description,
        "simulated": trained.source.simulated,
        "backend": trained.backend,
        "case": history.settings["case"],
        "calibrator": request.method,
        **vars(request.level),
        **judgement.metrics,
        **history.facts,
        "seconds": history.facts["seconds"] | judgement.seconds,
        "saved_multiplier": exp(run.theta),
    }
    with progress.task("Saving", 2) as advance:
        report = run_report(run, evidence.test, assessment, metrics)
        advance(1)
        with destination.writing() as folder:
            write_run(folder, run, None if slim else evidence, metrics, report)
        advance(1)
    return VirtualSensor(destination.path, run)
