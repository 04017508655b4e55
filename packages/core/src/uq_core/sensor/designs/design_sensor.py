"""A design study's run in use."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uq_core.conformal.band import Band, joined
from uq_core.data.designs import DesignSource
from uq_core.errors import InputError
from uq_core.plugins.registry import discover, implementation
from uq_core.sensor.base import TrainedRun
from uq_core.sensor.designs.answer import Answer
from uq_core.sensor.designs.design_run import DesignRun

if TYPE_CHECKING:
    import pandas as pd

NO_PLACES = (
    "A design's band is calibrated on the points of its own mesh, and at no other places. Leave "
    "`at` out, and read the band at the nearest node."
)


class DesignSensor(TrainedRun):
    """A band on the mesh of any new design. A study with a shape for each sample makes one.

    Its methods take `designs` in any of these forms:

    - a table, or its path, with a row for each design: its mesh's file and its parameters;
    - a folder of meshes, with such a table if the run has parameters;
    - the parameters of one design, with its `mesh` as a path, a meshio mesh or a grid;
    - for a morphed mesh, a table or an array of parameters alone.
    """

    def __init__(self, path: Path, run: DesignRun) -> None:
        self.path = path
        self.run = run
        self.layout = run.trained.layout
        self.source = run.trained.record.source

    @property
    def guarantee(self) -> str:
        """What a band promises for a design like the study's."""
        return str(self.run.guarantee)

    @property
    def target(self) -> float:
        """The coverage that the band promises, such as 0.95."""
        return 1 - self.run.terms.risk

    def predict(
        self,
        designs: Any = None,
        units: str = "",
        *,
        mesh: Any = None,
        at: Any = None,
        quantities: Sequence[str] = (),
    ) -> Band:
        """Return the band of one design, or of several that have the same number of points.

        Args:
            units: those of parameters that declare none.
            quantities: such as "peak", to get those instead, for any number of designs.
        """
        if at is not None:
            raise InputError(NO_PLACES)
        sources = self.designs(designs, units, mesh)
        bands = [
            answer.quantities(quantities) if quantities else answer.field()
            for answer in self.answers(sources)
        ]
        if len({np.isnan(band.mean).tobytes() for band in bands}) > 1:
            raise InputError(
                f"The {len(bands)} designs have different meshes, so their bands are not one "
                "array. Use `each` for their fields, or `screen` for a table of their peaks."
            )
        return joined(bands, len(bands))

    def each(self, designs: Any, units: str = "") -> Iterator[tuple[str, Band]]:
        """Yield each design's name and band, holding only one mesh at a time."""
        for answer in self.answers(self.designs(designs, units)):
            yield answer.design.name, answer.field()

    def screen(self, designs: Any, limit: float | None = None, units: str = "") -> "pd.DataFrame":
        """Return a row for each design: its peak, minimum and mean, and their intervals.

        With a limit, `decision` says whether the peak is under it, over it or undecided.
        """
        import pandas as pd

        from uq_core.sensor.designs.screening import row_of

        answers = self.answers(self.designs(designs, units))
        return pd.DataFrame([row_of(answer, limit) for answer in answers])

    def suggest(
        self, designs: Any, count: int = 10, limit: float | None = None, units: str = ""
    ) -> "pd.DataFrame":
        """Return the rows of `screen` for the designs that are most worth simulating.

        They are those that would teach the most, or with a limit, the most undecided. Keep the
        table in the study's folder, so that a later run never calibrates on them.
        """
        from uq_core.sensor.designs.screening import suggestions

        if count < 1:
            raise InputError(f"count is {count}, but must be at least 1.")
        return suggestions(self.run, self.answers(self.designs(designs, units)), count, limit)

    def designs(self, designs: Any, units: str = "", mesh: Any = None) -> Sequence[DesignSource]:
        """Check a list of designs, without yet reading their meshes."""
        trained = self.run.trained
        name = trained.history.settings["case"]
        read = implementation(discover().case(name).design_reader or "")
        return read(designs, mesh, self.layout, trained.form, units)

    def answers(self, sources: Sequence[DesignSource]) -> Iterator[Answer]:
        """Read and predict one design after the other."""
        return (Answer.of(self.run, read()) for read in sources)
