"""Inputs that are commanded: finding them, whether or not they are among the sensors' files."""

from dataclasses import replace

from uq_files.options import FilesOptions, is_table_file
from uq_files.pairing.job import Job
from uq_files.sources.catalogue import Catalogue


def with_controls_as_inputs(catalogue: Catalogue, options: FilesOptions) -> FilesOptions:
    """A control need not be listed in `inputs` too. A table that is an input holds its columns."""
    if options.virtual:
        return options
    whole = any(map(is_table_file, options.inputs))
    more = [
        name
        for name in options.controls
        if not _is_listed(name, catalogue, options)
        and (is_table_file(name) or not whole or catalogue.find(name) is not None)
    ]
    return options.model_copy(update={"inputs": (*options.inputs, *more)})


def _is_listed(control: str, catalogue: Catalogue, options: FilesOptions) -> bool:
    """`p` is the input `P` in another case, unless the data has both."""

    def exists(name: str) -> bool:
        return name in catalogue.arrays or catalogue.has_column(name)

    namesakes = [name for name in options.inputs if name.casefold() == control.casefold()]
    return any(name == control or not (exists(name) and exists(control)) for name in namesakes)


def control_job(job: Job) -> Job:
    """The job whose only inputs are the controls. Its notes would repeat the run's."""
    tables = tuple(name for name in job.options.tables if name not in job.options.controls)
    options = job.options.model_copy(update={"inputs": job.options.controls, "table": tables})
    return replace(job, options=options, notes=[])
