"""The endpoints, through a real server on 127.0.0.1."""

import io
import json
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import hypothesis
import numpy as np
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

import uq_core as uq
from uq_core.conformal.band import PARTS
from uq_core.sensor import read_samples

NPZ = "application/x-npz"
AS_JSON, AS_NPZ = {"Content-Type": "application/json"}, {"Content-Type": NPZ}
TOKEN = "a-token-for-these-tests"


def listed(array):
    return np.where(np.isnan(array), None, array).tolist()


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def week(sensor, test_set, at):
    days = test_set.times[at].astype("M8[D]") + np.arange(-6, 1)
    return [
        {"time": f"{day}T00:00:00Z", "values": dict(zip(sensor.sensors, listed(row), strict=True))}
        for day, row in zip(days, test_set.inputs[at], strict=True)
    ]


def true_field(test_set, at):
    return test_set.targets.read(slice(at, at + 1)).reshape(test_set.layout.field_shape)


def test_json_and_binary_give_the_band_and_the_status_of_the_library(client, sensor, test_set):
    windows = test_set.inputs[:4].copy()
    windows[1, :, 4] = np.nan
    windows[2, -1, 7] /= 12
    windows[3] = np.nan
    with pytest.warns(uq.NoBandWarning):
        band = sensor.predict(windows)
    text = client.post("/predict", json={"readings": listed(windows)}).json()
    binary = client.post(
        "/predict", content=npz(readings=windows), headers=AS_NPZ | {"Accept": NPZ}
    )
    arrays = np.load(io.BytesIO(binary.content))
    for part in PARTS:
        np.testing.assert_array_equal(np.array(text.pop(part), np.float32), getattr(band, part))
        np.testing.assert_array_equal(arrays[part], getattr(band, part))
    assert json.loads(arrays["about"].item()) == text
    assert text["guarantee"] == band.guarantee and text["simulated"]
    assert [(w["status"], w["faulty_sensors"], w["has_band"]) for w in text["windows"]] == [
        ("ok", [], True),
        ("degraded", ["OULU"], True),
        ("suspect", ["INVK"], True),
        ("degraded", list(sensor.sensors), False),
    ]


def test_points_and_quantities_agree_with_the_whole_field(client, test_set):
    def ask(**more):
        return client.post("/predict", json={"readings": listed(test_set.inputs[:1])} | more).json()

    field, (lat, lon) = np.array(ask()["mean"][0]), client.get("/run").json()["ticks"]
    on, between = ask(points=[[lat[3], lon[5]]]), ask(points=[[lat[3], (lon[5] + lon[6]) / 2]])
    assert on["calibrated"] and on["mean"] == [[field[3, 5]]]
    assert "error that was found on leaving" in between["guarantee"] and between["calibrated"]
    assert between["mean"] == [[pytest.approx(field[3, 5:7].mean())]]
    peak = ask(quantities=["peak"])
    assert peak["mean"] == [[pytest.approx(field.max())]]
    assert peak["channels"] == [{"name": "peak", "units": "uSv/h"}]


def test_pushed_days_give_the_band_of_the_same_rows_sent_whole(client, sensor, test_set):
    rows = week(sensor, test_set, 30)
    assert client.post("/predict", json={}).status_code == 409
    replies = [client.post("/readings", json={"rows": [row]}).json() for row in rows]
    assert not replies[0]["windows"][0]["has_band"]
    assert replies[-1]["windows"][0]["status"] == "ok" and replies[-1]["held_rows"] == 7
    newest = client.post("/predict", json={}).json()
    assert newest == client.post("/predict", json={"rows": rows}).json()
    assert newest["windows"][0]["time"] == rows[-1]["time"]
    expected = sensor.predict(test_set.inputs[[30]])
    np.testing.assert_array_equal(np.float32(newest["upper"]), expected.upper)

    client.post("/predict", json={"rows": week(sensor, test_set, 90)})
    assert client.get("/state").json()["latest"]["windows"] == newest["windows"]


def test_truth_counts_once_in_every_form_and_widens_later_bands(client, sensor, test_set, scraped):
    rows = week(sensor, test_set, 30)
    client.post("/readings", json={"rows": rows})
    upper = np.float32(client.post("/predict", json={}).json()["upper"][0])
    truth = {"time": rows[-1]["time"], "field": listed(2 * upper)}
    first = client.post("/truth", json=truth).json()
    assert (first["outcome"], first["coverage"]) == ("applied", 0)
    # One whole miss at a learning rate of 0.1 and a risk of 0.05.
    assert first["drift"]["multiplier"] == pytest.approx(np.exp(0.1 * 0.95))
    assert client.post("/predict", json={}).json()["multiplier"] == first["drift"]["multiplier"]
    again = client.post("/truth", content=npz(**truth), headers=AS_NPZ).json()
    assert (again["outcome"], again["drift"]) == ("repeated", first["drift"])

    mean = sensor.predict(test_set.inputs[[40]]).mean[0]
    probes = {"points": [[-90, -180], [90, 180]], "values": [float(mean[0, 0]), None]}
    reply = client.post("/truth", json=probes | {"rows": week(sensor, test_set, 40)}).json()
    assert (reply["outcome"], reply["coverage"]) == ("applied", 1)
    blind = {"readings": listed(test_set.inputs[[50]] * np.nan), "field": listed(mean)}
    assert client.post("/truth", json=blind).json()["outcome"] == "skipped"
    assert uq.load(sensor.path).drift.updates == 2

    metrics = scraped(client)
    assert metrics["uq_recent_coverage",] == 0.5
    assert metrics["uq_truths_total", "repeated"] == 1
    assert metrics["uq_requests_total", "200", "/truth"] == 4


def test_bad_requests_are_told_what_is_wrong(client, sensor, test_set):
    window, rows = listed(test_set.inputs[:1]), week(sensor, test_set, 0)
    cases = [
        ("/predict", {"readings": [window[0][:6]]}, "at least 7 items"),
        ("/predict", {"readings": window * 65}, "at most 64"),
        ("/predict", {"readings": window, "points": [[0, 0]] * 10_001}, "at most 10000"),
        ("/predict", {"readings": window, "points": [[95, 0]]}, "outside the field"),
        ("/predict", {"readings": window, "quantities": ["peek"]}, "Did you mean 'peak'"),
        ("/predict", {"readings": window, "rows": rows}, "only one of"),
        ("/predict", {"readings": window, "units": "kg"}, "cannot be converted"),
        ("/predict", {"rows": [*rows, rows[0] | {"time": "2199-01-01T00:00:00Z"}]}, "over 64"),
        ("/readings", {"rows": [rows[0] | {"time": "2024-01-31"}]}, "with its zone"),
        ("/readings", {"rows": [rows[0] | {"time": "2024-02-31T00:00:00Z"}]}, "day"),
        ("/readings", {"rows": [rows[0] | {"values": {"OULO": 1}}]}, "no sensor 'OULO'"),
        ("/readings", {"rows": [rows[0] | {"values": {"OULU": float("inf")}}]}, "finite"),
        ("/readings", {"rows": [rows[0] | {"values": {"OULU": True}}]}, "valid number"),
        ("/readings", {"rows": [rows[0] | {"values": dict.fromkeys(range(10_001))}]}, "keys"),
        ("/truth", {"points": [[0, 0]], "values": [1]}, "which window"),
        ("/truth", {"readings": window, "points": [[0, 0]], "values": [1, 2]}, "as many"),
    ]
    for path, body, message in cases:
        reply = client.post(path, content=json.dumps(body), headers=AS_JSON)
        assert reply.status_code == 422 and message in reply.json()["error"], reply.text
    for opening in (b'{"readings":' + b"[" * 100_000, b'{"a":' * 100_000, b"\xff"):
        assert client.post("/predict", content=opening, headers=AS_JSON).status_code == 422


def test_no_text_in_a_request_is_read_as_a_path(client, test_set, tmp_path):
    np.save(readings := str(tmp_path / "readings.npy"), test_set.inputs[:1])
    np.save(truth := str(tmp_path / "truth.npy"), true_field(test_set, 0))
    for path, body in [
        ("/predict", {"readings": readings}),
        ("/truth", {"readings": listed(test_set.inputs[:1]), "field": truth}),
    ]:
        assert client.post(path, json=body).status_code == 422
        assert client.post(path, content=npz(**body), headers=AS_NPZ).status_code == 422


def test_a_reply_holds_a_bounded_number_of_values(client, test_set, monkeypatch):
    monkeypatch.setattr("uq_serve.service.MOST_REPLY_VALUES", 2 * 703)
    body = {"readings": listed(test_set.inputs[:3])}
    assert "at most 2" in client.post("/predict", json=body).json()["error"]
    assert client.post("/predict", json=body | {"points": [[0, 0]]}).status_code == 200


def test_large_bodies_are_refused_whether_declared_chunked_or_compressed(serve, sensor):
    client = serve(sensor, body_mib=1)
    squeezed = npz(np.savez_compressed, readings=np.zeros(2**18))
    for content in (b" " * (2**20 + 1), iter([b" " * 2**16] * 17), squeezed):
        assert client.post("/predict", content=content, headers=AS_NPZ).status_code == 413
    assert client.get("/health").json()["queue"] == 0


def test_a_binary_body_is_neither_unpickled_nor_believed_about_its_size(client):
    boastful = io.BytesIO()
    with zipfile.ZipFile(boastful, "w") as archive, archive.open("readings.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 7, 12)}
        np.lib.format.write_array_header_1_0(file, header)
    pickled, hollow = np.array([{}]), np.empty((10**12, 0))
    for content in (boastful.getvalue(), npz(readings=pickled), npz(readings=hollow), b"PK"):
        reply = client.post("/predict", content=content, headers=AS_NPZ)
        assert reply.status_code == 422 and ".npz" in reply.json()["error"]


def test_a_stalled_upload_gives_up_its_place(serve, sensor):
    client = serve(sensor, upload_seconds=0.1)
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 100\r\n\r\n{"
        )
        assert connection.recv(12) == b"HTTP/1.1 408"
    assert client.get("/health").json()["queue"] == 0


@pytest.mark.parametrize(("limits", "code"), [({"queue": 1}, 429), ({"wait_seconds": 0.1}, 503)])
def test_a_busy_model_turns_work_away_and_health_still_answers(
    serve, sensor, test_set, scraped, limits, code
):
    entered, released, bands = threading.Event(), threading.Event(), sensor.bands
    sensor.bands = lambda *a, **k: (entered.set(), released.wait(30), bands(*a, **k))[-1]
    client, body = serve(sensor, **limits), {"readings": listed(test_set.inputs[:1])}
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.post, "/predict", json=body)
        assert entered.wait(30)
        second = client.post("/predict", json=body)
        assert second.status_code == code and "retry-after" in second.headers
        assert client.get("/health").json()["queue"] == 1
        assert scraped(client)["uq_queue_length",] == 1
        released.set()
        assert first.result().status_code == 200
    assert client.post("/predict", json=body).status_code == 200


def test_eight_clients_each_get_their_own_band(client, sensor, test_set):
    def wrong(at):
        reply = client.post("/predict", json={"readings": listed(test_set.inputs[[at]])})
        return not np.array_equal(np.float32(reply.json()["lower"]), expected[at])

    expected = [sensor.predict(test_set.inputs[[at]]).lower for at in range(48)]
    with ThreadPoolExecutor(8) as pool:
        assert not any(pool.map(wrong, range(48)))


def test_a_damaged_tracker_is_the_servers_fault_and_acknowledges_nothing(client, sensor, test_set):
    (sensor.path / "drift.sqlite").write_text("not a database" * 100)
    body = {"readings": listed(test_set.inputs[:1]), "field": listed(true_field(test_set, 0))}
    reply = client.post("/truth", json=body)
    assert reply.status_code == 503 and "damaged" in reply.text
    assert str(sensor.path) not in reply.text


def test_a_run_folder_that_is_gone_is_the_servers_fault_at_every_endpoint(client, sensor, rows):
    assert client.post("/readings", json={"rows": rows(range(7))}).status_code == 200
    sensor.path.rename(sensor.path.with_name("moved"))
    replies = [client.get(path) for path in ("/run", "/state", "/maps", "/place", "/metrics")]
    replies.append(client.post("/predict", json={}))
    replies.append(client.post("/readings", json={"rows": rows([7])}))
    for reply in replies:
        assert reply.status_code == 503 and "RUN was moved" in reply.text, reply.url


def test_without_a_token_no_other_web_site_can_read_or_drive_the_server(client):
    own = str(client.base_url).rstrip("/")
    assert client.get("/run", headers={"Origin": own, "Sec-Fetch-Site": "same-origin"}).is_success
    assert client.get("/run", headers={"Host": "localhost:8000"}).is_success
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).is_success
    for headers in (
        {"Host": "site.invalid"},
        {"Host": "127.0.0.1.site.invalid"},
        {"Host": "site.invalid@localhost"},
        {"Origin": "http://site.invalid"},
        {"Origin": "null"},
        {"Origin": own + "0"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.get("/run", headers=headers).status_code == 403
        assert client.post("/predict", json={}, headers=headers).status_code == 403
    for headers in ({}, {"Content-Type": "text/plain; application/json"}):
        assert client.post("/truth", content=b"{}", headers=headers).status_code == 415


def test_with_a_token_only_the_empty_page_is_open(serve, sensor):
    client, right = serve(sensor, TOKEN), {"Authorization": f"Bearer {TOKEN}"}
    schema = client.get("/openapi.json", headers=right | {"Host": "twin.invalid"}).json()
    assert schema["security"] == [{"token": []}]
    for path, methods in (schema["paths"] | {"/openapi.json": ["get"]}).items():
        for wrong in (b"Bearer", b"Bearer \xe9", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
            reply = client.request(next(iter(methods)), path, headers={"Authorization": wrong})
            assert reply.status_code == 401
    assert client.get("/").is_success and client.get("/docs", headers=right).status_code == 404


def test_a_sensors_name_stays_text_in_the_metrics(serve, sensor, test_set, scraped):
    name, inputs = 'a"} 1\nuq_forged{b="\\', sensor.layout.inputs
    renamed = (replace(inputs.channels[0], name=name), *inputs.channels[1:])
    sensor.layout = replace(sensor.layout, inputs=replace(inputs, channels=renamed))
    client = serve(sensor)
    client.post("/readings", json={"rows": [week(sensor, test_set, 0)[0] | {"values": {}}]})
    metrics = scraped(client)
    assert ("uq_sensor_faulty", name) in metrics and all(key[0] != "uq_forged" for key in metrics)


def test_a_run_without_dates_explains_why_it_takes_no_pushes(serve, sensor, test_set):
    sensor.layout = replace(sensor.layout, inputs=replace(sensor.layout.inputs, step=None))
    client = serve(sensor)
    reply = client.post("/readings", json={"rows": week(sensor, test_set, 0)})
    assert reply.status_code == 409 and not client.get("/run").json()["takes_pushes"]


def fuzz(client, examples):
    document = client.get("/openapi.json").json()
    for path, name in (("/readings", "Push"), ("/predict", "Predict"), ("/truth", "Truth")):
        for example in document["components"]["schemas"][name].get("examples", ()):
            assert client.post(path, json=example).status_code == 200
    for path in ("/predict", "/truth"):  # binary bodies have tests of their own
        del document["paths"][path]["post"]["requestBody"]["content"][NPZ]
    schema, codes = schemathesis.openapi.from_dict(document), set()
    wanted = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
        checks.negative_data_rejection,
    ]

    def check(case):
        reply = case.call(base_url=str(client.base_url), allow_redirects=False)
        case.validate_response(reply, checks=wanted)
        codes.add(reply.status_code)

    settings = hypothesis.settings(
        max_examples=examples, suppress_health_check=list(hypothesis.HealthCheck), database=None
    )
    for path, methods in document["paths"].items():
        operation = schema[path][next(iter(methods))]
        modes = list(schemathesis.GenerationMode)
        for mode in modes if "post" in methods or path in ("/maps", "/place") else modes[:1]:
            settings(hypothesis.given(operation.as_strategy(generation_mode=mode))(check))()
    return codes


@pytest.mark.parametrize("examples", [8, pytest.param(100, marks=pytest.mark.slow)])
def test_the_api_keeps_to_its_own_schema_with_no_server_error(client, examples):
    assert {200, 409, 422} <= fuzz(client, examples)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["darcy", "plasticity"])
def test_input_fields_and_meshes_are_served_too(serve, tmp_path, case):
    sensor = uq.run("pod", case, preset="quick", out=tmp_path / "run")
    client, samples = serve(sensor), read_samples(sensor.path, sensor.layout, "test")
    body = {"readings": listed(samples.inputs[:1])}
    expected = sensor.predict(samples.inputs[:1]).upper
    upper = client.post("/predict", json=body).json()["upper"]
    np.testing.assert_array_equal(np.array(upper, expected.dtype), expected)
    for at, truth in enumerate(true_field(samples, 0) * factor for factor in (1, 2)):
        probe = {"points": sensor.layout.geometry.coordinates[40:41].tolist()}
        probe["values"] = listed(
            truth.reshape(-1, *truth.shape[len(sensor.layout.geometry.shape) :])[40:41]
        )
        reply = client.post("/truth", json=body | (probe if at else {"field": listed(truth)}))
        assert reply.json()["outcome"] == "applied"
    last = len(sensor.layout.channels) - 1
    assert len(client.get(f"/maps?channel={last}").json()["pictures"]) == 2
    assert client.get("/run").json()["field_shape"] == list(expected.shape[1:])
