import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real measurements, which is not part of the repository."""
    folder = Path(os.environ.get("UQ_SHARED_DATA", Path(__file__).parent.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("the real data is absent: set UQ_SHARED_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UQ_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
