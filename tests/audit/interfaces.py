"""The public ways into the product. Each gives an `Answer`, so that checks can compare them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import xarray as xr
from starlette.testclient import TestClient
from typer.testing import CliRunner

import uq_core as uq
import uq_export
from uq_core.cli.app import app
from uq_serve.web.app import create_app

_PARTS = ("mean", "lower", "upper")


@dataclass
class Answer:
    """The limits and `promised` are (windows, values). The rest have one entry a window."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    within: np.ndarray
    status: np.ndarray
    promised: np.ndarray | None = None
    times: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.within, self.status = np.array(self.within, dtype=bool), np.array(self.status)
        for part in _PARTS:
            setattr(self, part, np.array(getattr(self, part), float).reshape(len(self.within), -1))

    def __getitem__(self, windows) -> "Answer":
        parts = (getattr(self, part.name) for part in fields(self))
        return Answer(*(None if part is None else part[windows] for part in parts))

    @property
    def width(self) -> np.ndarray:
        return self.upper - self.lower

    def misses(self, truth: np.ndarray) -> np.ndarray:
        """A band may be one number, as at a perfect sensor, so rounding is allowed for."""
        truth = truth.reshape(self.mean.shape)
        rounding = 1e-6 * abs(truth)
        return (truth < self.lower - rounding) | (truth > self.upper + rounding)

    def at(self, times: pd.DatetimeIndex) -> "Answer":
        """The windows of these times. One that was not answered has no band."""
        found = pd.DatetimeIndex(self.times).get_indexer(times)
        answer, absent = self[found], found < 0
        for part in _PARTS:
            getattr(answer, part)[absent] = np.nan
        answer.within[absent], answer.status[absent], answer.times = False, "", times.to_numpy()
        if answer.promised is not None:
            answer.promised[absent] = False
        return answer

    def differs_from(self, other: "Answer") -> str:
        """In words, or "" if they agree."""
        if self.mean.shape != other.mean.shape:
            return f"the shapes are {self.mean.shape} and {other.mean.shape}"
        if not (self.times is None or other.times is None or (self.times == other.times).all()):
            return f"the last times are {self.times[-1]} and {other.times[-1]}"
        for name in ("within", "status", "promised"):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours is not None and theirs is not None and (ours != theirs).any():
                at = tuple(np.argwhere(ours != theirs)[0])
                return f"`{name}` is {ours[at]} and {theirs[at]} in window {at[0]}"
        return self.limits_differ_from(other)

    def limits_differ_from(self, other: "Answer") -> str:
        allowed = 0.01 * self.width + 2e-6 * abs(self.mean)
        for part in _PARTS:
            ours, theirs = getattr(self, part), getattr(other, part)
            wrong = (abs(ours - theirs) > allowed) | (np.isnan(ours) != np.isnan(theirs))
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0])
                return f"`{part}` is {ours[at]:.6g} and {theirs[at]:.6g} in window {at[0]}"
        return ""


def answer_of(band: uq.Band) -> Answer:
    promised = np.array(band.promised).reshape(len(band.mean), -1)
    flags = (band.within_promise, band.status, promised, band.times)
    return Answer(band.mean, band.lower, band.upper, *flags)


def predict(sensor: uq.VirtualSensor, readings, **choice) -> Answer:
    return answer_of(sensor.predict(readings, **choice))


def new_file(sensor: uq.VirtualSensor, name: str) -> Path:
    return Path(tempfile.mkdtemp(dir=sensor.path.parent), name)


def saved(sensor: uq.VirtualSensor, data) -> Path:
    """Write a table, labelled fields or an array to a file beside the run."""
    if isinstance(data, pd.DataFrame):
        data.to_csv(path := new_file(sensor, "table.csv"), index=data.index.name is not None)
    elif isinstance(data, xr.Dataset):
        data.to_netcdf(path := new_file(sensor, "fields.nc"))
    else:
        np.save(path := new_file(sensor, "array.npy"), data)
    return path


def command(name: str, sensor: uq.VirtualSensor, *arguments) -> int:
    """Run a command in this process, and return its exit status. A refusal is raised."""
    words = [name, str(sensor.path), *map(str, arguments)]
    return CliRunner().invoke(app, words, catch_exceptions=False).exit_code


def predict_by_command(sensor, readings, ending: str, *flags) -> tuple[Answer, np.ndarray | None]:
    """The answer in a `.npz` or `.csv` output, and the decisions if a limit was given."""
    out = new_file(sensor, f"bands{ending}")
    command("predict", sensor, saved(sensor, readings), "--out", out, *flags)
    if ending == ".npz":
        with np.load(out) as file:
            parts = [file[name] for name in (*_PARTS, "within_promise", "status")]
            return Answer(*parts, times=file.get("time")), file.get("decision")
    table = pd.read_csv(out)
    windows = table.groupby(table.columns[0], sort=False)
    limits = [table[part].to_numpy() for part in _PARTS]
    answer = Answer(*limits, windows["within_promise"].all(), windows["status"].first())
    if "time" in table:
        answer.times = pd.to_datetime(windows["time"].first()).to_numpy()
    sides = {"under": -1, "undecided": 0, "over": 1}
    return answer, table["decision"].map(sides).to_numpy() if "decision" in table else None


class Service:
    """A client of the service, which runs in this process and opens no port."""

    def __init__(self, client: TestClient) -> None:
        self._client = client

    def post(self, route: str, **body) -> dict:
        reply = self._client.post(route, json=body)
        if reply.status_code in (409, 422):
            raise uq.InputError(reply.json()["error"])
        return reply.raise_for_status().json()

    def push(self, table: pd.DataFrame, restart: bool = False) -> dict:
        return self.post("/readings", rows=as_rows(table), restart=restart)

    def predict(self, **body) -> Answer:
        reply = self.post("/predict", **body)
        windows = pd.DataFrame(reply["windows"])
        limits = [np.array(reply[part], dtype=float) for part in _PARTS]
        answer = Answer(*limits, windows["within_promise"], windows["status"])
        if windows["time"].notna().all():
            answer.times = pd.to_datetime(windows["time"].str.removesuffix("Z")).to_numpy()
        return answer

    def state(self) -> dict:
        return self._client.get("/state").raise_for_status().json()

    def is_well(self) -> bool:
        return "\nuq_well 1" in self._client.get("/metrics").raise_for_status().text


@contextmanager
def served(sensor: uq.VirtualSensor) -> Iterator[Service]:
    with TestClient(create_app(sensor), base_url="http://127.0.0.1") as client:
        yield Service(client)


def stamp(time: pd.Timestamp) -> str:
    return f"{time.isoformat()}Z"


def as_json(values: np.ndarray) -> list:
    return np.where(np.isnan(values), None, values).tolist()


def as_rows(table: pd.DataFrame) -> list[dict]:
    return [
        {"time": stamp(time), "values": dict(zip(table.columns, values, strict=True))}
        for time, values in zip(table.index, as_json(table.to_numpy()), strict=True)
    ]


def predict_by_onnx(sensor: uq.VirtualSensor, windows: np.ndarray, at=None) -> Answer:
    path = uq_export.export(sensor, new_file(sensor, "sensor.onnx"), at=at).path
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    *limits, ok = session.run(None, {"readings": windows})
    return Answer(*limits, ok, np.where(ok, "ok", ""))
