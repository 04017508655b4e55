"""`nox` runs every check. Each backend is tested without the other installed."""

import os
import re
import tempfile
import tomllib
from pathlib import Path

import nox

nox.needs_version = ">=2026.12"
nox.options.allow_parallel = True
nox.options.parallel = "auto"
nox.options.default_venv_backend = "venv"  # uv ignores pip's settings, but see .ci/run

ROOT = Path(__file__).parent
PACKAGES = sorted(path.parent.name for path in ROOT.glob("packages/*/pyproject.toml"))
ALWAYS = ["core", "readers"]  # what the root package installs with no extra
FRAMEWORKS = ["torch", "jax"]
PLAIN = [name for name in PACKAGES if name not in FRAMEWORKS]
CASES = ["dose", "darcy", "cavity", "plasticity"]
FORMATS = ["excel", "parquet", "vtk", "zarr"]
PROTOCOLS = ["mqtt", "opcua"]
PYTEST = ["pytest", "hypothesis"]
SERVICE_TESTS = ["httpx", "selenium>=4.51", "schemathesis"]
PEERS = ["crepes==0.9.1", "scikit-learn"]
MANUAL = ["mkdocs~=1.6", "mkdocstrings-python~=2.0", "ruff"]
TORCH = "torch==2.13.0"
# One thread a process: sessions run in parallel, and the tests' arrays are small.
SERIAL = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def install(session: nox.Session, extras: list[str], *more: str) -> None:
    # Modules are compiled on first import, and tests start many processes that need the result.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    chosen = ",".join(name for name in extras if name not in ALWAYS)
    # One build tool for all our packages saves half a minute in each session.
    session.install("--no-compile", "--quiet", "hatchling>=1.27")
    session.install("--no-compile", "--quiet", "--no-build-isolation", f".[{chosen}]")
    session.install("--no-compile", "--quiet", *more)


def pytest(session: nox.Session, markers: str, *targets: str) -> None:
    """Arguments after -- replace the targets."""
    session.run("pytest", "-q", "-m", markers, *(session.posargs or targets), env=SERIAL)


def folders(packages: list[str]) -> list[str]:
    return [f"packages/{name}" for name in packages]


def framework_tests(name: str) -> list[str]:
    """The framework's own tests, the shared ones, and those of other packages that name it."""
    others = (path for plain in PLAIN for path in ROOT.glob(f"packages/{plain}/tests/test_*.py"))
    naming = [path for path in others if re.search(rf'mark\.{name}|"{name}"', path.read_text())]
    return [f"packages/{name}", "tests", *sorted(map(str, naming))]


def install_plain(session: nox.Session) -> None:
    """Every package that needs neither torch nor JAX, without them."""
    install(session, [*PLAIN, *FORMATS, *PROTOCOLS, "dask"], *PYTEST, *PEERS, *SERVICE_TESTS)


# The longest sessions come first, so that the short ones fill what is left of each processor.
@nox.session
def core(session: nox.Session) -> None:
    """Core's tests, and those that span packages."""
    install_plain(session)
    pytest(session, "not slow", "packages/core", "tests")


@nox.session
def plugins(session: nox.Session) -> None:
    """The tests of the other packages that need neither torch nor JAX."""
    install_plain(session)
    pytest(session, "not slow", *folders([name for name in PLAIN if name != "core"]))
    session.install("--quiet", "--no-deps", "./examples/plugin")
    for plugin in ("example", *CASES):
        session.run("uq", "check", plugin, env=SERIAL, silent=True)


@nox.session
def jax(session: nox.Session) -> None:
    """The tests marked `jax`."""
    install(session, ["jax", "export", *CASES], *PYTEST)
    pytest(session, "jax and not slow", *framework_tests("jax"))
    session.run("uq", "check", "jax", silent=True)


@nox.session
def torch(session: nox.Session) -> None:
    """The tests marked `torch`."""
    extras = [name for name in PLAIN if name != "serve"]
    install(session, ["torch", *extras], *PYTEST, "neuraloperator==2.0.0")
    pytest(session, "torch and not slow", *framework_tests("torch"))
    session.run("uq", "check", "torch", env=SERIAL, silent=True)


@nox.session
def types(session: nox.Session) -> None:
    """Check the types, and then the manual, which needs the same packages."""
    install(session, [*PACKAGES, *PROTOCOLS], "mypy~=2.5.0", *MANUAL)
    session.run("mypy", *(f"packages/{name}/src" for name in PACKAGES))
    session.run("mkdocs", "build", "--strict")


@nox.session
def packaging(session: nox.Session) -> None:
    """Run the main job outside the checkout, installed from wheels and then from a git URL."""
    job = ["uq", "run", "--backend", "torch", "--case", "dose", "--preset", "quick"]
    job += ["--set", "stride=30", "--set", "steps=100"]  # the session `torch` trains it in full
    pip = ["python", "-m", "pip", "--quiet"]
    packages = [*ALWAYS, "torch", "dose"]
    sources = [str(ROOT / folder) for folder in folders(packages)]
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        session.env.update(SERIAL, UQ_CACHE_DIR=folder, PYTHONDONTWRITEBYTECODE=None)
        session.install("--quiet", "pip")
        session.run(*pip, "wheel", "--no-deps", "-w", "wheels", *sources)
        session.install("--no-compile", "--quiet", TORCH, *map(str, Path("wheels").glob("*.whl")))
        session.run(*job, silent=True)
        session.run(*pip, "uninstall", "--yes", *(f"uq-{name}" for name in packages))
        url = f"git+file://localhost{ROOT.as_posix()}"
        session.run(*pip, "install", "--no-compile", f"uq-suite[torch,dose] @ {url}")
        session.run(*job, silent=True)


@nox.session
def lint(session: nox.Session) -> None:
    session.install("--quiet", "ruff~=0.17.0", "import-linter~=2.18")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    sources = os.pathsep.join(str(ROOT / "packages" / name / "src") for name in PACKAGES)
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": sources})


@nox.session(default=False)
def docs(session: nox.Session) -> None:
    """Build the manual and the API reference into site/. A broken link is an error."""
    install(session, PLAIN, *MANUAL)
    # The backends' options import no framework, so the reference needs neither.
    session.install("--quiet", "--no-deps", *(f"./{folder}" for folder in folders(FRAMEWORKS)))
    session.run("mkdocs", "build", "--strict")


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """The long validations. Some need CalculiX (ccx), OpenFOAM, or Firefox with geckodriver."""
    checkers = ["compliance-checker", "mapie==1.6.0", *PEERS, *SERVICE_TESTS]
    install(session, [*PACKAGES, *FORMATS, *PROTOCOLS, "dask"], *PYTEST, *checkers)
    pytest(session, "slow", "packages", "tests")


@nox.session(default=False)
def audit(session: nox.Session) -> None:
    """Search simulated worlds for wrong answers, as in `nox -s audit -- --minutes 30`."""
    install(session, ["files", "serve", "export", "torch"], "httpx", "scikit-learn")
    session.run("python", "-m", "tests.audit", *session.posargs, env=SERIAL)


def lowest_versions(packages: list[str]) -> list[str]:
    """Pin each dependency of these packages, and of their extras, to the least that all allow."""
    least: dict[str, tuple[int, ...]] = {}
    for package in packages:
        project = tomllib.loads((ROOT / f"packages/{package}/pyproject.toml").read_text())[
            "project"
        ]
        extras = project.get("optional-dependencies", {})
        wanted = [line for extra, lines in extras.items() if extra != "pt" for line in lines]
        for line in project["dependencies"] + wanted:
            if bound := re.match(r"([^>]+)>=([\d.]+)", line):
                version = tuple(map(int, bound[2].split(".")))
                least[bound[1]] = max(version, least.get(bound[1], ()))
    return [f"{name}=={'.'.join(map(str, version))}" for name, version in least.items()]


@nox.session(default=False)
@nox.parametrize("part", ["core", "plugins", *FRAMEWORKS], ids=["core", "plugins", *FRAMEWORKS])
def lowest(session: nox.Session, part: str) -> None:
    """Test with the lowest versions that the packages declare."""
    tested = PLAIN if part == "plugins" else [part]
    packages = list(dict.fromkeys([*ALWAYS, *tested]))
    tools = [*PYTEST, *SERVICE_TESTS] if part == "plugins" else PYTEST
    sources = [str(ROOT / folder) for folder in folders(packages)]
    session.install("--quiet", *lowest_versions(packages), *sources, *tools)
    shared = ["tests"] if part == "plugins" else []
    pytest(session, "not slow", *folders(tested), *shared)


@nox.session(default=False)
def benchmark(session: nox.Session) -> None:
    """Against the peers. Arguments after -- go to tests/benchmarks/peers.py."""
    peers = ["neuraloperator==2.0.0", "deepxde==1.15.0", "mapie==1.6.0", "crepes==0.9.1"]
    peers += ["python-sensors==0.4.3", "pysindy==2.1.0", "httpx", "scikit-fem"]
    install(session, ["torch", "jax", "dose", "darcy", "files", "export", "serve"], *peers)
    # It declares NumPy 1, which core cannot use, but runs on NumPy 2.
    session.install("--quiet", "--no-deps", "pyshred==1.1.0")
    session.run("python", "tests/benchmarks/peers.py", *session.posargs)


@nox.session(default=False, venv_backend="none")
def dev(session: nox.Session) -> None:
    """Make .venv, with every package editable."""
    session.run("python3", "-m", "venv", ".venv")
    editable = [word for name in PACKAGES for word in ("-e", f"packages/{name}")]
    tools = [*PYTEST, "ruff", "mypy", "nox", *SERVICE_TESTS, "paho-mqtt", "asyncua"]
    session.run(".venv/bin/pip", "install", TORCH, *editable, *tools)
