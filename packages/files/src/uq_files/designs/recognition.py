"""Whether the user's data is a design study."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from uq_core.errors import InputError
from uq_files.axes.vocabulary import FILE_AXIS
from uq_files.designs.parameters import DesignTable, design_table
from uq_files.designs.variation import Variation, of_gaps, of_meshes
from uq_files.field.stored import StoredField, open_field
from uq_files.formats.solver_files.mesh_files import mesh_files
from uq_files.pairing.job import Job
from uq_files.sources.catalogue import Catalogue

_OF_SENSORS = (
    *("sensors", "positions", "window", "lead", "controls", "noise", "offset", "lag", "step"),
    "ordered",
)
_FILES_SEEN = 200
_LEAST_NESTED = 3


@dataclass(frozen=True, eq=False)
class Recognised:
    """What is known of a study before its designs are read."""

    variation: Variation
    field: StoredField  # on the first design's geometry
    paths: list[Path]  # if each design is a solver's file
    table: DesignTable
    on_points: tuple[str, ...]  # the inputs that have a value at each point


class _Obstacle(Exception):
    """Why the data cannot be a study, in words that follow 'without'."""


def recognised(job: Job) -> Recognised | None:
    """None for samples of one shape, and for others that a run on fixed points should take."""
    options = job.options
    if False in (options.shapes, options.morphed) or options.coordinates or not job.axes.sample:
        return None
    paths = _paths(job)
    variation = of_meshes(paths) if paths else None
    must = options.shapes or variation is Variation.REMESHED
    try:
        found = _as_study(job, paths, variation)
    except _Obstacle as obstacle:
        if not must:
            return None
        raise InputError(
            "Each sample has another mesh or shape, so this is a design study. It is learnt from "
            f"the shapes and their parameters, without {obstacle}."
        ) from None
    if found is None or must or found.variation is not Variation.MORPHED:
        return found
    has_inputs = found.table.quantities or found.on_points
    return None if has_inputs and not job.context.learns_shapes else found


def check_not_nested(catalogue: Catalogue) -> None:
    """A table that lists meshes elsewhere would be taken for the field."""
    if catalogue.arrays or not catalogue.tables or not catalogue.path.is_dir():
        return
    nested = mesh_files(list(islice(catalogue.path.glob("*/*"), _FILES_SEEN)))
    if (
        len(nested) >= _LEAST_NESTED
        and not catalogue.options.virtual
        and not catalogue.options.inputs
    ):
        raise InputError(
            f"The meshes of {catalogue.path} are in subfolders, such as {nested[0].parent.name}. "
            "Put them in one folder with their table, each under a name of its own."
        )


def _paths(job: Job) -> list[Path]:
    if job.axes.sample != FILE_AXIS or not set(job.axes.space) <= set(job.catalogue.meshes):
        return []
    return mesh_files([job.catalogue.path / name for name in job.axes.first[FILE_AXIS].values])


def _as_study(job: Job, paths: list[Path], variation: Variation | None) -> Recognised | None:
    options = job.options
    if job.axes.time:
        raise _Obstacle("times. To read only the last time of each file, --set final=true")
    for name in filter(lambda name: getattr(options, name), _OF_SENSORS):
        raise _Obstacle(f"{name}. Leave it out")
    field = open_field(job.axes, (str(job.axes.sample),), job.catalogue, options)
    variation = variation or of_gaps(field)
    if variation is None and not options.shapes:
        return None
    on_points = tuple(name for name in job.arrays if _is_on_points(name, job))
    others = tuple(name for name in options.inputs if name not in on_points)
    table = design_table(replace(job, options=options.model_copy(update={"inputs": others})))
    if table.values.shape[1] > 1:
        raise _Obstacle("histories. Give one row of parameters for each design")
    if table.dated and options.ordered is None:
        raise _Obstacle("an order in time. If the designs are independent, --set ordered=false")
    stated = Variation.MORPHED if paths else Variation.CUT_OUT
    return Recognised(variation or stated, field, paths, table, on_points)


def _is_on_points(name: str, job: Job) -> bool:
    array = job.catalogue.array(name)
    shares_axes = set(job.axes.space) <= set(array.dims)
    if set(array.dims) & set(job.catalogue.meshes) and not shares_axes:
        raise InputError(
            f"Of {name} and the field, one is on the nodes and one on the cells. Save them alike."
        )
    return shares_axes or array.shape == job.catalogue.array(job.options.field[0]).shape
