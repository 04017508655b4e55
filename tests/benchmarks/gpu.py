"""The GPU tests, the benchmarks and the presets, from a checkout and with no network.

Each call works for under ten minutes. Repeat it until it says that all parts are done: finished
parts are skipped, and simulations and training resume. Each part's output is kept in the folder.
"""

import argparse
import os
import signal
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from time import monotonic

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SECONDS = 540
CASES = {"dose": "torch", "darcy": "jax", "cavity": "torch", "plasticity": "torch"}


def parts(folder, device, five):
    """Yield each part's name, the modules that it needs, and its arguments to Python."""

    def run(name, case, backend, *flags):
        command = ["-m", "uq_core", "run", "--backend", backend, "--case", case, *flags]
        chosen = "cpu" if backend == "pod" else device
        needs = [] if backend == "pod" else [backend]
        return name, needs, [*command, "--device", chosen, "--overwrite", "--out", folder / name]

    for backend in ("torch", "jax"):
        tests = ["-m", "pytest", "-q", "-m", "gpu", ROOT / "packages" / backend]
        yield f"tests-{backend}", [backend, "hypothesis"], tests
    yield "latency", ["torch"], [HERE / "latency.py", device]
    for case, backend in CASES.items():
        if case != "dose":
            yield run(f"data-{case}", case, "pod")
        yield run(f"default-{case}", case, backend)
    for case, backend in CASES.items():
        yield run(f"paper-{case}", case, backend, "--preset", "paper")
    for case, precision in (("darcy", "tf32"), ("dose", "tf32"), ("dose", "bf16")):
        flags = ("--preset", "paper", "--set", f"precision={precision}")
        yield run(f"paper-{case}-{precision}", case, CASES[case], *flags)
    peers = [HERE / "peers.py", "--device", device, *(["--five", five] if five else []), "--only"]
    for row, needs in {
        "prediction": ["torch"],
        "fno_step": ["jax", "neuralop"],
        "darcy_race": ["jax", "neuralop"],
        "dose_race": ["deepxde"],
    }.items():
        yield row, needs, [*peers, row]


def environment(folder):
    """Put the packages on the path, with the metadata that plugins are found by if it is absent."""
    installed = {distribution.name for distribution in distributions()}
    for path in ROOT.glob("packages/*/pyproject.toml"):
        project = tomllib.loads(path.read_text())["project"]
        name, version = project["name"], project["version"]
        if name not in installed:
            about = folder / "metadata" / f"{name.replace('-', '_')}-{version}.dist-info"
            about.mkdir(parents=True, exist_ok=True)
            (about / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
            lines = [f"{key} = {value}\n" for key, value in project["entry-points"]["uq"].items()]
            (about / "entry_points.txt").write_text("".join(["[uq]\n", *lines]))
    paths = [*ROOT.glob("packages/*/src"), folder / "metadata", os.environ.get("PYTHONPATH", "")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, paths)))}


def attempt(command, log, variables, seconds):
    """Return the exit status, or None if the time ran out."""
    with log.open("a") as file:
        started = monotonic()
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
            return None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            print(f"\nThis attempt took {monotonic() - started:.1f} s.", file=file)
    return process.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="beginnings of parts' names")
    parser.add_argument("--five", type=Path, help="the five-station counts.txt and dose.nc")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    arguments = parser.parse_args()
    folder, deadline, failed = arguments.folder.resolve(), monotonic() + SECONDS, []
    folder.mkdir(parents=True, exist_ok=True)
    variables, five = environment(folder), arguments.five and arguments.five.resolve()
    for name, needs, command in parts(folder, arguments.device, five):
        log, done = folder / f"{name}.unfinished.txt", folder / f"{name}.txt"
        if done.exists() or not name.startswith(tuple(arguments.only)):
            continue
        if absent := [module for module in needs if find_spec(module) is None]:
            print(f"{name}: left out, for want of {', '.join(absent)}")
            continue
        status = attempt(command, log, variables, deadline - monotonic())
        if status is None:
            sys.exit(f"{name}: out of time. Run the same command to go on.")
        if status:
            failed.append(name)
        print(
            f"{name}: {'failed' if status else 'done'}, see {log if status else log.rename(done)}"
        )
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")
    print("All parts that can run here are done.")


if __name__ == "__main__":
    main()
