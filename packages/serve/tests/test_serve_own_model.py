"""`uq serve --model`, for a run that cannot hold its model."""

from unittest import mock

import numpy as np
import pytest
from starlette.testclient import TestClient

import uq_core as uq
from uq_serve.command import serve

pytest.importorskip("uq_files")

from own_worlds import OPTIONS, linear, record


def test_the_named_model_answers_and_no_other_is_served(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")
    monkeypatch.setattr("uq_serve.web.server.listen", lambda *_: (None, "nowhere"))
    monkeypatch.setattr("uq_serve.web.server.web_server", server := mock.Mock())
    run = uq.run(linear, "files", data=record(150), options=OPTIONS, out="run").path
    (tmp_path / "mine.py").write_text("from own_worlds import linear\nother = abs\n")

    serve(run, model="mine.py:linear")
    windows = record(3, seed=2)["log"].values[:, None]
    with TestClient(server.call_args.args[0], base_url="http://127.0.0.1") as client:
        reply = client.post("/predict", json={"readings": windows.tolist()}).json()
    np.testing.assert_allclose(np.reshape(reply["mean"], (3, -1)), linear(windows), atol=1e-5)
    for model, message in (
        (None, "serve it with --model"),
        ("mine.py:other", "not the one that was calibrated"),
        ("mine.py:absent", "defines no"),
        ("mine:linear", "must be like"),
    ):
        with pytest.raises(uq.InputError, match=message):
            serve(run, model=model)
