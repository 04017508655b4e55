"""What sets the simulations apart without being an input, for `uq adapt` to estimate."""

from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import MOST_PARAMETERS, Parameters
from uq_core.errors import InputError
from uq_files.pairing.array_inputs import joined_inputs
from uq_files.pairing.job import Job
from uq_files.sampling.sample_inputs import paired_inputs


def parameters_of(job: Job, simulations: Array) -> Parameters | None:
    """For samples of these simulations. Unless stated, they are the vectors along the samples."""
    stated = job.options.parameters
    if stated == ("none",) or not (names := stated or vectors_along_samples(job)):
        return None
    options = job.options.model_copy(update={"inputs": names, "table": (), "ordered": False})
    found = joined_inputs(paired_inputs(replace(job, options=options, notes=[]))[0])
    if found.grid or found.values.shape[1] > 1 or len(found.channels) > MOST_PARAMETERS:
        raise InputError(
            f"parameters={','.join(names)} holds {found.values[0].size} numbers for each "
            f"simulation, but may hold at most {MOST_PARAMETERS} single ones. Name fewer."
        )
    values = found.values[:, 0].astype(np.float64)
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    if not len(varying):
        return None
    quantities = tuple(found.channels[at] for at in varying)
    listed = ", ".join(quantity.name for quantity in quantities)
    job.notes.append(f"These are taken as the simulations' parameters, for `uq adapt`: {listed}.")
    return Parameters(quantities, values[np.ix_(simulations, varying)])


def vectors_along_samples(job: Job) -> tuple[str, ...]:
    """Whole numbers are more often labels or seeds."""
    options = job.options
    roles = (*options.inputs, *options.controls, options.group, options.key, job.axes.sample or "")
    taken = {array.name for array in job.catalogue.among(filter(None, roles)).values()}
    count = job.axes.first.sizes[job.axes.sample]
    found = tuple(
        name
        for name, array in job.catalogue.arrays.items()
        if array.sizes == {job.axes.sample: count} and array.dtype.kind == "f" and name not in taken
    )
    return found if len(found) <= MOST_PARAMETERS else ()
