"""The report's charts."""

from collections.abc import Mapping, Sequence
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import LogFormatter, MaxNLocator

from uq_core.arrays import Array
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.report.drawing import BLUE, GREY, ORANGE, RED, WIDTH, blank, data_url
from uq_core.protocols import Curve

RUNNING_WINDOW = 30
_INSIDE = "values inside the band (%)"


def chart(across: str, up: str, height: float = 3.1, left: float = 0.7) -> Axes:
    """Sizes are in inches."""
    box = (left / WIDTH, 0.55 / height, (WIDTH - left - 0.25) / WIDTH, 1 - 0.9 / height)
    axes = blank(height).add_axes(box)
    axes.set(xlabel=fill(across, 50), ylabel=fill(up, 36))
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)
    return axes


def finished(axes: Axes) -> str:
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(loc="upper center", ncols=3, fontsize=9, borderaxespad=0)
    if axes.get_yscale() == "log":  # the usual labels are mathematical text, which is turned off
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter())
    return data_url(axes.figure)


def mark_target(axes: Axes, percent: float) -> None:
    axes.axhline(percent, color="black", linestyle="--", linewidth=1, label=f"target, {percent:g}%")
    low = min(axes.dataLim.ymin, percent - 2)
    axes.set_ylim(low - 0.04 * (100 - low), 100 + 0.04 * (100 - low))


def _time_chart(times: Array, up: str, forecast: bool = False) -> Axes:
    dated = times.dtype.kind == "M"
    across = "" if dated else "time, in the data's own units"
    axes = chart("time that the forecast is for" if forecast else across, up)
    if dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return axes


def coverage_of_each_field(
    shares: Array, target: float, times: Array | None, forecast: bool, passes: str = ""
) -> str:
    """One dot a test field, in time, or else from the worst to the best.

    Where each share is a pass or a failure, `passes` says what passes, and the order is kept.
    """
    percents = 100 * shares
    up = f"{passes} (%)" if passes else _INSIDE
    if times is None:
        axes = chart("test fields" if passes else "test fields, worst first", up)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        percents = percents if passes else np.sort(percents)
    else:
        axes = _time_chart(times, up, forecast)
    across = 1 + np.arange(len(shares)) if times is None else times
    size = float(np.clip(3000 / len(shares), 5, 25))
    axes.scatter(across, percents, size, BLUE, linewidths=0, label="one field")
    if passes or (times is not None and len(shares) >= 5 * RUNNING_WINDOW):
        count = min(RUNNING_WINDOW, len(shares))
        running = pd.Series(percents).rolling(count, 1, center=True).mean()
        axes.plot(across, running, color=ORANGE, linewidth=1.2, label=f"mean of {count}")
    mark_target(axes, 100 * target)
    return finished(axes)


def coverage_by_load(shares: Mapping[str, Sequence[float]], target: float) -> str:
    """Each list holds the coverage of groups of test fields, smallest load first."""
    axes = chart("fifths of the test fields, by load", "inside the band (%)")
    for (label, values), look in zip(shares.items(), ((BLUE, "o"), (ORANGE, "s")), strict=False):
        percents = 100 * np.array(values, dtype=np.float64)
        axes.plot(percents, color=look[0], marker=look[1], label=label)
    axes.set_xticks(range(len(values)), ["smallest", *[""] * (len(values) - 2), "largest"])
    mark_target(axes, 100 * target)
    return finished(axes)


def tracker_multiplier(assessment: Assessment, times: Array) -> str:
    """How the drift tracker would have scaled the band through the test."""
    axes = _time_chart(times, "width, as a multiple of the fixed")
    axes.plot(times, assessment.series("multiplier"), color=BLUE)
    axes.axhline(1, color=GREY, linewidth=1)
    return finished(axes)


def calibration_effect(assessment: Assessment) -> str:
    """Histograms of the fields' coverage, with and without calibration."""
    axes = chart(_INSIDE, "test fields")
    raw, coverage = (100 * assessment.series(name) for name in ("raw_coverage", "coverage"))
    edges = np.linspace(np.nanmin([*raw, *coverage, 95 - 100 * assessment.level.alpha]), 100, 26)
    for values, colour, label in ((raw, GREY, "before calibration"), (coverage, BLUE, "after")):
        counts = np.histogram(values.clip(max=100), edges)[0]
        axes.stairs(counts, edges, color=colour, label=label, fill=True, alpha=0.6)
    return finished(axes)


def misses_against_error(assessment: Assessment) -> str:
    """One dot a test field."""
    axes = chart("mean relative error (%)", "values missed (%)")
    error = assessment.series("relative_error")
    missed = 1 - assessment.series("coverage")
    within = assessment.series("loss") <= assessment.rule.risk(assessment.level) + 1e-12
    critical = assessment.critical_outliers()
    for chosen, colour, label in (
        (within & ~critical, BLUE, "on target"),
        (~within & ~critical, ORANGE, "below it"),
        (critical, RED, "critical"),
    ):
        name = f"{label} ({chosen.sum()})"
        axes.scatter(100 * error[chosen], 100 * missed[chosen], 12, colour, label=name, alpha=0.7)
    return finished(axes)


def width_against_error(assessment: Assessment, units: str) -> str:
    """The error within each tenth of the values, by the width of their band."""
    units = f" ({units})" if units else ""
    axes = chart(f"half the band's width{units}", f"error{units}", left=1.05)
    half, error = assessment.pairs()
    groups = [group for group in np.array_split(np.argsort(half), 10) if len(group)]
    widths = [half[group].mean() for group in groups]
    level = 1 - assessment.level.alpha
    quantiles = [np.quantile(error[group], level) for group in groups]
    axes.plot(widths, quantiles, "o-", color=BLUE, label=f"{100 * level:g}% are below")
    axes.plot(widths, [error[group].mean() for group in groups], "s-", color=GREY, label="mean")
    axes.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1, label="band's edge")
    axes.locator_params("x", nbins=4)
    return finished(axes)


def sensor_losses(ratios: Mapping[str, float]) -> str:
    """Each sensor's ratio of the width without it to the width with it."""
    names = [name if len(name) < 15 else f"{name[:6]}...{name[-6:]}" for name in ratios]
    left = 0.3 + 0.085 * max(map(len, names))
    axes = chart("width without it / width with all", "", 1 + 0.18 * len(ratios), left)
    bars = axes.barh(range(len(ratios)), list(ratios.values()), color=BLUE, tick_label=names)
    backing = {"facecolor": "white", "pad": 1, "linewidth": 0}
    axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8, bbox=backing)
    axes.axvline(1, color="black", linestyle="--", linewidth=1, zorder=1)
    axes.set(xmargin=0.12, ylim=(len(ratios) - 0.4, -0.6))
    return finished(axes)


def training_curve(curve: Curve) -> str:
    """The losses of one stage of training."""
    axes = chart("epoch", "loss (no units)", left=0.95)
    lines = ((curve.train, GREY, "training"), (curve.validation, BLUE, "validation"))
    for losses, colour, label in lines:
        if losses:
            axes.plot(range(1, len(losses) + 1), losses, ".-", color=colour, label=label, ms=3)
    if min((*curve.train, *curve.validation), default=0) > 0:
        axes.set_yscale("log")
    return finished(axes)


def peak_errors(truth: Array, value: Array, lower: Array, upper: Array, label: str) -> str:
    """One bar a design: the interval on its peak, less the true peak."""
    axes = chart(f"true peak of {label}", "prediction - truth", left=0.95)
    held = (lower <= truth) & (truth <= upper)
    for chosen, colour, name in ((held, BLUE, "held the truth"), (~held, RED, "missed it")):
        ends = (lower - truth)[chosen], (upper - truth)[chosen]
        axes.vlines(truth[chosen], *ends, color=colour, linewidth=0.8, alpha=0.5)
        axes.scatter(truth[chosen], (value - truth)[chosen], 9, colour, label=name, zorder=3)
    axes.axhline(0, color="black", linewidth=1)
    return finished(axes)


def errors_of_designs(errors: Array) -> str:
    """One dot a design, from the best to the worst."""
    axes = chart("designs, best first", "relative L2 error (%)")
    axes.scatter(1 + np.arange(len(errors)), 100 * np.sort(errors), 12, BLUE)
    axes.set_ylim(bottom=0)
    return finished(axes)
