"""What an adaptation found, in words for the report and the terminal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from uq_core.conformal.level import percent
from uq_core.data.layout import Histories
from uq_core.evaluation import verdict
from uq_core.evaluation.report.summary import Sizes, Summary, instruments
from uq_core.evaluation.verdict import amount, number

LEFT_OUT_COLUMNS = ("Left out", "Before", "After", "After, without it")


@dataclass(frozen=True)
class AdaptedSummary(Summary):
    """An adapted run has errors on data that was left out, and no test of its band."""

    @property
    def found(self) -> Mapping[str, Any]:
        return self.metrics["adaptation"]

    @property
    def headline(self) -> str:
        return "The run was adapted to the plant. Its band has not been tested there."

    @property
    def result(self) -> str:
        sentences = []
        if (agreed := self.found["log_agreed"]) is not None:
            sentences.append(f"The log {'agreed' if agreed else 'disagreed'} with the old run.")
        if self.found["log_still_rejected"]:
            sentences.append(
                "It was not enough to learn which inputs are usual for this plant, so many like "
                "these will stay outside the promise. For sensors, 100 windows are enough."
            )
        sentences += self._of_sensors()
        moved = self.found["moved_share"]
        if moved < 1:
            where = f"at {1 - moved:.0%} of the values" if moved else "everywhere"
            sentences.append(f"Data left out showed no gain {where}, so the old mean stays there.")
        sentences.append("To test the band, give new truths to uq verify or uq update.")
        return " ".join(sentences)

    def _of_sensors(self) -> Iterator[str]:
        if dead := ", ".join(self.found.get("dead_sensors", ())):
            yield (
                f"The log has too few sound readings of {dead}, which the new run never uses. "
                "After a repair, adapt the old run again."
            )
        for own in self.found.get("biased_sensors", ()):
            size = amount(abs(own["offset"]), own["units"])
            yield (
                f"{own['name']} seems to read {size} too {'high' if own['offset'] > 0 else 'low'}. "
                "Check it, since a local difference in the plant would look the same."
            )

    @property
    def sizes(self) -> list[Sizes]:
        return []

    @property
    def channel_lines(self) -> list[str]:
        """Each channel's error on truths left out, and its width."""
        lines = []
        for channel in self.channels:
            own = self.metrics.get("channels", {}).get(channel.name, self.metrics)
            line = f"The band is {amount(own['mean_width'], channel.units)} wide on average."
            if errors := self.found["truths_left_out"].get(channel.name):
                before, after = (amount(errors[key], channel.units) for key in ("before", "after"))
                line = f"On truths left out, the RMSE went from {before} to {after}. {line}"
            lines.append(f"{channel.name}: {line}")
        return lines

    @property
    def left_out_rows(self) -> list[list[str]]:
        """Under `LEFT_OUT_COLUMNS`, for each sensor and each probe."""
        return [
            [
                own["name"],
                *(amount(own[key], own["units"]) for key in ("before", "after", "without")),
            ]
            for own in (*self.found["at_sensors"], *self.found["at_probes"])
        ]

    @property
    def assumptions(self) -> list[str]:
        found = ["The plant stays as it was in its log, and works in similar conditions."]
        if not self.found["everywhere"]:
            found.append(
                "Where nothing was measured, it differs smoothly from the training data, and no "
                "more than its sensors and probes show. A local difference between them is missed."
            )
        if isinstance(self.inputs, Histories):
            found.append(instruments(self.inputs))
        return found

    @property
    def guarantee(self) -> str:
        return self.metrics["guarantee"]

    @property
    def advice(self) -> str:
        """Where one more probe would tell most, or "" if every value was measured."""
        if not (probes := self.found["next_probes"]):
            return ""
        places = [f"{own['channel']} at {own['place']}" for own in probes]
        then = f" After it come {' and then '.join(places[1:])}." if places[1:] else ""
        return (
            f"One more probe would tell most as {places[0]}, where it would remove "
            f"{probes[0]['share']:.0%} of the unknown variance.{then}"
        )

    @property
    def parameter_lines(self) -> list[str]:
        """The simulations' parameters, as estimated for the plant."""
        if (found := self.found["parameters"]) is None:
            return []
        opening = f"From the log, with {percent(1 - found['alpha'])} intervals:"
        if not found["explain_the_log"]:
            opening = "No values of the simulations' parameters explain the log. The nearest are:"
        return [opening, *_estimates(found["values"], found["explain_the_log"])]

    @property
    def remarks(self) -> list[str]:
        return verdict.requirement_lines(self.metrics)

    def paragraphs(self) -> list[str]:
        parts = [
            f"{self.headline} {self.result}",
            "\n".join(self.channel_lines),
            "\n  ".join(self.parameter_lines),
            self.advice,
            "\n  ".join(["It assumes:", *self.assumptions]),
            f"Guarantee: {self.guarantee}",
        ]
        return [*filter(None, parts), *self.remarks]


def _estimates(values: Mapping[str, Any], explained: bool) -> Iterator[str]:
    for name, own in values.items():
        lower, upper = own["lower"], own["upper"]
        span = f"{number(own['least_simulated'])} to {number(own['most_simulated'])}"
        line = f"{name}: {amount(own['estimate'], own['units'])}"
        if explained and lower is None and upper is None:
            line = f"{name}: the log cannot tell"
        elif explained and lower is None:
            line += f", and at most {number(upper)}"
        elif explained and upper is None:
            line += f", and at least {number(lower)}"
        elif explained:
            line += f", from {number(lower)} to {number(upper)}"
        yield f"{line} (simulated: {span})"
