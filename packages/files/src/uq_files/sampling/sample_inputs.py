"""The inputs of separate samples, from arrays and tables alike."""

from uq_files.pairing.array_inputs import SampleInputs, named_input, pair_array
from uq_files.pairing.job import Job
from uq_files.pairing.table_inputs import TableInputs, pair_table


def paired_inputs(job: Job) -> tuple[list[SampleInputs], list[TableInputs]]:
    """The inputs of each sample from every array and table, and what else the tables say."""
    arrays = (named_input(name, job.catalogue, job.options) for name in job.arrays)
    parts = [pair_array(array, job.axes, job.options) for array in arrays]
    tables = [pair_table(origin, table, job) for origin, table in job.tables.items()]
    return parts + [table.inputs for table in tables if table.inputs.channels], tables
