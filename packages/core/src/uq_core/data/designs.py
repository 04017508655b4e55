"""A design study: independent simulations, each on a mesh of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.splits import Split
from uq_core.errors import InputError

SUGGESTED = "suggested"  # the column that marks designs which were picked, and not drawn


@dataclass(frozen=True, eq=False)
class Design:
    """One shape with its parameters, and with its results if it has been simulated."""

    name: str
    geometry: Geometry
    parameters: Array  # (parameters,)
    covariates: Array  # (points, covariates): what is given at each point, such as a thickness
    values: Array | None = None  # (points, channels), and NaN where there is no result
    words: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # its choices, as given
    solid: Array | None = None  # (points,), where the shape is cut out of a larger grid or mesh

    @property
    def inside(self) -> Array:
        """The numbers of the points that belong to the shape."""
        return np.arange(self.geometry.points) if self.solid is None else np.flatnonzero(self.solid)


DesignSource = Callable[[], Design]
"""Reads one design. A study's meshes need not fit in memory together."""


@dataclass(frozen=True)
class DesignForm:
    """What a new design must be like, beside having the run's parameters."""

    on_cells: bool  # the values belong to cells, and not to nodes
    cut_out: bool = False  # NaN marks what lies outside a shape
    arrays: tuple[str, ...] = ()  # that its file must hold at each point
    covariates: tuple[Quantity, ...] = ()  # their components
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # such as of a material
    morphed: bool = False  # the meshes have the same cells, and parameters alone give a field

    def numbers(self, layout: Layout) -> int:
        """How many of the parameters are plain numbers. Each later one stands for a choice."""
        choices = sum(len(words) for words in self.choices.values() if words[1:])
        return len(layout.inputs.channels) - choices

    def check(self, design: Design) -> None:
        """Refuse a design that lacks some of its covariates."""
        given = design.covariates[design.inside]
        if given.shape[1] != len(self.covariates) or not np.isfinite(given).all():
            names = ", ".join(own.name for own in self.covariates)
            raise InputError(f"{design.name} must hold {names} at all its points. Save it again.")


@dataclass(frozen=True, eq=False)
class Study:
    """What a case returns for designs. Its layout has the geometry of the first one."""

    layout: Layout
    form: DesignForm
    designs: Sequence[DesignSource]
    split: Split
    groups: Array  # (designs,): equal for those that are not independent
    suggested: Array  # the numbers of the designs that were picked, which are in no part
    source: Source

    @property
    def parameters(self) -> Histories:
        """The parameters, as inputs of one step."""
        assert isinstance(self.layout.inputs, Histories)
        return self.layout.inputs


@dataclass(frozen=True, eq=False)
class Encoded:
    """A design as a backend sees it: the whole in a few numbers, and some of its points."""

    parameters: Array  # (parameters,)
    outline: Array  # (probes,): the shape as it looks from fixed places
    features: Array  # (points, features): each point's place and surroundings
    volumes: Array  # (points,): the share of the shape that each stands for
    values: Array | None = None  # (points, channels), for training
