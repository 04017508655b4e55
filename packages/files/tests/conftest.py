import pytest

import uq_core as uq

from .mountain_stations import LOG, STATIONS, long, trained


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    return uq.load(trained(tmp_path_factory.mktemp("network"), long(LOG, STATIONS)).path)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("uq_core.workflows.network.certification.render_network", lambda *_: "")
