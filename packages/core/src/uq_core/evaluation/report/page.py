"""report.html: one file, with no outside assets."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from uq_core.data.dataset import Source
from uq_core.data.geometry import Quantity
from uq_core.evaluation import verdict
from uq_core.evaluation.report import sections
from uq_core.evaluation.report.drawing import style
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.subject import Subject
from uq_core.evaluation.report.summary import Summary
from uq_core.evaluation.report.traces import traces
from uq_core.evaluation.words import how_many, steps_in_words


def render(
    title: str, subject: Subject, metrics: verdict.Metrics, source: Source, history: Any = None
) -> str:
    """Return the page as HTML. `history` tells how a run's model was made."""
    constant = int(subject.constant.sum())
    maps = Map(subject.geometry, subject.inputs)
    with style():
        overview, *examples = sections.misses(subject, metrics, maps)
        details = list(sections.details(subject, metrics))
    return filled(
        "report.html.jinja",
        title,
        Summary(metrics, subject.channels, source, subject.inputs, constant),
        history,
        subject=subject,
        overview=overview,
        examples=examples,
        details=details,
        coastlines=bool(len(maps.coast)),
        traces=traces(subject, maps),
    )


def channel_names(channels: Sequence[Quantity]) -> str:
    """For a title."""
    names = ", ".join(channel.name.replace("_", " ") for channel in channels[:4])
    return f"{names} and more" if len(channels) > 4 else names


def filled(template: str, title: str, summary: Summary, history: Any, **own: Any) -> str:
    """A template, with what every report has and with its `own` values."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.globals |= {"how_many": how_many, "steps_in_words": steps_in_words}
    environment.filters["split_at_dates"] = re.compile(r"(\d{4}-\d\d-\d\d)").split
    columns = verdict.side_by_side(summary.metrics)
    script = (files(__package__) / "picker.js").read_text(encoding="utf-8")
    return environment.get_template(template).render(
        title=title,
        metrics=summary.metrics,
        source=summary.source,
        history=history,
        summary=summary,
        columns=list(columns),
        rows=verdict.metric_rows(list(columns.values()), units=summary.units),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **own,
    )
