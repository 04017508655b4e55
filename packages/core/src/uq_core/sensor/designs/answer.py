"""One new design's prediction, and whether the promise applies to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.conformal.designs.trial import QUANTITIES
from uq_core.conformal.guarantee import Guarantee
from uq_core.conformal.reasons import Reason, in_words
from uq_core.data.cells import same_cells
from uq_core.data.designs import Design
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.models.shapes.traits import Traits
from uq_core.sensor.designs.design_run import PARAMETERS, SHAPE, DesignRun
from uq_core.sensor.designs.surrogates import (
    FromParameters,
    Predicted,
    field_band,
    quantity_band,
    volumes_of,
)
from uq_core.sensor.selecting.quantities import parse_quantity
from uq_core.sensor.showing import LaidOut


@dataclass(frozen=True, eq=False)
class Answer:
    """What a run makes of one design."""

    run: DesignRun
    design: Design
    source: str  # the surrogate that answered
    predicted: Predicted
    reasons: list[Reason]  # why it is outside the promise
    outline: Array | None = None

    @classmethod
    def of(cls, run: DesignRun, design: Design) -> "Answer":
        """A design that is on the run's own geometry has come as parameters alone."""
        trained = run.trained
        given = [*trained.layout.inputs.channels, *trained.form.covariates]
        surrogate = trained.surrogates.get(PARAMETERS)
        if design.geometry is trained.layout.geometry and isinstance(surrogate, FromParameters):
            numbers = np.array([design.parameters] * 2)
            reasons = trained.likeness.beyond_range(numbers, [own.label for own in given])
            return cls(run, design, PARAMETERS, surrogate.of(design.parameters), reasons)
        view = trained.encoder.view(design)
        matched = run.terms.best == PARAMETERS and design.solid is None
        matched = matched and same_cells(design.geometry, trained.layout.geometry)
        source = PARAMETERS if matched else SHAPE
        reasons = trained.likeness.doubts(Traits.of(view), given)
        return cls(
            run, design, source, trained.surrogates[source].predict(view), reasons, view.outline
        )

    @property
    def layout(self) -> Layout:
        """The run's, on this design's own geometry."""
        return replace(self.run.trained.layout, geometry=self.design.geometry)

    @cached_property
    def derived(self) -> Array:
        """The value and the limits of each quantity, as (3, quantities, channels)."""
        volumes = volumes_of(self.design.geometry, self.design.inside)
        if self.source == PARAMETERS:  # as in calibration, which also serves where no mesh is given
            volumes = volumes_of(self.run.trained.layout.geometry)
        bands = self.run.bands[self.source]
        return quantity_band(self.predicted, volumes, bands, self.run.trained.bounds)

    def field(self) -> Band:
        """On the design's own points, with NaN outside its shape."""
        layout = self.layout
        inside = field_band(self.predicted, self.run.bands[self.source], self.run.trained.bounds)
        parts = np.full((3, layout.geometry.points, len(layout.channels)), np.nan)
        parts[:, self.design.inside] = inside
        band = self._band(parts.reshape(3, *layout.field_shape), self.run.guarantee, layout)
        return band if self.design.solid is None else replace(band, masked=np.isnan(band.mean[0]))

    def quantities(self, texts: Sequence[str]) -> Band:
        """Of those that `quantity_layout` takes."""
        layout = self.run.trained.layout
        kinds, channels = np.array([_parsed(text, layout) for text in texts]).T
        wanted = quantity_layout(texts, layout)
        parts = self.derived[:, kinds, channels].reshape(3, *wanted.field_shape)
        return self._band(parts, self.run.quantity_guarantee, wanted)

    def _band(self, parts: Array, guarantee: Guarantee, layout: Layout) -> Band:
        mean, lower, upper = parts[:, None]
        return Band(
            mean,
            lower,
            upper,
            str(guarantee),
            multipliers=(1.0,),
            status=("suspect" if self.reasons else "ok",),
            faulty_sensors=((),),
            missing_sensors=((),),
            expected=({},),
            p_value=(np.nan,),
            reasons=(in_words(self.reasons),),
            within_promise=np.array([not self.reasons]),
            terms=guarantee,
            causes=(tuple(self.reasons),),
            form=LaidOut(layout, self.run.trained.record.source),
        )


def quantity_layout(texts: Sequence[str], layout: Layout) -> Layout:
    """With a channel for each text, such as `peak` or `mean:channel=T`."""
    units = (layout.channels[_parsed(text, layout)[1]].units for text in texts)
    return Layout(layout.inputs, Grid((), ()), tuple(map(Quantity, texts, units)))


def _parsed(text: str, layout: Layout) -> tuple[int, int]:
    kind, channel, region = parse_quantity(text, layout.channels)
    if region:
        raise InputError(
            f"'{text}' names a region, but a design's quantities are calibrated on its whole "
            f"shape. Ask for {kind}, or read the region from the band on the mesh."
        )
    return QUANTITIES.index(kind), channel
