"""Which designs are independent of each other, and how they are split."""

import hashlib

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.designs import Design
from uq_core.data.splits import Split
from uq_core.errors import InputError
from uq_files.designs.parameters import DesignTable
from uq_files.pairing.job import Job
from uq_files.sampling.splitting import arrange

_ROOM = 2  # the calibration part must hold this many times the least, or the designs are crossed


def shape_digest(design: Design) -> str:
    """Equal for two designs with the same points, in any order."""
    places = design.geometry.coordinates[design.inside]
    return hashlib.sha256(np.sort(places, axis=0).tobytes()).hexdigest()


def arranged(
    job: Job, table: DesignTable, rows: Array, shapes: Array
) -> tuple[Array, Split, Array]:
    """Return these rows shuffled, with the suggested ones last; their split; and their groups."""
    suggested = table.suggested[rows]
    drawn = np.flatnonzero(~suggested)
    if not len(drawn):
        raise InputError("No design is left that has results and was not suggested. Add some.")
    labels = shapes if table.groups is None else table.groups[rows]
    if table.groups is None:
        try:
            job.context.require_calibration(len(set(shapes[drawn])) - 1)
        except InputError:  # with so few shapes, what is new in a design is its parameters
            pairs = zip(shapes, table.values[rows], strict=True)
            labels = np.array([shape + own.tobytes().hex() for shape, own in pairs])
    if (distinct := len(set(labels[drawn]))) < len(drawn):
        job.notes.append(
            f"The {len(drawn):,} designs form {distinct:,} groups, as where one shape has several "
            "loads. A group stays in one part, and counts once."
        )
    if suggested.any():
        job.notes.append(f"{suggested.sum():,} designs were suggested, so they only train.")
    cut = arrange(len(drawn), labels[drawn], False, job.options, job.context, _ROOM)
    job.notes.extend(cut.notes)
    order = np.r_[drawn[cut.order], np.flatnonzero(suggested)]
    return rows[order], cut.split, pd.factorize(labels[order])[0]
