"""The metrics in plain words, for the closing summary and the report."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Any

from uq_core.conformal.level import percent
from uq_core.evaluation.words import how_many

Metrics = Mapping[str, Any]


class Verdict(StrEnum):
    """The outcome of a test."""

    KEPT = "kept"
    MISSED = "missed"
    TOO_FEW = "too few to tell"


HEADLINES = {
    Verdict.KEPT: "The band kept its promise in the test.",
    Verdict.MISSED: "The band MISSED its promise in the test.",
    Verdict.TOO_FEW: "The samples are too few to tell whether the band keeps its promise.",
}


def share(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:z.2f}%"


def error_share(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.3g}%"


def number(value: float | None) -> str:
    """To three digits, and without an exponent unless it would take many zeros."""
    if value is None:
        return "n/a"
    rounded = Decimal(f"{value:.3g}")
    plain = rounded.is_finite() and -8 < rounded.adjusted() < 9
    return f"{rounded:,f}" if plain else f"{value:.3g}"


def amount(value: float | None, units: str) -> str:
    return "n/a" if value is None else f"{number(value)} {units}".strip()


def counted(metrics: Metrics) -> str:
    """What the promised rate is a share of."""
    return of_fields(metrics) or "true values inside"


def of_fields(metrics: Metrics) -> str:
    """Such as "fields wholly inside", if the promised rate is one of whole fields. Else empty."""
    return {
        "functional": f"fields with {percent(1 - metrics.get('alpha', 0))} of their values inside",
        "simultaneous": "fields wholly inside",
    }.get(metrics.get("calibrator", ""), "")


def plain_promise(metrics: Metrics, covers: str | None = None) -> str:
    """A run's guarantee in one sentence, without its conditions, from its metrics.json.

    `covers` is what the training fields stand for, if that is not the real quantity.
    """
    target = percent(metrics["promised"]["target"])
    sentence = f"Over many predictions, the band should have {target} of {counted(metrics)}"
    return f"{sentence}, as judged by {covers}." if covers else f"{sentence}."


def coverage_verdict(metrics: Metrics) -> str:
    """The figures behind the headline, with no truth supplied."""
    promised = metrics["promised"]
    shortfall = promised["target"] - promised["rate"]
    low, high = (f"{100 * end:.1f}%" for end in promised["interval"])
    digits = 1 if abs(shortfall) > 5e-4 else 3  # a miss must not be rounded to the target
    sentence = (
        f"It had {100 * promised['rate']:z.{digits}f}% of {counted(metrics)}, where "
        f"{percent(promised['target'])} was promised"
    )
    if promised["verdict"] == Verdict.KEPT and shortfall > 0:
        sentence += ", a shortfall that chance can explain"
    sentence += f". Allowing for chance, the rate is between {low} and {high}."
    if failing := promised["failing_values"]:
        sentence += f" At {failing:,} of the field's values, it missed far more often than that."
    return sentence


def saved_band_verdict(metrics: Metrics) -> str:
    """How the saved band differs from the tested one, or what to do about a miss."""
    promised = metrics["promised"]
    multiplier = metrics.get("saved_multiplier", 1)
    changes = [f"by {error_share(multiplier - 1)}"] if multiplier > 1 else []
    if widened := metrics.get("widened_values"):
        changes.append(f"at the {widened:,} values that it kept missing")
    if changes:
        late = promised["met"] and promised["rate"] >= promised["target"] and not widened
        cause = "It fell short late in the test, so" if late else "To make up for the shortfall,"
        return (
            f"{cause} the saved band was widened, {', and further '.join(changes)}. "
            "That wider band has not been tested on new data."
        )
    if promised["verdict"] == Verdict.TOO_FEW:
        more = "stations" if "sites" in metrics else "data for the calibration and the test"
        return f"More {more} would settle it."
    if promised["met"]:
        return ""
    remedy = "supply truth with the command uq update, or " if "tracked" in metrics else ""
    return f"Do not rely on it as it is: {remedy}calibrate on data that is more like the test's."


def tracking_verdict(metrics: Metrics, units: str) -> str:
    tracked = metrics["tracked"]
    delay = tracked["delay"]
    arrival = f"{how_many(delay, 'prediction')} late" if delay else "before the next prediction"
    return (
        f"With drift tracking, which needs each truth to arrive {arrival}, the band would have had "
        f"{100 * tracked['promised_rate']:.1f}% of {counted(metrics)}, at a mean width of "
        f"{amount(tracked['mean_width'], units)}."
    )


def baseline_verdict(metrics: Metrics) -> str:
    baseline = metrics["baseline"]
    if metrics["backend"] == "pod":
        return "This is the baseline's linear model; try --backend auto, which may do better."
    contests = {"error": "rmse", "interval score": "interval_score"}
    lost = [name for name, key in contests.items() if not metrics[key] < baseline[key]]
    if not lost:
        return "This model beats the linear baseline in error and in interval score."
    return (
        f"The linear baseline beats this model in {' and in '.join(lost)}: "
        "consider --backend pod, more data or longer training."
    )


def worst_field_verdict(metrics: Metrics) -> str:
    found = (
        f"The worst test field had only {share(metrics['min_coverage'])} of its values inside. "
        "The promise is an average over fields, so the misses can gather in a few."
    )
    if "sites" in metrics:
        return found
    return f"{found} For a promise about whole fields, use --calibrator functional or simultaneous."


def remarks(metrics: Metrics, units: str) -> list[str]:
    """What is worth saying after the promise, the error and the width."""
    sentences = []
    if "tracked" in metrics:
        sentences.append(tracking_verdict(metrics, units))
    if metrics.get("min_coverage", 1) < 0.5 and not of_fields(metrics):
        sentences.append(worst_field_verdict(metrics))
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
            f"Of the test inputs, {statuses['ok']:,} were ok, {statuses['degraded']:,} degraded "
            f"and {statuses['suspect']:,} suspect. All of them count in the figures."
        )
    return sentences + requirement_lines(metrics)


def requirement_lines(metrics: Metrics) -> list[str]:
    return [requirement_line(required) for required in metrics.get("requirements", ())]


def requirement_line(required: Metrics) -> str:
    value = required["value"]
    found = "this run has no such metric" if value is None else f"{value:.6g}"
    outcome = "met" if required["met"] else "NOT MET"
    return f"Requirement {required['condition']}: {outcome} ({found})."


# Label, path in metrics.json, format, and whether the closing summary shows it.
_ROWS: tuple[tuple[str, tuple[str, ...], Callable[[Any], str], bool], ...] = (
    ("Relative L2 error", ("relative_l2",), error_share, True),
    ("RMSE", ("rmse",), number, True),
    ("MAE", ("mae",), number, False),
    ("Largest error", ("max_error",), number, False),
    ("PSNR (dB)", ("psnr",), number, False),
    ("Mean relative error", ("relative_error",), error_share, False),
    ("Points covered", ("coverage",), share, True),
    ("Area covered", ("weighted", "coverage"), share, False),
    ("Points covered before calibration", ("raw_coverage",), share, False),
    ("Points covered in the worst field", ("min_coverage",), share, False),
    ("Fields with LEVEL of their points covered", ("field_pass_rate",), share, False),
    ("Critical outliers", ("critical_outliers",), str, False),
    ("Highest points covered", ("hot_coverage",), share, True),
    ("Peaks covered", ("peak_coverage",), share, True),
    ("Mean error of the peak", ("peak_error",), number, False),
    ("Mean width at the peak", ("peak_width",), number, False),
    ("Mean width", ("mean_width",), number, True),
    ("Interval score", ("interval_score",), number, True),
    ("Correlation of width and error", ("scale_error_correlation",), number, False),
    ("Tracked: points covered", ("tracked", "coverage"), share, True),
    ("Tracked: mean width", ("tracked", "mean_width"), number, True),
    ("Tracked: interval score", ("tracked", "interval_score"), number, True),
    ("Tracked: final multiplier", ("tracked", "multiplier"), number, False),
)
_IN_UNITS = {"rmse", "mae", "max_error", "mean_width", "interval_score", "peak_error", "peak_width"}


def lookup(metrics: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        metrics = metrics.get(key) if metrics else None
    return metrics


def shared_units(units: Mapping[str, str]) -> str:
    """The units of figures that span all channels, given those of each."""
    distinct = set(units.values())
    return "in mixed units" if len(distinct) > 1 else "".join(distinct)


def metric_rows(
    columns: Sequence[Metrics], brief: bool = False, units: Mapping[str, str] | None = None
) -> list[list[str]]:
    """A label and one cell for each set of metrics. Rows that none of them has are left out.

    `units` gives each channel's, by name.
    """
    rows = []
    units = units or {}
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
            own = units.get(path[1], "") if path[0] == "channels" else shared_units(units)
            if path == ("field_pass_rate",):
                label = label.replace("LEVEL", percent(1 - columns[0]["alpha"]))
            label += f" ({own})" if own and path[-1] in _IN_UNITS else ""
            rows.append([label, *("" if value is None else form(value) for value in values)])
    return rows


def side_by_side(metrics: Metrics) -> dict[str, Metrics]:
    """The model and what it is measured against, by column title."""
    titles = {
        "baseline": "Linear baseline",
        "persistence": "Persistence",
        "inverse_distance": "Inverse distance",
        "from_parameters": "From parameters alone",
        "from_shape": "From the shape",
        "mean_field": "Training mean",
    }
    others = {title: metrics[key] for key, title in titles.items() if key in metrics}
    return {"This model": metrics} | others
