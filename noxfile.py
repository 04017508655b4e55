"""`nox` runs every check. Each backend is tested without the other installed."""

import os
import tempfile
from pathlib import Path

import nox

nox.needs_version = ">=2026.12"
nox.options.allow_parallel = True
nox.options.parallel = "auto"
nox.options.default_venv_backend = "venv"  # uv would ignore pip's settings

ROOT = Path(__file__).parent
PACKAGES = sorted(path.parent.name for path in ROOT.glob("packages/*/pyproject.toml"))
CASES = ["dose", "darcy", "cavity", "plasticity"]
PYTEST = ["pytest", "hypothesis"]
SERVICE_TESTS = ["httpx", "playwright", "schemathesis"]
TORCH = "torch==2.13.0"
# One thread a process: sessions run in parallel, and the tests' arrays are small.
SERIAL = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def install(session: nox.Session, extras: list[str], *more: str) -> None:
    # Modules are compiled on first import, and tests start many processes that need the result.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    session.install("--no-compile", "--quiet", f".[{','.join(extras)}]", *more)


def pytest(session: nox.Session, *targets: str) -> None:
    session.run("pytest", "-q", *(session.posargs or targets), env=SERIAL)


@nox.session
def core(session: nox.Session) -> None:
    """Core, the cases and the service, with neither torch nor JAX."""
    extras = [*CASES, "files", "excel", "parquet", "zarr", "serve", "dask"]
    peers = ["crepes==0.9.1", "scikit-learn", *SERVICE_TESTS]
    install(session, extras, *PYTEST, *peers)
    folders = [f"packages/{name}" for name in PACKAGES if name not in ("torch", "jax")]
    pytest(session, *folders, "tests")
    session.install("--quiet", "--no-deps", "./examples/plugin")
    for plugin in ("example", *CASES):
        session.run("uq", "check", plugin, env=SERIAL, silent=True)


@nox.session
def torch(session: nox.Session) -> None:
    install(session, ["torch", *CASES, "files"], *PYTEST, "neuraloperator==2.0.0")
    spanning = ["tests", "packages/files", "packages/core"]
    wanted = "torch or dose_from_counts or neuraloperator or (example and own_model)"
    pytest(session, "packages/torch", *spanning, "-k", wanted)
    session.run("uq", "check", "torch", env=SERIAL, silent=True)


@nox.session
def jax(session: nox.Session) -> None:
    install(session, ["jax", *CASES], *PYTEST)
    pytest(session, "packages/jax", "packages/core", "tests", "-k", "jax")
    session.run("uq", "check", "jax", silent=True)


@nox.session
def packaging(session: nox.Session) -> None:
    """Run the main job outside the checkout, installed from wheels and then from a git URL."""
    job = ["uq", "run", "--backend", "torch", "--case", "dose", "--preset", "quick"]
    main = ["uq-core", "uq-torch", "uq-dose"]
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        sources = [str(ROOT / "packages" / name) for name in ("core", "torch", "dose")]
        session.run(
            "python", "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", "wheels", *sources
        )
        session.install("--no-compile", "--quiet", TORCH, *map(str, Path("wheels").glob("*.whl")))
        session.run(*job, silent=True, env={"UQ_CACHE_DIR": folder})
        session.run("python", "-m", "pip", "uninstall", "--quiet", "--yes", *main)
        session.install("--quiet", f"uq-suite[torch,dose] @ git+file://localhost{ROOT.as_posix()}")
        session.run(*job, silent=True, env={"UQ_CACHE_DIR": folder})


@nox.session
def lint(session: nox.Session) -> None:
    session.install("--quiet", "ruff~=0.17.0", "import-linter~=2.18")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    sources = os.pathsep.join(str(ROOT / "packages" / name / "src") for name in PACKAGES)
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": sources})


@nox.session
def types(session: nox.Session) -> None:
    install(session, [name for name in PACKAGES if name != "core"], "mypy~=2.5.0")
    session.run("mypy", *(f"packages/{name}/src" for name in PACKAGES))


@nox.session(default=False)
def benchmark(session: nox.Session) -> None:
    """Against the peers. Arguments after -- go to tests/benchmarks/peers.py."""
    peers = ["neuraloperator==2.0.0", "deepxde==1.15.0", "mapie==1.6.0", "crepes==0.9.1"]
    install(session, ["torch", "jax", "dose", "darcy"], *peers)
    session.run("python", "tests/benchmarks/peers.py", *session.posargs)


@nox.session(default=False, venv_backend="none")
def dev(session: nox.Session) -> None:
    """Make .venv, with every package editable."""
    session.run("python3", "-m", "venv", ".venv")
    editable = [word for name in PACKAGES for word in ("-e", f"packages/{name}")]
    session.run(
        ".venv/bin/pip", "install", TORCH, *editable, *PYTEST, "ruff", "mypy", "nox", *SERVICE_TESTS
    )
