"""Running a checkout on a GPU machine that has no network.

Where there is one, `python offline.py WHEELS` gathers the small packages that such a machine lacks.
It is taken to have Linux on x86-64, torch, JAX, Flax, numba, pytest and the usual scientific stack.
"""

import argparse
import os
import subprocess
import sys
import tomllib
from importlib.metadata import distributions, version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# These are gathered in the versions that are installed here, which are known to work together.
LACKING = """
    annotated-types cftime chardet clevercsv flexcache flexparser h5netcdf meshio pint platformdirs
    ppigrf pydantic pydantic-core scikit-fem threadpoolctl typing-extensions typing-inspection
"""
PEER = ["neuraloperator==2.0.0", "tensorly==0.10.0", "tensorly-torch==0.5.0"]
PLATFORMS = ["manylinux2014_x86_64", "manylinux_2_28_x86_64"]


def pip(*words):
    subprocess.run([sys.executable, "-m", "pip", *words, "--quiet", "--no-deps"], check=True)


def gather(wheels, python):
    if any(wheels.glob("*.whl")):
        sys.exit(f"{wheels} holds wheels already, and two versions of one would clash. Empty it.")
    pinned = [f"{name}=={version(name)}" for name in LACKING.split()]
    target = ["--only-binary=:all:", f"--python-version={python}"]
    target += [f"--platform={platform}" for platform in PLATFORMS]
    pip("download", *target, "--dest", wheels, *pinned, *PEER)
    sizes = [wheel.stat().st_size for wheel in wheels.glob("*.whl")]
    print(f"{wheels} holds {len(sizes)} wheels, of {sum(sizes) / 1e6:.1f} MB.")


def environment(folder, wheels):
    """The variables under which Python finds the checkout's packages, and any wheels."""
    site = folder / "site"
    if wheels and not site.exists():
        pip("install", "--no-index", "--target", site, *wheels.glob("*.whl"))
    write_metadata(folder / "metadata")
    paths = [*ROOT.glob("packages/*/src"), site, folder / "metadata", os.environ.get("PYTHONPATH")]
    search = os.pathsep.join(map(str, filter(None, paths)))
    return os.environ | {"PYTHONPATH": search, "PYTHONUNBUFFERED": "1", "COLUMNS": "100"}


def write_metadata(folder):
    """Plugins are found by their entry points, which only an installed package has."""
    installed = {distribution.name for distribution in distributions()}
    for path in ROOT.glob("packages/*/pyproject.toml"):
        project = tomllib.loads(path.read_text())["project"]
        name, release = project["name"], project["version"]
        if name not in installed:
            about = folder / f"{name.replace('-', '_')}-{release}.dist-info"
            about.mkdir(parents=True, exist_ok=True)
            (about / "METADATA").write_text(f"Name: {name}\nVersion: {release}\n")
            lines = [f"{key} = {value}\n" for key, value in project["entry-points"]["uq"].items()]
            (about / "entry_points.txt").write_text("".join(["[uq]\n", *lines]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path)
    parser.add_argument("--python", default="3.12", help="the version on the GPU machine")
    gather(**vars(parser.parse_args()))
