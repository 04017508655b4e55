"""The metrics in plain words, for the closing summary and the report."""

from collections.abc import Callable, Mapping
from typing import Any

from uq_core.conformal.level import percent

Metrics = Mapping[str, Any]


def share(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.2f}%"


def error_share(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.3g}%"


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3g}"


def _promised_share(metrics: Metrics, rate: float) -> str:
    """Say so where the rate counts whole fields, since the table beside it counts points."""
    whole_fields = metrics.get("calibrator") in ("functional", "simultaneous")
    return share(rate) + (" of fields passed" if whole_fields else "")


def coverage_verdict(metrics: Metrics) -> str:
    promised = metrics["promised"]
    low, high = promised["interval"]
    target = percent(promised["target"])
    rate = _promised_share(metrics, promised["rate"])
    measured = f"{rate} (95% interval {share(low)} to {share(high)})"
    if "tracked" in metrics:
        outcome = "met" if promised["met"] else "MISSED"
        return f"Fixed bands {outcome} their {target} target in the test period: {measured}."
    if not promised["met"]:
        return f"The bands MISSED their {target} target by more than chance allows: {measured}."
    above = promised["rate"] > promised["expected_range"][1]
    outcome = "exceeded" if above else "are consistent with"
    return f"The bands {outcome} their {target} target on the test split: {measured}."


def tracking_verdict(metrics: Metrics) -> str:
    tracked = metrics["tracked"]
    delay = tracked["delay"]
    arrival = f"{delay} predictions late" if delay else "before the next prediction"
    return (
        f"With drift tracking, and each truth arriving {arrival}: "
        f"{_promised_share(metrics, tracked['promised_rate'])} at a mean width of "
        f"{number(tracked['mean_width'])}, "
        f"final multiplier {number(tracked['multiplier'])}. Tracking brings any model near its "
        "target, so judge by width and interval score; it promises nothing if you supply no truth. "
        f"The saved sensor starts at {number(metrics['saved_multiplier'])} times its fixed width."
    )


def baseline_verdict(metrics: Metrics) -> str:
    baseline = metrics["baseline"]
    if metrics["backend"] == "pod":
        return "This model is the linear baseline; try a network to see whether it does better."
    ours, theirs = metrics.get("tracked", metrics), baseline.get("tracked", baseline)
    contests = {
        "error": metrics["rmse"] < baseline["rmse"],
        "interval score": ours["interval_score"] < theirs["interval_score"],
    }
    lost = [name for name, won in contests.items() if not won]
    if not lost:
        return "The network beats the linear baseline in error and in interval score."
    return (
        f"The linear baseline beats the network in {' and in '.join(lost)}: "
        "consider --backend pod, more data or longer training."
    )


def verdicts(metrics: Metrics) -> list[str]:
    """Fixed coverage comes first."""
    sentences = [coverage_verdict(metrics)]
    if "tracked" in metrics:
        sentences.append(tracking_verdict(metrics))
    if "baseline" in metrics:
        sentences.append(baseline_verdict(metrics))
    if "published" in metrics:
        published = metrics["published"]
        band = published.get("refused") or (
            f"its band ({published['rule']}) covers {share(published['coverage'])} at a mean "
            f"width of {number(published['mean_width'])}, against our {share(metrics['coverage'])} "
            f"at {number(metrics['mean_width'])}."
        )
        sentences.append(
            "By the source's own formulas, for comparison only: relative L2 error "
            f"{error_share(published['relative_l2'])} in a deterministic pass; {band}"
        )
    statuses = metrics.get("statuses", {})
    if statuses.get("degraded") or statuses.get("suspect"):
        sentences.append(
            f"Of the test inputs, {statuses['ok']} were ok, {statuses['degraded']} degraded and "
            f"{statuses['suspect']} suspect. All of them count in the figures."
        )
    for required in metrics.get("requirements", ()):
        value = (
            "this run has no such metric"
            if required["value"] is None
            else f"{required['value']:.6g}"
        )
        outcome = "met" if required["met"] else "NOT MET"
        sentences.append(f"Requirement {required['condition']}: {outcome} ({value}).")
    return sentences


# Label, path in metrics.json, format, and whether the closing summary shows it.
_ROWS: tuple[tuple[str, tuple[str, ...], Callable[[Any], str], bool], ...] = (
    ("Relative L2 error", ("relative_l2",), error_share, True),
    ("RMSE", ("rmse",), number, True),
    ("MAE", ("mae",), number, False),
    ("PSNR (dB)", ("psnr",), number, False),
    ("Mean relative error", ("relative_error",), error_share, False),
    ("Points covered", ("coverage",), share, True),
    ("Area covered", ("weighted", "coverage"), share, False),
    ("Points covered before calibration", ("raw_coverage",), share, False),
    ("Points covered in the worst field", ("min_coverage",), share, False),
    ("Fields with 1 - alpha of their points covered", ("field_pass_rate",), share, False),
    ("Critical outliers", ("critical_outliers",), str, False),
    ("Mean width", ("mean_width",), number, True),
    ("Interval score", ("interval_score",), number, True),
    ("Correlation of width and error", ("scale_error_correlation",), number, False),
    ("Tracked: points covered", ("tracked", "coverage"), share, True),
    ("Tracked: mean width", ("tracked", "mean_width"), number, True),
    ("Tracked: interval score", ("tracked", "interval_score"), number, True),
    ("Tracked: final multiplier", ("tracked", "multiplier"), number, False),
)


def lookup(metrics: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        metrics = metrics.get(key) if metrics else None
    return metrics


def metric_rows(columns: list[Metrics], brief: bool = False) -> list[list[str]]:
    """A label and one cell for each set of metrics. Rows that none of them has are left out."""
    rows = []
    channels = dict.fromkeys(name for column in columns for name in column.get("channels", {}))
    per_channel = [
        (f"{name}: {label}", ("channels", name, *path), form, True)
        for name in channels
        for label, path, form, headline in _ROWS
        if headline and len(path) == 1
    ]
    for label, path, form, headline in (*_ROWS, *per_channel):
        values = [lookup(column, path) for column in columns]
        if (headline or not brief) and any(value is not None for value in values):
            rows.append([label, *("" if value is None else form(value) for value in values)])
    return rows


def side_by_side(metrics: Metrics) -> dict[str, Metrics]:
    """The model and what it is measured against, by column title."""
    titles = {"baseline": "Linear baseline", "mean_field": "Training mean"}
    others = {title: metrics[key] for key, title in titles.items() if key in metrics}
    return {"This model": metrics} | others
