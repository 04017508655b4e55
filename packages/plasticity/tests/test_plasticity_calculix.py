"""The whole specimen in CalculiX, which assumes neither our symmetries nor our increments."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from uq_plasticity.material import Material
from uq_plasticity.simulation import final_stress
from uq_plasticity.specimen import LENGTH, dog_bone

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("ccx"), reason="needs ccx (Debian: calculix-ccx)"),
]


TURNING_POINTS = [3.0, -1.0, -0.9]  # mm: pulled, reversed, then partly unloaded


def nodes(points, first=1, z=0):
    return ["*NODE", *(f"{n}, {x:.10f}, {y:.10f}, {z}" for n, (x, y) in enumerate(points, first))]


def elements(kind, cells):
    rows = (", ".join(map(str, [e, *corners + 1])) for e, corners in enumerate(cells, 1))
    return [f"*ELEMENT, TYPE={kind}, ELSET=ALL", *rows]


def cps4(mesh):
    """CalculiX's own plane-stress element: a brick whose thickness is continuous with the next's.

    Where a yielded zone meets an elastic one, that leaves a stress through the thickness.
    """
    section = ["*SOLID SECTION, ELSET=ALL, MATERIAL=STEEL", "1.0"]
    return nodes(mesh.p.T) + elements("CPS4", mesh.t.T) + section


def free_bricks(mesh):
    """True plane stress: thin bricks on shared lower nodes, each with upper nodes of its own."""
    lower = mesh.t.T
    upper = mesh.nvertices + np.arange(lower.size).reshape(lower.shape)
    lines = nodes(mesh.p.T) + nodes(mesh.p.T[lower.ravel()], mesh.nvertices + 1, z=0.005)
    lines += elements("C3D8", np.hstack([lower, upper]))
    lines += ["*SOLID SECTION, ELSET=ALL, MATERIAL=STEEL", "*EQUATION"]
    for above, below in zip(upper.ravel() + 1, lower.ravel() + 1, strict=True):
        lines += [f"2\n{above}, {axis}, 1, {below}, {axis}, -1" for axis in (1, 2)]
    return [*lines, "*BOUNDARY", *(f"{n + 1}, 3, 3" for n in range(mesh.nvertices))]


def input_deck(mesh, model, turning_points):
    steel = Material()
    lines = model(mesh)
    for name, x in [("LEFT", 0), ("RIGHT", LENGTH)]:
        lines += [f"*NSET, NSET={name}", *map(str, np.flatnonzero(np.isclose(mesh.p[0], x)) + 1)]
    lines += ["*MATERIAL, NAME=STEEL", "*ELASTIC", f"{steel.young}, {steel.poisson}", "*PLASTIC"]
    lines += [f"{steel.yield_stress + steel.hardening * strain}, {strain}" for strain in (0.0, 5.0)]
    lines += ["*BOUNDARY", "LEFT, 1, 2", "RIGHT, 2, 2"]
    for start, end in zip([0, *turning_points], turning_points, strict=False):
        stroke = abs(end - start)  # as the step's duration, so that increments are in mm
        lines += ["*STEP, INC=1000", "*STATIC", f"0.1, {stroke:.6f}, 1e-5, 0.25"]
        lines += ["*BOUNDARY", f"RIGHT, 1, 1, {end}"]
        lines += ["*EL PRINT, ELSET=ALL, FREQUENCY=1000", "S", "*END STEP"]
    return "\n".join(lines) + "\n"


def von_mises_after_each_step(listing, count):
    """CalculiX lists six stresses at each of a brick's eight points."""
    rows = [line.split() for line in listing.splitlines()]
    table = np.array([row[2:8] for row in rows if row and row[0].isdigit()], dtype=float)
    normal, shear = table[:, :3], table[:, 3:]
    differences = normal - np.roll(normal, 1, axis=1)
    stress = np.sqrt((differences**2).sum(axis=1) / 2 + 3 * (shear**2).sum(axis=1))
    return stress.reshape(-1, count, 8).mean(axis=2)


def differences_from_calculix(model, folder):
    mesh = dog_bone(4756).mesh
    (folder / "job.inp").write_text(input_deck(mesh, model, TURNING_POINTS))
    run = subprocess.run(
        ["ccx", "job"],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-2000:]
    reference = von_mises_after_each_step((folder / "job.dat").read_text(), mesh.nelements)
    assert len(reference) == len(TURNING_POINTS)

    errors = []
    for steps, theirs in enumerate(reference, 1):
        difference = final_stress(TURNING_POINTS[:steps]) - theirs
        errors.append(np.linalg.norm(difference) / np.linalg.norm(theirs))
        print(
            f"\nafter {TURNING_POINTS[:steps]} mm: relative L2 {errors[-1]:.3%}, largest "
            f"difference {np.abs(difference).max():.1f} of {theirs.max():.0f} MPa"
        )
    return errors


def test_a_reversed_load_is_within_three_percent_of_calculixs_plane_stress_element(tmp_path):
    # Once unloaded, this element's stress through the thickness is no longer small beside the
    # rest of the field. The next test checks that state against true plane stress.
    pulled, reversed_, _unloaded = differences_from_calculix(cps4, tmp_path)
    assert max(pulled, reversed_) < 0.03


def test_every_stage_is_within_one_percent_of_calculix_in_true_plane_stress(tmp_path):
    assert max(differences_from_calculix(free_bricks, tmp_path)) < 0.01
