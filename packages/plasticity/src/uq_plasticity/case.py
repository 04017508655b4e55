"""The plasticity data set."""

from functools import partial

import numpy as np

from uq_core.data.dataset import Dataset
from uq_core.data.geometry import Mesh, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.splits import split_in_order
from uq_core.errors import InputError
from uq_core.generation import simulated_dataset
from uq_core.protocols import CaseContext
from uq_plasticity.loading import STEPS
from uq_plasticity.options import PlasticityOptions
from uq_plasticity.simulation import sample
from uq_plasticity.specimen import dog_bone


def load(options: PlasticityOptions, context: CaseContext) -> Dataset:
    mesh = geometry(options.elements)
    layout = Layout(
        inputs=Histories((Quantity("displacement", "mm"),), STEPS),
        geometry=mesh,
        channels=(Quantity("von_mises_stress", "MPa"),),
    )
    return simulated_dataset(
        partial(sample, options.elements, options.substeps),
        layout,
        name="plasticity",
        physics={"revision": 1, "elements": options.elements, "substeps": options.substeps},
        description=(
            "Simulated plane-stress plasticity of a steel dog-bone under random displacement "
            f"histories, on {mesh.points:,} elements."
        ),
        options=with_enough_tests(options),
        context=context,
    )


def geometry(elements: int) -> Mesh:
    """The whole specimen, with each element's centroid and area from the shoelace formula."""
    mesh = dog_bone(elements).mesh
    vertices = mesh.p.T.copy()
    cells = mesh.t.T.copy()
    corners = vertices[cells]
    following = np.roll(corners, -1, axis=1)
    cross = corners[..., 0] * following[..., 1] - corners[..., 1] * following[..., 0]
    areas = cross.sum(axis=1) / 2
    centroids = np.einsum("ec,eca->ea", cross, corners + following) / (6 * areas[:, None])
    axes = (Quantity("x", "mm"), Quantity("y", "mm"))
    return Mesh(axes, centroids, areas, vertices, (("quad", cells),))


def with_enough_tests(options: PlasticityOptions) -> PlasticityOptions:
    """The paper tests on 0.7% of its samples, which would leave a smaller run one or two."""
    split = split_in_order(options.samples, options.split)
    if len(split.test) >= options.min_test:
        return options
    train = options.samples - len(split.calibration) - options.min_test
    if train < 1:
        raise InputError(
            f"samples={options.samples} leaves none to train on after min_test={options.min_test} "
            f"and {len(split.calibration)} for calibration. Raise samples, or lower min_test."
        )
    return options.model_copy(update={"split": (train, len(split.calibration), options.min_test)})
