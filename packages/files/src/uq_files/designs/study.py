"""From the files of a design study to its designs."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from uq_core.arrays import Array
from uq_core.data.cells import same_cells
from uq_core.data.dataset import Source
from uq_core.data.designs import Design, DesignForm, Study
from uq_core.data.geometry import Mesh
from uq_core.data.layout import Histories
from uq_core.data.missing import without
from uq_core.errors import InputError
from uq_files.designs.grouping import arranged, shape_digest
from uq_files.designs.meshes import columns_of, in_cells, last_mesh, place_of, side_by_side
from uq_files.designs.recognition import Recognised
from uq_files.designs.variation import Variation
from uq_files.field.roles import find_axes
from uq_files.field.stored import StoredField, open_field
from uq_files.pairing.job import Job
from uq_readers import listing

_SHUFFLED = "The designs are taken to be independent, and shuffled before the split."
_MORPHED = (
    "The mesh is morphed, so the run predicts from a design's mesh, or from its parameters alone. "
    "For a run that can be served and exported, --set shapes=false."
)
_CUT_OUT = (
    "The region of NaN moves from sample to sample, so it is taken for each design's shape. If it "
    "is a gap in the data, --set shapes=false."
)


@dataclass(frozen=True, eq=False)
class _Designs:
    """Reads each sample as a design."""

    job: Job
    found: Recognised

    @cached_property
    def names(self) -> Array:
        axes = self.job.axes
        return axes.first[axes.sample].values.astype(str)

    @cached_property
    def covariates(self) -> StoredField | None:
        if not self.found.on_points:
            return None
        catalogue = self.job.catalogue
        options = self.job.options.model_copy(update={"field": self.found.on_points})
        axes = find_axes(catalogue, options)
        return open_field(axes, (str(axes.sample),), catalogue, options)

    @cached_property
    def form(self) -> DesignForm:
        return DesignForm(
            on_cells=self.job.axes.space == ("cell",),
            cut_out=self.found.variation is Variation.CUT_OUT,
            arrays=tuple(str(self.job.catalogue.array(name).name) for name in self.found.on_points),
            covariates=self.covariates.channels if self.covariates else (),
            choices=self.found.table.choices,
        )

    def read(self, at: int) -> Design:
        design = self._cut_out(at) if self.form.cut_out else self._on_own_mesh(at)
        channels = [channel.name for channel in self.found.field.channels]
        values = design.values
        if values is None or values.shape[1] != len(channels) or np.isinf(values).any():
            raise InputError(
                f"{design.name} must hold finite values of {listing(channels)}. Simulate it again, "
                "or take it out of the study."
            )
        self.form.check(design)
        return design

    def _on_own_mesh(self, at: int) -> Design:
        path = self.found.paths[at]
        mesh = last_mesh(path)
        on_cells = self.form.on_cells
        geometry = mesh.geometries()[place_of(on_cells)]
        fields = [str(array.name) for array in self.job.axes.arrays]
        covariates, values = (
            side_by_side(columns_of(mesh, names, on_cells, path.name), geometry.points)
            for names in (self.form.arrays, fields)
        )
        values = without(self.job.options.missing, values)
        parameters = self.found.table.values[at, 0]
        return Design(
            path.name, geometry, parameters, covariates, values, in_cells(geometry, on_cells)
        )

    def _cut_out(self, at: int) -> Design:
        field = self.found.field
        row = slice(at, at + 1)
        values = field.fields.read(row)[0]
        covariates = self.covariates.fields.read(row)[0] if self.covariates else values[:, :0]
        solid = ~np.isnan(values).all(axis=1)
        parameters = self.found.table.values[at, 0]
        return Design(str(self.names[at]), field.geometry, parameters, covariates, values, solid)


def load_study(job: Job, found: Recognised) -> Study:
    """Read every design once, so that none can fail after the training has begun."""
    designs = _Designs(job, found)
    table = found.table
    rows = _with_parameters(designs)
    shapes = {}
    matched = (
        found.variation is Variation.MORPHED and bool(table.quantities) and not found.on_points
    )
    with job.context.progress.task("Reading the designs", len(rows)) as advance:
        for at in rows.tolist():
            design = designs.read(at)
            assert design.values is not None
            known = np.isfinite(design.values).all(axis=1)
            if known.any():
                shapes[at] = shape_digest(design)
                matched = (
                    matched
                    and bool(known.all())
                    and design.solid is None
                    and same_cells(found.field.geometry, design.geometry)
                )
            advance(1)
    if empty := [designs.names[at] for at in rows if at not in shapes]:
        job.notes.append(f"These hold no value and were left out: {listing(empty, 5)}.")
    rows, split, groups = arranged(
        job, table, np.array([*shapes], int), np.array([*shapes.values()])
    )
    form = replace(designs.form, morphed=bool(matched))

    catalogue = job.catalogue
    kind = Histories(table.quantities, 1, missing=job.options.missing, tables=catalogue.settled())
    layout = found.field.layout(kind)
    if isinstance(layout.geometry, Mesh):
        layout = replace(layout, geometry=replace(layout.geometry, morphed=not form.cut_out))
    told = ["the shape", *(own.name for own in (*table.quantities, *form.covariates))]
    description = (
        f"Data from {catalogue.path.name}: {listing(job.options.field)} of {len(rows):,} designs, "
        f"{found.variation.value}, predicted from {listing(told, 12)}."
    )
    own = [_MORPHED] * form.morphed + [_CUT_OUT] * form.cut_out
    notes = (*catalogue.notes, *own, _SHUFFLED, *job.notes, *catalogue.table_notes())
    sources = [partial(designs.read, at) for at in rows.tolist()]
    suggested = np.flatnonzero(table.suggested[rows])
    return Study(
        layout, form, sources, split, groups, suggested, Source(description, False, notes=notes)
    )


def _with_parameters(designs: _Designs) -> Array:
    """The numbers of the designs that have a row. A row must be whole."""
    table = designs.found.table
    gaps = ~np.isfinite(table.values[:, 0])
    absent = np.all(gaps, axis=1) & bool(table.quantities)
    for design, parameter in np.argwhere(gaps & ~absent[:, None]):
        raise InputError(
            f"{designs.names[design]} has no {table.quantities[parameter].name}. Fill it in, or "
            "name the parameters that every design has, with --set inputs=NAME,NAME."
        )
    if absent.any():
        names = listing(designs.names[absent], 5)
        designs.job.notes.append(f"These have no parameters and were left out: {names}.")
    return np.flatnonzero(~absent)
