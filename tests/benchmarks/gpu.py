"""The GPU tests, the benchmarks and the presets, from a checkout and with no network.

Each call works for under ten minutes, on the most telling parts first. Repeat it until it says that
all are done: finished parts are left alone, and simulations and training resume. It prints each
part's figures, and leaves the logs and the metrics in one archive. `offline.py` gathers the wheels.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from time import monotonic
from zipfile import ZIP_DEFLATED, ZipFile

from offline import ROOT, environment

HERE = Path(__file__).resolve().parent
CASES = {"dose": "torch", "darcy": "jax", "cavity": "torch", "plasticity": "torch"}
FIGURES = ("device", "relative_l2", "coverage", "mean_width")
LINES_SHOWN = {"done": 4, "failed": 15, "out of time": 2}


def parts(folder, device, preset):
    """Yield each part's name, and its arguments to Python."""

    def run(name, case, *flags, backend=None, device=device):
        command = ["-m", "uq_core", "run", "--backend", backend or CASES[case], "--case", case]
        return name, [*command, *flags, "--device", device, "--overwrite", "--out", folder / name]

    def peer(row):
        return row, [HERE / "peers.py", "--device", device, "--only", row]

    for backend in ("torch", "jax"):
        yield f"tests-{backend}", ["-m", "pytest", "-q", "-m", "gpu", ROOT / "packages" / backend]
    yield run("default-dose", "dose", "--preset", preset)
    steps = "100" if preset == "quick" else "2000"
    yield "study", [HERE / "gpu_study.py", device, folder / "study", steps]
    yield "latency", [HERE / "latency.py", device]
    yield peer("prediction")
    yield peer("fno_step")
    for case in ("darcy", "cavity", "plasticity"):
        # Simulating comes apart, so that the next part's time is that of training.
        yield run(f"data-{case}", case, "--preset", preset, backend="pod", device="cpu")
        yield run(f"default-{case}", case, "--preset", preset)
    for case in CASES:
        yield run(f"paper-{case}", case, "--preset", "paper")
    for case, precision in (("darcy", "tf32"), ("dose", "tf32"), ("dose", "bf16")):
        flags = ("--preset", "paper", "--set", f"precision={precision}")
        yield run(f"{precision}-{case}", case, *flags)


def attempt(command, log, variables, seconds):
    """Return `done`, `failed` or `out of time`. A test that skips checks nothing, so it fails."""
    with log.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, *command],
            stdout=file,
            stderr=file,
            env=variables,
            cwd=ROOT,
            start_new_session=True,  # so that its workers can be ended with it
        )
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return "failed" if process.returncode or "SKIPPED" in log.read_text() else "done"


def figures(log, outcome):
    """The end of a part's output, or the metrics of the run that it saved."""
    lines = log.read_text().splitlines()[-LINES_SHOWN[outcome] :]
    saved = log.with_suffix("") / "metrics.json"
    if outcome != "done" or not saved.exists():
        return lines
    metrics = json.loads(saved.read_text())
    seconds = {stage: round(value, 1) for stage, value in metrics["seconds"].items()}
    return [f"{name}: {metrics[name]}" for name in FIGURES] + [f"seconds: {seconds}"]


def write_archive(folder, path):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for file in [*folder.glob("*.txt"), *folder.glob("*/metrics.json")]:
            archive.write(file, file.relative_to(folder))
    print(f"The logs and the metrics are in {path}.")


def work(chosen, folder, variables, deadline):
    """Run the parts that are not yet done, while there is time. Return those that did not pass."""
    problems = []
    for name, command in chosen:
        done = folder / f"{name}.done"
        if done.exists():
            continue
        log = folder / f"{name}.txt"
        started = monotonic()
        outcome = attempt(command, log, variables, deadline - started)
        heading = f"{name}: {outcome}, after {monotonic() - started:.0f} s"
        report = "\n    ".join([heading, *figures(log, outcome)])
        print(report, flush=True)
        with (folder / "summary.txt").open("a") as summary:
            print(report, file=summary)
        if outcome == "done":
            done.touch()
        else:
            problems.append(f"{name} ({outcome})")
        if outcome == "out of time":
            break
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wheels", type=Path, help="the folder that offline.py filled")
    parser.add_argument("--archive", type=Path, help="by default, gpu.zip in the folder")
    parser.add_argument("--only", nargs="+", default=[""], help="beginnings of parts' names")
    parser.add_argument("--seconds", type=float, default=540, help="that this call may take")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--preset", choices=("default", "quick"), default="default")
    arguments = parser.parse_args()
    deadline = monotonic() + arguments.seconds
    folder = arguments.folder.resolve()
    every = dict(parts(folder, arguments.device, arguments.preset))
    chosen = [part for part in every.items() if part[0].startswith(tuple(arguments.only))]
    if not chosen:
        parser.error(f"--only matches none of the parts: {', '.join(every)}.")
    folder.mkdir(parents=True, exist_ok=True)
    problems = work(chosen, folder, environment(folder, arguments.wheels), deadline)
    write_archive(folder, arguments.archive or folder / "gpu.zip")
    if problems:
        sys.exit(f"Not done: {', '.join(problems)}. The same command goes on from there.")
    print(f"All {len(chosen)} parts are done.")


if __name__ == "__main__":
    main()
