"""One sample of the default data set against a run of OpenFOAM on the same mesh."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from uq_cavity.case import CavityOptions
from uq_cavity.lid import draw_history
from uq_cavity.solver import Cavity, solve


def field(dimensions, value, condition, lid=None):
    wall = f"type {condition}; value uniform {value};"
    return f"""dimensions [{dimensions} 0 0 0 0]; internalField uniform {value};
        boundaryField {{ lid {{ {lid or wall} }} walls {{ {wall} }} ends {{ type empty; }} }}"""


def write_case(folder, cavity, speeds):
    times = np.linspace(0, cavity.duration, len(speeds))
    table = " ".join(f"({time} ({speed} 0 0))" for time, speed in zip(times, speeds, strict=True))
    lid = f"type uniformFixedValue; uniformValue table ({table});"
    files = {
        "0/U": field("0 1 -1", "(0 0 0)", "noSlip", lid),
        "0/p": field("0 2 -2", 0, "zeroGradient"),
        "0/k": field("0 2 -2", cavity.initial_k, "kqRWallFunction"),
        "0/epsilon": field("0 2 -3", cavity.initial_epsilon, "epsilonWallFunction"),
        "0/nut": field("0 2 -1", 0, "nutkWallFunction"),
        "constant/transportProperties": f"transportModel Newtonian; nu {cavity.viscosity};",
        "constant/turbulenceProperties": """simulationType RAS;
            RAS { RASModel kEpsilon; turbulence on; }""",
        "system/blockMeshDict": f"""
            vertices ((0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 1) (1 0 1) (1 1 1) (0 1 1));
            blocks (hex (0 1 2 3 4 5 6 7) ({cavity.cells} {cavity.cells} 1) simpleGrading (1 1 1));
            boundary (lid {{ type wall; faces ((3 7 6 2)); }}
                walls {{ type wall; faces ((0 4 7 3) (2 6 5 1) (1 5 4 0)); }}
                ends {{ type empty; faces ((0 3 2 1) (4 5 6 7)); }});""",
        "system/controlDict": f"""startFrom startTime; startTime 0; stopAt endTime;
            endTime {cavity.duration}; deltaT 0.025;
            writeControl runTime; writeInterval {cavity.duration};""",
        "system/fvSchemes": """ddtSchemes { default backward; }
            gradSchemes { default Gauss linear; }
            divSchemes { default Gauss limitedLinear 1;
                div((nuEff*dev2(T(grad(U))))) Gauss linear; div(phi,U) Gauss limitedLinearV 1; }
            laplacianSchemes { default Gauss linear orthogonal; }
            interpolationSchemes { default linear; } snGradSchemes { default orthogonal; }""",
        "system/fvSolution": """solvers {
                "p.*" { solver GAMG; smoother GaussSeidel; tolerance 1e-7; }
                "(U|k|epsilon)" { solver smoothSolver; smoother GaussSeidel; tolerance 1e-8; } }
            PISO { nCorrectors 2; pRefCell 0; pRefValue 0; }""",
    }
    for name, body in files.items():
        path = folder / name
        kind = "volScalarField" if name.startswith("0/") else "dictionary"
        kind = "volVectorField" if name == "0/U" else kind
        path.parent.mkdir(exist_ok=True)
        header = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}"
        path.write_text(f"{header}\n{body}\n")


def read_cells(path, cells):
    values = path.read_text().split("internalField")[1].split("(", 1)[1].split(";")[0]
    return np.array(re.findall(r"[^\s()]+", values), float).reshape(cells, cells, -1)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pisoFoam"), reason="OpenFOAM is not installed")
def test_a_default_sample_matches_openfoam(tmp_path):
    options = CavityOptions()
    cavity = Cavity(options.resolution - 1, 1 / options.reynolds, options.duration)
    speeds = draw_history(np.random.default_rng([0, 0]), options.slowest, options.smoothness)
    write_case(tmp_path, cavity, speeds)
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam", **os.environ}  # Debian's place
    for program in ("blockMesh", "pisoFoam"):
        run = subprocess.run([program], cwd=tmp_path, env=environment, capture_output=True)
        assert run.returncode == 0, run.stderr.decode()
    final = tmp_path / f"{cavity.duration:g}"
    their_velocity = read_cells(final / "U", cavity.cells)[..., :2]
    their_k = read_cells(final / "k", cavity.cells)[..., 0]

    flow = solve(cavity, speeds)
    velocity = np.dstack([flow.u[:, 1:] + flow.u[:, :-1], flow.v[1:] + flow.v[:-1]]) / 2
    velocity_error = np.linalg.norm(velocity - their_velocity) / np.linalg.norm(their_velocity)
    k_error = np.linalg.norm(flow.k - their_k) / np.linalg.norm(their_k)
    print(f"OpenFOAM, default sample 0: velocity {velocity_error:.1%}, k {k_error:.1%}")
    assert velocity_error < 0.15
    assert k_error < 0.25
