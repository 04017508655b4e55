"""The report's pictures."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Quantity
from uq_core.data.layout import Histories
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.report.maps import aspect, draw_field
from uq_core.protocols import Curve

BLUE, ORANGE, GREY, RED = "#0072b2", "#e69f00", "#777777", "#b2182b"
WIDTH = 11


def _figure(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _plain_log_labels(axes: Axes) -> None:
    """The usual labels are mathematical text, which the report turns off."""
    axes.yaxis.set_major_formatter("{x:g}")
    if axes.get_yscale() == "log":
        axes.yaxis.set_minor_formatter(LogFormatter())


def coverage_and_failures(assessment: Assessment) -> Figure:
    figure = _figure(3.6)
    left, right = figure.subplots(1, 2)
    target = 100 * (1 - assessment.level.alpha)
    raw, coverage = (100 * assessment.series(name) for name in ("raw_coverage", "coverage"))
    edges = np.linspace(min(raw.min(), coverage.min(), target - 5), 100, 26).tolist()
    labels = ["before calibration", "calibrated"]
    left.hist([raw.clip(max=100), coverage], edges, color=[GREY, BLUE], label=labels, log=True)
    left.axvline(target, color="black", linestyle="--", linewidth=1, label="1 - alpha")
    left.set(xlabel="points covered in a field (%)", ylabel="test fields")
    left.legend(fontsize=8)
    _plain_log_labels(left)

    error, critical = 100 * assessment.series("relative_error"), assessment.critical_outliers()
    for chosen, colour, label in (
        (coverage >= target, BLUE, "at or above 1 - alpha"),
        ((coverage < target) & ~critical, ORANGE, "below"),
        (critical, RED, "critical outlier"),
    ):
        name = f"{label} ({chosen.sum()})"
        right.scatter(error[chosen], 100 - coverage[chosen], 12, colour, label=name, alpha=0.7)
    right.set(xlabel="mean relative error (%)", ylabel="failure rate (%)")
    right.legend(fontsize=8)
    return figure


def field_maps(
    geometry: Geometry, channel: Quantity, truth: Array, mean: Array, lower: Array, upper: Array
) -> Figure:
    """Each array is (points,). The first four maps share one colour scale."""
    figure = _figure(2 * (2.6 * aspect(geometry) + 0.85) + 0.3)
    panels = figure.subplots(2, 3)
    shared = {"vmin": np.nanmin([truth, lower]), "vmax": np.nanmax([truth, upper])}
    fields = {"Truth": truth, "Mean": mean, "Lower limit": lower, "Upper limit": upper}
    for axes, (title, values) in zip(panels[:, :2].flat, fields.items(), strict=True):
        draw_field(axes, geometry, values, title, cmap="viridis", **shared)
    error, half = np.abs(truth - mean), (upper - lower) / 2
    sizes = {"cmap": "magma", "vmin": 0, "vmax": np.nanmax([error, half])}
    draw_field(panels[0, 2], geometry, error, "Absolute error", **sizes)
    draw_field(panels[1, 2], geometry, half, "Half-width", **sizes)
    figure.suptitle(channel.label, fontsize=11)
    return figure


def coverage_by_location(
    geometry: Geometry, channel: Quantity, coverage: Array, target: float
) -> Figure:
    figure = _figure(5 * aspect(geometry) + 1, width=7)
    reach = max(np.nanmax(np.abs(coverage - target), initial=0), 0.01)
    limits = {"vmin": 100 * (target - reach), "vmax": 100 * (target + reach)}
    title = f"{channel.name}: test fields covered (%)"
    axes = figure.subplots()
    draw_field(axes, geometry, 100 * coverage, title, cmap="RdBu", **limits)
    for bar in axes.child_axes:  # the colours are centred on the target, but a share ends at 100
        bar.set_ylim(max(limits["vmin"], 0), min(limits["vmax"], 100))
    return figure


def coverage_over_time(assessment: Assessment, times: Array, window: int) -> Figure:
    figure = _figure(4.6)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for name, colour, label in (
        ("coverage", ORANGE, "fixed"),
        ("tracked_coverage", BLUE, "tracked"),
    ):
        running = pd.Series(assessment.series(name)).rolling(window, 1, center=True).mean()
        top.plot(times, 100 * running, color=colour, label=label)
    top.axhline(100 * (1 - assessment.level.alpha), color="black", linestyle="--", linewidth=1)
    top.set_ylabel("points covered (%)")
    top.legend(fontsize=8)
    bottom.plot(times, assessment.series("multiplier"), color=BLUE)
    bottom.axhline(1, color=GREY, linewidth=1)
    bottom.set_ylabel("multiplier")
    return figure


def width_against_error(assessment: Assessment) -> Figure:
    figure = _figure(3.4, width=6)
    axes = figure.subplots()
    half, error = assessment.pairs()
    groups = np.array_split(np.argsort(half), 10)
    widths = [half[group].mean() for group in groups]
    level = 1 - assessment.level.alpha
    quantiles = [np.quantile(error[group], level) for group in groups]
    axes.plot(widths, quantiles, "o-", color=BLUE, label=f"{100 * level:g}% quantile of the error")
    axes.plot(
        widths, [error[group].mean() for group in groups], "s-", color=GREY, label="mean error"
    )
    axes.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1, label="half-width")
    axes.set(xlabel="half-width, in ten groups of equal size", ylabel="absolute error")
    axes.ticklabel_format(scilimits=(-2, 4))
    axes.legend(fontsize=8)
    return figure


def sensor_map(geometry: Geometry, channel: Quantity, field: Array, sensors: Histories) -> Figure:
    figure = _figure(6 * aspect(geometry) + 1, width=8)
    axes = figure.subplots()
    draw_field(axes, geometry, field, channel.label, cmap="viridis")
    for sensor, position in zip(sensors.channels, sensors.positions, strict=True):
        across, *rest = position[::-1] if isinstance(geometry, Grid) else position
        spot = (across, rest[0] if rest else float(np.nanmean(field)))
        axes.plot(*spot, "o", color=RED, markeredgecolor="white")
        backing = {"facecolor": "white", "alpha": 0.7, "pad": 1, "linewidth": 0}
        axes.annotate(
            sensor.name, spot, (5, 5), textcoords="offset points", fontsize=7, bbox=backing
        )
    return figure


def sensor_losses(ratios: Mapping[str, float]) -> Figure:
    figure = _figure(0.8 + 0.22 * len(ratios), width=6)
    axes = figure.subplots()
    bars = axes.barh(range(len(ratios)), list(ratios.values()), color=BLUE, tick_label=list(ratios))
    axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linestyle="--", linewidth=1)
    axes.set(xlabel="width without the sensor / width with all", xmargin=0.1)
    axes.invert_yaxis()
    return figure


def training_curves(curves: Sequence[Curve]) -> Figure:
    figure = _figure(3.2, width=min(WIDTH, 6 * len(curves)))
    for axes, curve in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        for losses, colour, label in (
            (curve.train, GREY, "training"),
            (curve.validation, BLUE, "validation"),
        ):
            if losses:
                axes.plot(range(1, len(losses) + 1), losses, ".-", color=colour, label=label, ms=3)
        positive = min((*curve.train, *curve.validation), default=0) > 0
        axes.set(
            xlabel="epoch", ylabel="loss", title=curve.name, yscale="log" if positive else "linear"
        )
        _plain_log_labels(axes)
        axes.legend(fontsize=8)
    return figure
