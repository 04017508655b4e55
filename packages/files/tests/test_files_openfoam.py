"""Cases that OpenFOAM itself solved: serial, decomposed and partly reconstructed."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from uq_core.errors import InputError
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import open_data

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("laplacianFoam") and shutil.which("mpirun")),
        reason="OpenFOAM is not installed",
    ),
]
ENVIRONMENT = {
    "WM_PROJECT_DIR": "/usr/share/openfoam",  # Debian's place
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
# A bar of volume 2 is heated from one end, and settles at T = 400 - 50 x.
FILES = {
    "0/T": """#include "<constant>/start"
        dimensions [0 0 0 1 0 0 0]; internalField uniform $cold;
        boundaryField { hot { type fixedValue; value uniform 400; } walls { type zeroGradient; }
            cold { type fixedValue; value uniform $cold; } }""",
    "constant/start": "cold 300;",
    "constant/transportProperties": '#include "$FOAM_CASE/constant/start"\nDT 20;',
    "system/blockMeshDict": """
        vertices ((0 0 0) (2 0 0) (2 1 0) (0 1 0) (0 0 1) (2 0 1) (2 1 1) (0 1 1));
        blocks (hex (0 1 2 3 4 5 6 7) (6 4 2) simpleGrading (2 1 1));
        boundary (hot { type wall; faces ((0 4 7 3)); } cold { type wall; faces ((1 2 6 5)); });
        defaultPatch { name walls; type wall; }""",
    "system/controlDict": """startFrom startTime; startTime 0; stopAt endTime; endTime 4;
        deltaT 1; writeControl timeStep; writeInterval 1; writePrecision 12;""",
    "system/fvSchemes": """ddtSchemes { default Euler; } gradSchemes { default Gauss linear; }
        divSchemes { default none; } laplacianSchemes { default Gauss linear corrected; }
        interpolationSchemes { default linear; } snGradSchemes { default corrected; }""",
    "system/fvSolution": """solvers { T { solver PCG; preconditioner DIC; tolerance 1e-12; } }
        SIMPLE {}""",
    "system/decomposeParDict": """numberOfSubdomains 2; method simple;
        simpleCoeffs { n (2 1 1); delta 0.001; }""",
}
PARALLEL = ("decomposePar", "mpirun -np 2 laplacianFoam -parallel")


def run(folder, *commands):
    for command in commands:
        done = subprocess.run(
            command.split(), cwd=folder, env=ENVIRONMENT | os.environ, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
    return folder


def meshed(folder, settings=""):
    pytest.importorskip("vtk")
    for name, body in FILES.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        kind = "volScalarField" if name == "0/T" else "dictionary"
        header = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}"
        path.write_text(f"{header}\n{body}\n{settings * (path.name == 'controlDict')}\n")
    return run(folder, "blockMesh")


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return run(meshed(tmp_path_factory.mktemp("serial")), "laplacianFoam")


@pytest.fixture(scope="module")
def decomposed(tmp_path_factory):
    return run(meshed(tmp_path_factory.mktemp("decomposed")), *PARALLEL)


@pytest.fixture
def case(decomposed, tmp_path):
    return shutil.copytree(decomposed, tmp_path / "case")


def in_space(found):
    return found.array("T").values[..., np.lexsort(found.meshes["cell"].coordinates.round(4).T)]


def check_final(folder):
    found = open_data(folder, FilesOptions(final=True))
    cells = found.meshes["cell"]
    assert (cells.points, cells.weights.sum()) == (48, pytest.approx(2))
    np.testing.assert_allclose(found.array("T"), 400 - 50 * cells.coordinates[:, 0], atol=1e-4)
    return " ".join(found.notes)


def follow(error):
    """Run the command that the message ends with."""
    run("/", str(error.value).rpartition("Run ")[2].removesuffix("."))


def test_a_serial_case_settles_at_the_exact_solution(serial):
    assert not check_final(serial)


@pytest.mark.parametrize("settings", ["", "writeFormat binary;", "writeCompression on;"])
def test_a_decomposed_case_equals_the_serial_one(serial, tmp_path, settings):
    folder = run(meshed(tmp_path, settings), *PARALLEL)
    assert "2 processors' results" in check_final(folder)
    np.testing.assert_allclose(in_space(open_data(folder)), in_space(open_data(serial)), 1e-6)
    shutil.rmtree(folder / "constant" / "polyMesh")  # as when the mesh is made in parallel
    check_final(folder)


def test_a_partly_reconstructed_case_is_read_to_its_end(case):
    run(case, "reconstructPar -time 1:2")
    assert "not reconstructed up to time 4" in check_final(case)
    assert open_data(case).array("T").time.values.tolist() == [1, 2, 3, 4]
    run(case, "reconstructPar")
    assert not check_final(case)
    (case / "4" / "T").unlink()
    assert "not reconstructed up to time 4" in check_final(case)


def test_times_that_were_not_reconstructed_are_told(case):
    assert "3 earlier times" in check_final(run(case, "reconstructPar -latestTime"))


def test_results_split_between_both_places_are_refused(case):
    run(case, "reconstructPar -time 1:2")
    for old in case.glob("processor*/1"):
        shutil.rmtree(old)
    with pytest.raises(InputError, match="partly reconstructed") as error:
        open_data(case)
    follow(error)
    assert open_data(case).array("T").time.values.tolist() == [1, 2, 3, 4]


def test_a_collated_case_names_its_command(tmp_path):
    run(meshed(tmp_path), *(f"{command} -fileHandler collated" for command in PARALLEL))
    with pytest.raises(InputError, match="collated format") as error:
        open_data(tmp_path)
    follow(error)
    check_final(tmp_path)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("processor1", "lacks processor1"),
        ("processor0", "lacks processor0"),
        ("processor0/4", "at time 4"),
        ("processor1/4/T", "at time 4"),
        ("processor0/3/T", "at time 3"),
        ("processor*/[1-4]", "no results after time 0"),
    ],
)
def test_an_incomplete_case_is_refused(case, lost, message):
    for path in list(case.glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(InputError, match=message):
        open_data(case)


@pytest.mark.parametrize("name", ["processor1/4/T", "processor1/constant/polyMesh/points"])
def test_a_cut_file_is_refused(case, name):
    (case / name).write_text((case / name).read_text()[:1000])
    with pytest.raises(InputError, match="cannot be read"):
        open_data(case).array("T").load()


def test_one_processor_is_no_case(case):
    with pytest.raises(InputError, match="only part of a decomposed case"):
        open_data(case / "processor0")


def test_a_study_tells_of_a_case_that_stops_early(case, serial):
    shutil.copytree(serial, case.parent / "a")
    with pytest.raises(InputError, match=r"time 1 of case \(decomposed\).*reconstructPar"):
        open_data(case.parent).array("T").load()
    run(case, "reconstructPar -time 1:2")
    for part in case.glob("processor*"):
        shutil.rmtree(part)
    assert "case at 2 of 4" in open_data(case.parent, FilesOptions(final=True)).notes[0]
