"""The first screen of a design study's report, and the command's closing words."""

from dataclasses import dataclass

from uq_core.conformal.designs.trial import HOT_POINTS
from uq_core.evaluation.report.summary import Summary
from uq_core.evaluation.verdict import amount, lookup


@dataclass(frozen=True)
class DesignSummary(Summary):
    """It also tells of the hot spots, which is where engineers look."""

    @property
    def wins(self) -> list[str]:
        """On each channel's peak."""
        sentences = []
        for channel in self.channels:
            own = lookup(self.metrics, ("channels", channel.name) if self.channels[1:] else ())
            error, width = (
                amount(own[f"peak_{name}"], channel.units) for name in ("error", "width")
            )
            sentences.append(
                f"The peak of {channel.name} is typically off by {error}. Its interval is {width} "
                f"wide, and held {own['peak_coverage']:.1%} of the true peaks. The band held "
                f"{own['hot_coverage']:.1%} of the values at each design's {HOT_POINTS} highest "
                "points."
            )
        return sentences

    @property
    def assumptions(self) -> list[str]:
        """What must be true of a new design."""
        return [
            "New designs are drawn as those of the study were, and are meshed and solved alike.",
            "A design is not picked for its prediction. Simulate the one that you choose.",
            "The simulation is right: the band does not cover its error.",
        ]
