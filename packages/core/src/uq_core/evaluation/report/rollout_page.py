"""The report of a band on rollouts: coverage and width against the step."""

from collections.abc import Iterator, Sequence

import numpy as np

from uq_core.data.dataset import Source
from uq_core.data.geometry import Quantity
from uq_core.evaluation.report.drawing import BLUE, GREY, ORANGE, RED, style
from uq_core.evaluation.report.figures import chart, finished, mark_target
from uq_core.evaluation.report.page import filled
from uq_core.evaluation.report.sections import Panel
from uq_core.evaluation.report.subject import MOST_CHANNELS_DRAWN
from uq_core.evaluation.report.summary import Summary
from uq_core.evaluation.rollouts import Rollouts
from uq_core.evaluation.verdict import Metrics, counted


def render_rollouts(
    title: str, rollouts: Rollouts, channels: Sequence[Quantity], metrics: Metrics, source: Source
) -> str:
    """Return the page as HTML."""
    with style():
        panels = [_coverage(rollouts, metrics)]
        for at in np.flatnonzero(rollouts.counted.any(axis=(0, 1, 2)))[:MOST_CHANNELS_DRAWN]:
            panels += _of_channel(rollouts, at, channels[at])
    summary = Summary(metrics, tuple(channels), source)
    return filled(
        "rollout.html.jinja",
        title,
        summary,
        None,
        panels=panels,
        rollouts=rollouts,
        subject=None,
        details=[],
    )


def _coverage(rollouts: Rollouts, metrics: Metrics) -> Panel:
    steps = metrics["steps"]
    axes = chart("step", f"{counted(metrics)} (%)")
    rates = 100 * np.array(steps["rate"], dtype=float)
    ends = 100 * np.array([own or (np.nan, np.nan) for own in steps["interval"]])
    axes.fill_between(rollouts.ticks, *ends.T, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(rollouts.ticks, rates, ".-", color=BLUE, label="at the step")
    caption = "The shade is a 95% interval over the test trajectories."
    if rollouts.whole_path:
        so_far = np.logical_or.accumulate(rollouts.missed.any(axis=(2, 3)), axis=1)
        axes.plot(rollouts.ticks, 100 - 100 * so_far.mean(axis=0), color=ORANGE, label="up to it")
        caption += " The promise is about the orange line's end."
    axes.locator_params("x", integer=True)
    mark_target(axes, 100 * metrics["promised"]["target"])
    return Panel("Coverage against the step", finished(axes), caption)


def _of_channel(rollouts: Rollouts, at: int, channel: Quantity) -> Iterator[Panel]:
    ticks = rollouts.ticks
    errors = np.abs(rollouts.truth - rollouts.mean)
    axes = chart("step", channel.label, left=0.95)
    widths = rollouts.by_step(rollouts.upper - rollouts.lower)[:, at]
    axes.plot(ticks, widths, ".-", color=BLUE, label="band's width")
    axes.plot(ticks, rollouts.by_step(errors)[:, at], ".-", color=GREY, label="error")
    axes.set_ylim(bottom=0)
    axes.locator_params("x", integer=True)
    yield Panel(
        "Width against the step", finished(axes), "Both are means over points and trajectories."
    )

    totals = errors[..., at].sum(axis=1, where=rollouts.counted[..., at])
    path, point = np.unravel_index(totals.argmax(), totals.shape)
    parts = (rollouts.truth, rollouts.mean, rollouts.lower, rollouts.upper, rollouts.missed)
    truth, mean, lower, upper, missed = (own[path, :, point, at] for own in parts)
    axes = chart("step", channel.label, left=0.95)
    axes.fill_between(ticks, lower, upper, color=BLUE, alpha=0.25, linewidth=0, label="band")
    axes.plot(ticks, np.where(np.isnan(lower), np.nan, mean), color=BLUE, label="prediction")
    axes.scatter(ticks, truth, 12, np.where(missed, RED, "black"), zorder=3)
    axes.locator_params("x", integer=True)
    caption = "At the point with the largest error. Dots are the truth, red where it was missed."
    yield Panel("The worst path", finished(axes), caption)
