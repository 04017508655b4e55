"""From the user's files to a data set."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

from uq_core.data.dataset import Dataset, Source
from uq_core.data.designs import Study
from uq_core.data.geometry import Mesh
from uq_core.data.layout import InputFields, Inputs
from uq_core.data.network import Network
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.axes.vocabulary import leaf
from uq_files.designs.recognition import check_not_nested, recognised
from uq_files.designs.study import load_study
from uq_files.field.roles import find_axes
from uq_files.networks.training import load_network
from uq_files.options import FilesOptions, is_table_file
from uq_files.pairing.controls import with_controls_as_inputs
from uq_files.pairing.job import Job
from uq_files.placing.placement import SensorPlacement
from uq_files.placing.siting import Siting, place_sensors
from uq_files.sampling.long_record import load_series
from uq_files.sampling.paired import load_paired
from uq_files.sampling.trajectories import load_trajectories
from uq_files.sources.catalogue import Catalogue, open_data
from uq_files.sources.objects import with_objects_named
from uq_files.sources.table_fields import add_table_field, field_table
from uq_readers import listing

_MORPHED = (
    "The mesh is morphed: nodes are matched by their numbers, and positions are those of {}. "
    "`uq predict --mesh FILE` writes a band on another design's nodes."
)


def load(options: FilesOptions, context: CaseContext) -> Dataset | Network | Study:
    data = context.objects or context.data
    if data is None:
        raise InputError("The case `files` needs --data PATH. `uq inspect PATH` prints a command.")
    if context.objects:
        options = with_objects_named(options, context.objects)
    catalogue = open_data(data, options)
    if options.sensors == "all":
        return load_network(catalogue, options)
    check_not_nested(catalogue)
    options = with_field(catalogue, options)
    job = Job(catalogue, options, context, find_axes(catalogue, options), place_sensors, [])
    found = recognised(job)
    return load_study(job, found) if found else assemble(catalogue, options, context)


def assemble(
    catalogue: Catalogue,
    options: FilesOptions,
    context: CaseContext,
    placer: Callable[[Siting], SensorPlacement] = place_sensors,
) -> Dataset:
    options = with_controls_as_inputs(catalogue, _completed(catalogue, options))
    axes = find_axes(catalogue, options)
    job = Job(catalogue, options, context, axes, placer, catalogue.notes)
    _check_stated(job)
    stepwise = options.virtual or options.window or options.lead or options.controls
    if axes.time and (stepwise if axes.sample else options.group):
        samples, split = load_trajectories(job)
    elif axes.sample and (options.lead or options.controls):
        raise InputError(
            f"lead and controls need fields in time order, but the data is {axes.describe()}. "
            "Name its time axis with --set time=NAME, or leave them out."
        )
    else:
        samples, split = load_paired(job) if axes.sample else load_series(job)
    if samples.parameters is None and set(options.parameters) - {"none"}:
        raise InputError(
            f"parameters={','.join(options.parameters)} needs separate simulations with sensors, "
            f"among which it varies, but the data is {axes.describe()}. Leave it out."
        )

    inputs = samples.layout.inputs
    what = "virtual sensors" if options.virtual else listing((c.name for c in inputs.channels), 12)
    others = [PurePath(name).name for name in job.tables if name not in catalogue.tables]
    description = (
        f"Data from {' and '.join([catalogue.path.name, *others])}: {axes.describe()}, predicted "
        f"from {what}, {_form(inputs)}."
    )
    layout = replace(
        samples.layout, inputs=replace(inputs, missing=options.missing, tables=catalogue.settled())
    )
    if catalogue.morphed_from and isinstance(layout.geometry, Mesh):
        layout = replace(layout, geometry=replace(layout.geometry, morphed=True))
        job.notes.insert(0, _MORPHED.format(*catalogue.morphed_from))
    # Whether the data is simulated is not in the files, so nothing is claimed either way.
    source = Source(description, simulated=False, notes=(*job.notes, *catalogue.table_notes()))
    return Dataset(replace(samples, layout=layout), split, source)


def _check_stated(job: Job) -> None:
    """A role that is given to a column which no table has is a typing mistake."""
    options = job.options
    tables = [job.catalogue.table(name) for name in (*job.tables, *job.catalogue.used)]
    is_axis = (job.axes.time or "").lower() == PurePath(options.time).name.lower()
    stated = {
        "time": () if is_axis else options.time.split(","),
        "station": options.station,
        "value": options.value,
        "unit": [options.unit],
        "quality": set(options.quality) - {"none"},
    }
    for role, names in stated.items():
        for name in filter(None, names):
            if not any(table.has(name) for table in tables):
                axis = f", nor an axis of {job.axes.describe()} or a vector as long as one"
                raise InputError(
                    f"{role} is {name}, which is not a column{axis if role == 'time' else ''}."
                )


def _form(inputs: Inputs) -> str:
    if isinstance(inputs, InputFields):
        return "as input fields on the same points"
    return "one value of each" if inputs.steps == 1 else f"{inputs.steps} steps of each"


def with_field(catalogue: Catalogue, options: FilesOptions, lone: bool = False) -> FilesOptions:
    """Name the field's arrays. With `lone`, a table of places with no time is one survey."""
    found = catalogue.field_candidates(options.inputs)
    unread = [name for name in catalogue.skipped if not found or name in map(leaf, found)]
    if not options.field and unread:
        raise InputError(f"{unread[0]} cannot be read. It is {catalogue.skipped[unread[0]]}.")
    tabular = catalogue.find(options.field[0]) is None if options.field else not found
    named = any(not is_table_file(name) for name in options.field)
    if tabular and (origin := field_table(catalogue, options)):
        arrays = add_table_field(catalogue, origin, options, lone)
        options = options.model_copy(update={"field": arrays})
        if not options.named_inputs and (len(catalogue.tables) > 1 or not named):
            catalogue.tables.pop(origin, None)  # no column of it is left to be an input
    if not options.field:
        if not found:
            raise InputError(
                f"{catalogue.path.name} holds no field: a table, or an array with an axis of "
                "samples or time and at least one of space. For a solver's files, give a folder "
                "with one for each simulation or step."
            )
        if len(found) > 1:
            raise InputError(f"Name the field with --set field=NAME, among {listing(found)}.")
        options = options.model_copy(update={"field": tuple(found)})
    for name in options.field:
        if 0 in catalogue.array(name).shape:
            raise InputError(f"{name} is empty: its shape is {catalogue.array(name).shape}.")
    fields = {catalogue.array(name).name for name in options.field}
    if len(fields) < len(options.field):
        raise InputError(
            f"field names {listing(options.field)}, but the data has only {listing(fields)}."
        )
    return options


def _completed(catalogue: Catalogue, options: FilesOptions) -> FilesOptions:
    """Fill in the field and the inputs, where the data leaves only one choice."""
    options = with_field(catalogue, options)
    fields = {catalogue.array(name).name for name in options.field}
    inputs = {array.name for array in catalogue.among(options.named_inputs).values()}
    if set(options.field) & set(options.inputs) or fields & inputs:
        raise InputError("One array is both the field and an input. Use --set sensors=N instead.")
    if not options.inputs and not options.virtual:
        tables = options.table or tuple(catalogue.tables)
        if not options.table and len(tables) != 1:
            raise InputError(
                "Name the inputs with --set inputs=NAME, or read the field at a few points with "
                f"--set sensors=N. The data has {listing([*catalogue.variables(), *tables])}."
            )
        options = options.model_copy(update={"inputs": tables})
    return options
