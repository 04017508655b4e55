"""The report's first screen and the command's closing words, which say the same."""

from dataclasses import dataclass

from uq_core.conformal.guarantee import instrument_errors
from uq_core.data.dataset import Source
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Inputs
from uq_core.evaluation import verdict
from uq_core.evaluation.rivals import contests
from uq_core.evaluation.verdict import Metrics, amount, lookup
from uq_core.evaluation.words import how_many

_EXCHANGEABLE = " (Exchangeable means so alike that their order could be shuffled unnoticed.)"


@dataclass(frozen=True)
class Sizes:
    """One channel's errors and mean width in the test, with their units."""

    name: str
    typical: str
    largest: str
    width: str
    saved_width: str  # "" unless the saved band is wider
    covered: str = ""  # the share of its values inside the band, if there are several channels

    def __str__(self) -> str:
        worst = f", and at worst by {self.largest}" if self.largest else ""
        saved = f", and {self.saved_width} as saved" if self.saved_width else ""
        band = f"The band is {self.width} wide on average{saved}."
        band += f" It had {self.covered} of the true values inside." if self.covered else ""
        return f"{self.name}: typically off by {self.typical}{worst}. {band}"


@dataclass(frozen=True)
class Summary:
    """Whether the promise was kept, how wrong and how wide the sensor is, and what it assumes."""

    metrics: Metrics
    channels: tuple[Quantity, ...]
    source: Source
    inputs: Inputs | None = None
    constant: int = 0  # values of a field that never varied in training

    @property
    def units(self) -> dict[str, str]:
        """Of each channel, by name."""
        return {channel.name: channel.units for channel in self.channels}

    @property
    def headline(self) -> str:
        """The outcome of the test."""
        return verdict.HEADLINES[self.metrics["promised"]["verdict"]]

    @property
    def result(self) -> str:
        """The figures behind it, and what became of the band."""
        sentences = verdict.coverage_verdict(self.metrics), verdict.saved_band_verdict(self.metrics)
        return " ".join(filter(None, sentences))

    @property
    def unmet(self) -> list[str]:
        """The user's requirements that the run fails."""
        requirements = self.metrics.get("requirements", ())
        return [verdict.requirement_line(own) for own in requirements if not own["met"]]

    @property
    def defeats(self) -> list[str]:
        """Where it does no better than what could be had without it."""
        return [own.words for own in contests(self.metrics, self.units) if not own.won]

    @property
    def wins(self) -> list[str]:
        """Over persistence. To beat the mean field is the least that a model must do."""
        found = contests({**self.metrics, "mean_field": None}, self.units)
        return [own.words for own in found if own.won]

    @property
    def sizes(self) -> list[Sizes]:
        """A channel that never varies has none."""
        found = []
        multiplier = self.metrics.get("saved_multiplier", 1)
        for channel in self.channels:
            path = ("channels", channel.name) if len(self.channels) > 1 else ()
            if own := lookup(self.metrics, path):
                saved = multiplier * own["mean_width"] if multiplier > 1 else None
                values = (own["mae"], own.get("max_error"), own["mean_width"], saved)
                words = ("" if value is None else amount(value, channel.units) for value in values)
                typical, largest, width, wider = words
                covered = f"{own['coverage']:z.1%}" if path else ""
                found.append(Sizes(channel.name, typical, largest, width, wider, covered))
        return found

    @property
    def assumptions(self) -> list[str]:
        """What must be true in service for the test's figures to carry over."""
        found = ["New cases are like those that it was calibrated and tested on."]
        if "backtest" in self.metrics:
            found = ["The future changes no more than the record did from one period to the next."]
        elif "sites" in self.metrics:
            found = [
                "A place is sited as the stations are, and is read by an instrument like theirs.",
                "The field goes on behaving as it did in the record.",
            ]
        elif "tracked" in self.metrics:
            found = ["The future is like the calibration period, with no drift."]
        if isinstance(self.inputs, Histories):
            found.append(instruments(self.inputs))
        if self.constant:
            found.append(
                f"What was constant in training stays so: {how_many(self.constant, 'value')}."
            )
        if self.source.covers:
            found.append(f"The band covers {self.source.covers}.")
        elif self.source.simulated:
            found.append("The simulation is right: the band does not cover its error.")
        return found

    @property
    def promise(self) -> str:
        """In one sentence. The assumptions say what the training fields stand for."""
        return verdict.plain_promise(self.metrics)

    @property
    def guarantee(self) -> str:
        """The formal sentence, with its one term of art explained."""
        # The first two rest on a measurement instead, and a confidence on independent samples.
        exchangeable = not any(map(self.metrics.get, ("backtest", "sites", "confidence")))
        return self.metrics["guarantee"] + (_EXCHANGEABLE if exchangeable else "")

    @property
    def remarks(self) -> list[str]:
        """On tracking, the baseline, odd inputs and the user's requirements."""
        return verdict.remarks(self.metrics, verdict.shared_units(self.units))

    def paragraphs(self) -> list[str]:
        """For a terminal. A guarantee that the test has refuted is left out."""
        sizes = "\n".join(map(str, self.sizes))
        assumed = "\n  ".join(["It assumes:", *self.assumptions])
        kept = [f"Guarantee: {self.guarantee}"] if self.metrics["promised"]["met"] else []
        opening = [f"{self.headline} {self.result}", *self.defeats, sizes, *self.wins]
        return [*opening, assumed, *kept, *self.remarks]


def instruments(inputs: Histories) -> str:
    """What a band assumes of its sensors."""
    if errors := instrument_errors(inputs):
        return f"The sensors are no worse than allowed for: {errors}."
    return "The sensors are as accurate as those in its data, and sit in the same places."
