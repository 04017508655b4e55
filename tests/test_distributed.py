"""Two real processes on loopback, against one. Run as a script, this saves a batch's gradient."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import uq_core as uq
from uq_core.plugins.registry import discover
from uq_core.runtime.files import load_arrays
from uq_core.runtime.team import Team

NETWORKS = [name for name in ("torch", "jax") if name in discover().backends]
DOSE = ["--case", "dose", "--preset", "quick", "--set", "stride=30", "--device", "cpu"]
# 13 samples a batch, which two processes cannot share evenly. Three blocks of points in torch.
# From a closed-form start, only the last layer would have a gradient.
TRUNK = {"basis": "trunk", "loss": "mse", "points": 0}
ODD_BATCH = {"torch": {"batch": 13, "start": "random"} | TRUNK, "jax": {"batch_size": 13}}
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
# Saves after every epoch, and has the second process killed once the leader has saved.
DYING = """
import os, signal, sys
from uq_core.cli.app import main
from uq_core.runtime.checkpoint import Checkpoint
training = __import__(f"uq_{sys.argv[3]}.training").training
training.SAVE_EVERY_SECONDS = training.SECONDS_BETWEEN_SAVES = 0
save, saves = Checkpoint.save, []
def dying(self, *arguments):
    saves.append(save(self, *arguments))
    if len(saves) == 2 and not self.writable:
        os.kill(os.getpid(), signal.SIGKILL)
Checkpoint.save = dying
main()
"""
# Does something in the second process while it loads its data.
TROUBLED = """
import os, sys, time
from uq_core.cli.app import main
from uq_core.workflows import training
prepare = training.prepare
def troubled(*arguments):
    if os.environ["RANK"] == "1":
        {}
    return prepare(*arguments)
training.prepare = troubled
main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def pair(*arguments):
    shared = os.environ | LOOPBACK | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    shared["MASTER_PORT"] = str(free_port())
    shared["JAX_COORDINATOR_ADDRESS"] = f"127.0.0.1:{free_port()}"
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=shared | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def finish(*arguments):
    with pair(*arguments) as processes:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
        assert [process.returncode for process in processes] == [0, 0]
    return outputs


def torch_gradient(trainer):
    next(trainer.gradients(0))
    return [value.grad.numpy() for value in trainer.network.parameters()]


def jax_gradient(method, state, examples, epoch, *_):
    import jax

    from uq_jax.steps import batch_gradient

    def first(weights, examples, epoch):
        return batch_gradient(method, weights, examples, epoch.samples[0], epoch.shares[0])[1]

    return [np.array(part) for part in jax.jit(first)(state.weights, examples, epoch).values()]


def save_first_gradient(backend, folder):
    """Start a real run, and stop it at its first step."""
    target, gradient = {
        "torch": ("uq_torch.training.Trainer._run_epoch", torch_gradient),
        "jax": ("uq_jax.training.advance", jax_gradient),
    }[backend]
    team = Team.from_environment()

    def stop(*arguments):
        flat = np.concatenate([part.ravel() for part in gradient(*arguments)])
        np.save(f"{folder}/{team.rank}_of_{team.size}.npy", flat)
        raise SystemExit(0)

    options = ODD_BATCH[backend] | {"stride": 5 if backend == "torch" else 30}
    with mock.patch(target, stop):
        uq.run(backend, "dose", preset="quick", device="cpu", options=options, out=f"{folder}/run")


@pytest.mark.parametrize("backend", NETWORKS)
def test_two_processes_get_the_gradient_of_one(backend, tmp_path):
    finish(__file__, backend, tmp_path)
    with pytest.raises(SystemExit):
        save_first_gradient(backend, tmp_path)
    alone = np.load(tmp_path / "0_of_1.npy")
    for rank in (0, 1):
        difference = np.load(tmp_path / f"{rank}_of_2.npy") - alone
        assert np.linalg.norm(difference) < 1e-5 * np.linalg.norm(alone)


# JAX compiles each of a backtest's six models in every process, which takes minutes.
@pytest.mark.slow
@pytest.mark.parametrize("backend", NETWORKS)
def test_a_run_resumes_after_a_worker_is_killed(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("UQ_CACHE_DIR", str(tmp_path / "cache"))
    command = ["run", "--backend", backend, *DOSE, "--set", "epochs=3"]
    command += ["--set", "batch=256" if backend == "torch" else "batch_size=128"]
    with pair("-c", DYING, *command, "--out", tmp_path / "runs/killed") as (_, worker):
        assert worker.wait(300) == -9
        time.sleep(0.2)  # then the leader is ended, as torchrun or srun would end it
    assert not (tmp_path / "runs").exists()
    (checkpoint,) = (tmp_path / "cache/training").glob("[!.]*")
    assert load_arrays(checkpoint)[0]

    leader, worker = finish("-m", "uq_core", *command, "--out", tmp_path / "runs/resumed")
    assert "Resuming" in leader
    assert "Resuming" not in worker
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["resumed"]
    metrics = uq.load(tmp_path / "runs/resumed").metrics
    assert metrics["processes"] == 2
    assert metrics["relative_l2"] < metrics["mean_field"]["relative_l2"] / 2


@pytest.mark.slow
@pytest.mark.parametrize("backend", NETWORKS)
@pytest.mark.parametrize("trouble", ["time.sleep(40)", "sys.exit(3)"])
def test_a_slow_worker_is_awaited_and_a_failed_one_exits(backend, trouble, tmp_path):
    command = ["run", "--backend", backend, *DOSE, "--set", "epochs=1", "--out", tmp_path / "run"]
    with pair("-c", TROUBLED.format(trouble), *command) as (leader, worker):
        assert (worker.wait(150) == 0) == ("sleep" in trouble)
        if "sleep" in trouble:
            assert leader.wait(150) == 0


@pytest.mark.parametrize(
    ("variables", "message"),
    [({}, "trains in one process"), ({"RANK": "2"}, "RANK=2"), ({"MASTER_ADDR": ""}, "unset")],
)
def test_a_launch_that_cannot_work_is_refused(variables, message, monkeypatch, tmp_path):
    launch = {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0"}
    launch |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    for name, value in (launch | variables).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(uq.InputError, match=message):
        uq.run("pod", "dose", out=tmp_path / "run")


if __name__ == "__main__":
    save_first_gradient(*sys.argv[1:])
