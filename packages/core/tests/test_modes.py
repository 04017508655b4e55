import numpy as np
import pytest

from uq_core.data.fields import Fields
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import FieldScaling


@pytest.mark.parametrize(("samples", "points"), [(12, 3), (40, 300), (400, 300)])
def test_the_modes_of_few_and_of_many_fields_are_those_of_the_svd(samples, points):
    rng = np.random.default_rng(0)
    causes = rng.standard_normal((samples, 8)) * 0.5 ** np.arange(8)
    fields = Fields.from_array(5 + (causes @ rng.standard_normal((8, points)))[..., None])
    scaling = FieldScaling.fit(fields).per_channel()
    modes, coefficients = pod_modes(fields, scaling, rank=3, seed=0)
    left, strengths, right = np.linalg.svd(scaling.apply(fields)[..., 0], full_matrices=False)
    np.testing.assert_allclose(np.abs(modes @ right[:3].T), np.eye(3), atol=1e-4)
    best = left[:, :3] * strengths[:3] @ right[:3]
    np.testing.assert_allclose(coefficients @ modes, best, atol=1e-4)


@pytest.mark.parametrize("points", [7, 2**20])
def test_a_small_and_a_large_file_of_fields_read_alike(tmp_path, points):
    values = np.random.default_rng(0).random((5, points), dtype=np.float32)
    np.save(tmp_path / "fields.npy", values)
    read = Fields.from_npy(tmp_path / "fields.npy").read(np.array([3, 1]), slice(2, 6))
    np.testing.assert_array_equal(read, values[[3, 1], 2:6, None])
