"""A fixed draw of the audit for each kind of the user's own model."""

import pytest

for package in ("uq_files", "uq_serve", "uq_export"):
    pytest.importorskip(package)

from tests.audit.own_models import ModelDraw  # noqa: E402


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1000, 1001, 1002, 1012])
def test_a_draw_finds_no_wrong_answer(seed):
    draw = ModelDraw(seed)
    assert not [draw.describe(find) for find in draw.finds()]
