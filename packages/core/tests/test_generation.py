import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.errors import InputError, SolverError
from uq_core.generation import CHUNK, GenerationOptions, simulated_dataset
from uq_core.protocols import CaseContext

LAYOUT = Layout(
    Histories((Quantity("a"),), 2), Grid((Quantity("x"),), (np.arange(2),)), (Quantity("u"),)
)
SCRIPT = """
import runpy, sys, time
tests = runpy.run_path(sys.argv[1])
def slow(rng):
    time.sleep(0.01)
    print("solved", flush=True)
    return tests["doubling"]()(rng)
tests["generate"](slow, workers=1)
"""


def doubling(calls=None):
    def solve(rng):
        if calls is not None:
            calls.append(1)
        inputs = rng.standard_normal((2, 1))
        return inputs, 2 * inputs

    return solve


def generate(solver, context=None, **options):
    options = GenerationOptions(**{"samples": 110} | options)
    about = {"name": "toy", "physics": {}, "description": "", "options": options}
    return simulated_dataset(solver, LAYOUT, context=context or CaseContext(), **about).samples


def start():
    return subprocess.Popen([sys.executable, "-c", SCRIPT, __file__], stdout=subprocess.PIPE)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UQ_CACHE_DIR", str(tmp_path))
    return tmp_path


def expected(count=110):
    return [np.random.default_rng([0, at]).standard_normal((2, 1)) for at in range(count)]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_data_is_the_same_for_any_number_of_workers(workers):
    samples = generate(doubling(), workers=workers)
    np.testing.assert_array_equal(samples.inputs, expected())
    np.testing.assert_array_equal(samples.targets.read(), 2 * samples.inputs)


def test_only_new_or_damaged_chunks_are_solved_again(cache):
    generate(doubling(), samples=2 * CHUNK)
    min(cache.rglob("*.safetensors")).write_bytes(b"torn")
    calls = []
    samples = generate(doubling(calls), samples=3 * CHUNK)
    assert len(calls) == 2 * CHUNK
    np.testing.assert_array_equal(samples.inputs, expected(3 * CHUNK))


def test_a_killed_generation_resumes(cache):
    with start() as process:
        while not list(cache.glob("data/*/0*.safetensors")) and process.poll() is None:
            time.sleep(0.01)
        os.kill(process.pid, signal.SIGKILL)
    calls = []
    np.testing.assert_array_equal(generate(doubling(calls)).inputs, expected())
    assert len(calls) <= 110 - CHUNK


def test_two_runs_that_share_the_cache_solve_each_sample_once():
    outputs = [process.communicate()[0] for process in [start(), start()]]
    assert sum(output.count(b"solved") for output in outputs) == 110
    np.testing.assert_array_equal(generate(None).inputs, expected())


def test_a_failed_solve_is_reported_and_never_stored(cache):
    with pytest.raises(SolverError, match=r"Sample 0 .*not finite"):
        generate(lambda rng: (np.zeros((2, 1)), np.full((2, 1), np.nan)))
    assert not list(cache.rglob("*.safetensors"))


def test_too_few_calibration_samples_are_refused_before_any_solve():
    def refuse(count):
        raise InputError(f"{count} are too few")

    with pytest.raises(InputError, match="17 are too few"):
        generate(None, CaseContext(require_calibration=refuse))


@pytest.mark.parametrize("processes", [1, 2])
def test_a_dask_cluster_makes_the_same_data_on_its_workers(processes):
    distributed = pytest.importorskip("distributed")
    import dask

    def solve(rng):
        time.sleep(0.01)
        return rng.standard_normal((2, 1)), np.full((2, 1), float(os.getpid()))

    options = {"n_workers": processes, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        with dask.config.set({"scheduler-address": cluster.scheduler_address}):
            samples = generate(solve, dask=True)
        with distributed.get_client() as client:
            workers = set(client.run(os.getpid).values())
    np.testing.assert_array_equal(samples.inputs, expected())
    assert set(samples.targets.read().ravel()) == workers
    with pytest.raises(InputError, match="DASK_SCHEDULER_ADDRESS"):
        generate(solve, dask=True, data_seed=1)
