"""Commands that are killed, or find the disk full, lose nothing that was stored.

Each attempt is a fork of this process, so it pays for no imports and no second training.
"""

import errno
import gc
import itertools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import xarray as xr

import uq_core as uq
from uq_core.cli.app import main
from uq_core.runtime.drafts import staged
from uq_core.runtime.durability import durable_database
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.truths.evidence import NO_TRUTHS

resource = pytest.importorskip("resource", reason="these tests need fork and resource limits")

RUN = ["run", "--backend", "pod", "--case", "files", "--data", "rod.nc", "--set", "field=u"]
RUN += ["--set", "inputs=load"]
UPDATE = ["update", "disk/run", "readings.npy", "truth.npy"]
OWN = {"notes.txt": "mine", "figures/plot.txt": "also mine"}
CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "os.utime", "os.truncate"}


def command(*words):
    with mock.patch("sys.argv", ["uq", *words]), pytest.raises(SystemExit) as stopped:
        main()
    return stopped.value.code


def simulate(count, seed):
    rng = np.random.default_rng(seed)
    loads = rng.standard_normal((count, 2))
    shapes = np.stack([np.linspace(1, 2, 30), np.sin(np.arange(30))])
    return loads, loads @ shapes + 0.1 * rng.standard_normal((count, 30))


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """Data, and a run in service that shares its folder with the user's own files."""
    folder = tmp_path_factory.mktemp("pristine")
    loads, fields = simulate(200, seed=0)
    arrays = {"u": (("sample", "x"), fields), "load": (("sample", "gauge"), loads)}
    xr.Dataset(arrays, {"x": np.arange(30.0)}).to_netcdf(folder / "rod.nc", engine="h5netcdf")
    loads, fields = simulate(40, seed=1)
    np.save(folder / "readings.npy", loads[:20, None])
    np.save(folder / "truth.npy", fields[:20] + 0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert command(*RUN, "--alpha", "0.1", "--out", "disk/run") == 0
    uq.load(folder / "disk/run").update(loads[20:, None], fields[20:] + 0.2)
    (folder / "disk/run/figures").mkdir()
    for name, text in OWN.items():
        (folder / "disk/run" / name).write_text(text)
    return folder


@pytest.fixture
def reset(pristine, tmp_path, monkeypatch):
    """Work in a copy, and return the function that restores its `disk` folder."""
    monkeypatch.chdir(shutil.copytree(pristine, tmp_path / "work"))

    def restore():
        shutil.rmtree("disk")
        shutil.copytree(pristine / "disk", "disk")

    return restore


def state(folder="disk/run"):
    """What a user gets from the run: its level, its report, its tracking and its bands."""
    sensor = uq.load(folder)
    band = sensor.predict("readings.npy")
    report = Path(folder, "report.html").read_text()
    return sensor.metrics["alpha"], len(report) > 1000, sensor.drift.updates, band.upper.tolist()


def assert_own_files_are_in_place():
    assert {name: Path("disk/run", name).read_text() for name in OWN} == OWN


def hidden():
    return list(Path("disk").rglob(".*"))


def die_before_file_operation(number):
    counter = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES or event == "sqlite3.connect") and next(counter) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def was_killed(child):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def fork():
    """The child leaves the parent's objects out of its collections, which would copy them all."""
    if not (child := os.fork()):
        gc.freeze()
    return child


def forked(action):
    """Start a process whose exit status is what the action returns."""
    if child := fork():
        return child
    status = 99
    try:
        status = action()
        gc.collect()
    finally:
        os._exit(status)


def kill_at_every_file_operation(words, inspect):
    """Run the command, and `inspect` what each kill leaves while it checks or writes its --out.

    In between it only computes. The command ends by running through, in this process.
    """
    parent, check, writing = os.getpid(), Destination.check, Destination.writing

    def checking(destination):
        for number in itertools.count():

            def attempt(number=number):
                die_before_file_operation(number)
                return check(destination) or 0

            if not was_killed(forked(attempt)):
                return
            inspect()

    def saving(destination):
        for number in itertools.count():
            if not (child := fork()):
                die_before_file_operation(number)
                break
            killed = was_killed(child)
            inspect()
            if not killed:
                break
        return writing(destination)

    status = 99
    try:
        with mock.patch.multiple(Destination, check=checking, writing=saving):
            status = command(*words)
    finally:
        if os.getpid() != parent:
            os._exit(status)
    assert status == 0


@pytest.mark.parametrize(
    "words",
    [[*RUN, "--slim"], pytest.param(["calibrate", "disk/run"], marks=pytest.mark.slow)],
    ids=lambda words: words[0],
)
def test_a_kill_while_overwriting_leaves_the_old_run_or_the_new(reset, words):
    old, found = state(), []

    def inspect():
        assert_own_files_are_in_place()
        found.append(state())
        with staged(Path("disk/run/next.txt")) as draft:  # the next writer clears away drafts
            draft.touch()
        assert hidden() == []
        reset()

    overwrite = ["--alpha", "0.2", "--out", "disk/run", "--overwrite"]
    kill_at_every_file_operation([*words, *overwrite], inspect)
    new = state()
    assert (old[:3], new[:3]) == ((0.1, True, 20), (0.2, True, 20 * (words[0] == "calibrate")))
    before = found.count(old)
    assert found == [old] * before + [new] * (len(found) - before)
    assert min(before, len(found) - before) > 10
    assert_own_files_are_in_place()
    assert hidden() == []


@pytest.mark.slow
def test_a_kill_while_saving_a_new_folder_leaves_a_whole_run_or_none(reset):
    found = []

    def inspect():
        found.append(state("disk/new") if Path("disk/new").exists() else None)
        shutil.rmtree("disk/new", ignore_errors=True)
        assert len(list(Path("disk").glob(".*"))) <= 3  # drafts do not pile up

    kill_at_every_file_operation(["calibrate", "disk/run", "--out", "disk/new"], inspect)
    new = state("disk/new")
    assert found == [None] * found.count(None) + [new] * found.count(new)
    assert (found[0], found[-1], hidden()) == (None, new, [])


def die_before_system_call(name, number):
    """SQLite writes without Python's knowledge, so strace has to do the killing."""
    inject = f"inject={name}:signal=KILL:when={number + 1}"
    tracer = ["strace", "-o", os.devnull, "-e", f"trace={name}", "-e", inject]
    started = subprocess.Popen([*tracer, "-p", str(os.getpid())], stderr=subprocess.PIPE)
    assert b"attached" in started.stderr.readline()
    return started


@pytest.mark.parametrize(
    "call",
    [
        "python",
        "fdatasync,fsync",
        "?unlink,unlinkat",
        pytest.param("pwrite64", marks=pytest.mark.slow),
    ],
)
def test_a_kill_while_updating_counts_all_the_truths_or_none(reset, call):
    if call != "python" and not can_trace():
        pytest.skip("strace is not installed, or may not attach to a process")
    old = state()
    reset()
    assert command(*UPDATE) == 0
    new = state()
    assert (old[2], new[2]) == (20, 40)
    for number in itertools.count():
        reset()

        def attempt(number=number):
            if call == "python":
                die_before_file_operation(number)
                return command(*UPDATE)
            _tracer = die_before_system_call(call, number)
            return command(*UPDATE)

        if not was_killed(forked(attempt)):
            break
        assert state() in (old, new)
        assert_own_files_are_in_place()
    assert (number > 0, state()) == (True, new)


def can_trace():
    attach = forked(lambda: 0 if die_before_system_call("sync", 0) else 1)
    return os.waitpid(attach, 0)[1] == 0


def test_a_draft_in_use_outlives_other_writers(tmp_path):
    with staged(tmp_path / "slow.txt") as slow:
        slow.write_text("slow")
        with staged(tmp_path / "quick.txt") as quick:
            quick.write_text("quick")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"slow", "quick"}


@pytest.mark.parametrize("exists", [False, True])
def test_runs_that_race_for_one_name_are_all_kept(tmp_path, exists):
    def save(number):
        destination = Destination(tmp_path / "run")
        with destination.writing() as folder:
            for name in ("run.json", "metrics.json"):
                (folder / name).write_text(str(number))
        return [path.read_text() for path in destination.path.glob("*.json")]

    if exists:
        (tmp_path / "run").mkdir()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(save, range(6))) == [[str(number)] * 2 for number in range(6)]


def test_a_mount_point_takes_a_run_and_then_another_until_it_is_full(reset):
    Path("volume").mkdir()
    mount = "mount -t tmpfs -o size=8m none volume && mkdir volume/lost+found"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("this user cannot make a private mount")
    script = """if True:
        import contextlib, os, pathlib, pytest
        from uq_core.sensor.storage.destination import Destination
        def save(text):
            destination = Destination(pathlib.Path("volume"), overwrite=True)
            destination.check()
            with destination.writing() as folder:
                (folder / "run.json").write_text(text)
        save("first")
        save("second")
        with contextlib.suppress(OSError), open("volume/filler", "wb") as filler:
            filler.write(bytes(2**23))
        with pytest.raises(OSError, match="volume could not be written: No space left"):
            save("third")
        assert pathlib.Path("volume/run.json").read_text() == "second"
        assert not [name for name in os.listdir("volume") if name.startswith(".")]
    """
    subprocess.run([*private, f'{mount} && "$0" -c "$1"', sys.executable, script], check=True)


def with_small_files(words, most_bytes):
    """Return the exit status and the output of a command under `ulimit -f`."""
    read, write = os.pipe()

    def attempt():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        with os.fdopen(write, "w") as pipe, redirect_stdout(pipe), redirect_stderr(pipe):
            return command(*words)

    child = forked(attempt)
    os.close(write)
    with os.fdopen(read) as pipe:
        output = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), output


@pytest.mark.parametrize("suffix", ["nc", "npz", "csv", "vtu", "pvd"])
def test_a_full_disk_keeps_the_earlier_prediction(reset, suffix):
    np.save("many.npy", simulate(100, seed=2)[0][:, None])
    out = Path(f"disk/band.{suffix}")
    predict = ["predict", "disk/run", "many.npy", "--out", str(out)]
    assert command(*predict, "--last") == 0
    earlier, names = out.read_bytes(), sorted(Path("disk").iterdir())
    # The run is on another disk, where its record of the bands issued still has room.
    with mock.patch(
        "uq_core.sensor.truths.ledger.Ledger.issue", lambda _, keys: [NO_TRUTHS] * len(keys)
    ):
        for most_bytes in (0, 1500):
            status, output = with_small_files(predict, most_bytes)
            assert (status, out.read_bytes()) == (2, earlier)
            assert f"Error: {out} could not be written: File too large." in output
    assert sorted(Path("disk").iterdir()) == names


@pytest.mark.parametrize(
    ("words", "most_bytes"),
    [
        ([*RUN, "--out", "disk/run", "--overwrite"], 500),  # stops at an array file
        (["calibrate", "disk/run", "--out", "disk/new"], 5000),  # at the stored fields
        (UPDATE, 1000),
    ],
    ids=["run", "calibrate", "update"],
)
def test_a_full_disk_keeps_the_run(reset, words, most_bytes):
    old = state()
    status, output = with_small_files(words, most_bytes)
    assert (status, output.count("Error: "), "disk/" in output.splitlines()[-1]) == (2, 1, True)
    assert (state(), hidden(), Path("disk/new").exists()) == (old, [], False)


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP, errno.EIO])
def test_on_macos_the_drive_must_empty_its_cache(tmp_path, refusal):
    asked = []

    def control(descriptor, command):
        asked.append((os.fstat(descriptor).st_ino, command))
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    path = tmp_path / "file"
    with (
        mock.patch("uq_core.runtime.durability.sys", platform="darwin"),
        mock.patch.multiple("fcntl", fcntl=control, F_FULLFSYNC=51, create=True),
        pytest.raises(OSError) if refusal == errno.EIO else nullcontext(),
        staged(path) as draft,
    ):
        draft.write_text("whole")
    assert path.exists() == (refusal != errno.EIO)
    if path.exists():
        assert asked == [(path.stat().st_ino, 51), (tmp_path.stat().st_ino, 51)]


def test_a_database_asks_for_the_fullest_flush(tmp_path):
    with closing(durable_database(tmp_path / "file", 1)) as database:
        assert database.execute("PRAGMA fullfsync").fetchone() == (1,)
        assert database.execute("PRAGMA synchronous").fetchone() == (3,)
