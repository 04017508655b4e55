"""Design studies through the public interfaces, with a linear model that needs no torch."""

import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import meshio
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import uq_core as uq
from uq_core.cli.app import app
from uq_core.models.auto.designs import AutoDesigns
from uq_core.runtime.progress import Progress
from uq_core.workflows import make_plan, prepare

for package in ("uq_files", "uq_serve", "uq_export"):
    pytest.importorskip(package)

from tests.audit.studies.checks import Studied  # noqa: E402
from tests.audit.studies.linear import linear_auto  # noqa: E402
from tests.audit.studies.worlds import StudyWorld  # noqa: E402
from uq_files.designs.words import read_words  # noqa: E402

WORLD = StudyWorld(designs=20, alpha=0.2)


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return " ".join(result.output.split())


def prepared(folder, backend="auto", **options):
    given = {"backend": backend, "case": "files", "data": folder, "alpha": 0.2, "options": options}
    return prepare(make_plan(given), Progress())


@pytest.fixture(scope="module", autouse=True)
def linear():
    with linear_auto():
        yield


@pytest.fixture(scope="module")
def studied(tmp_path_factory, linear):
    return Studied.of(WORLD, tmp_path_factory.mktemp("study"), np.random.default_rng(0))


@pytest.fixture(scope="module")
def new(studied):
    rng = np.random.default_rng(1)
    bodies = [WORLD.body(rng) for _ in range(5)]
    bodies.append(replace(bodies[0], radius=0.37))
    table = WORLD.write(studied.folder / "candidates", bodies, rng, results=False, first=100)[0]
    table.to_csv(path := studied.folder / "candidates" / "new.csv", index=False)
    return path


@pytest.fixture
def study(studied, tmp_path):
    return shutil.copytree(studied.folder / "study", tmp_path / "study")


def test_a_folder_of_bands_has_each_mesh_and_one_table(studied, new, tmp_path):
    limit = studied.sensor.screen(new).peak.median()
    said = command("predict", studied.sensor.path, new, "--out", tmp_path, "--limit", limit)
    table = pd.read_csv(tmp_path / "peaks.csv")
    assert table.within_promise.tolist() == [True] * 5 + [False]
    assert "NO GUARANTEE for 1 of the 6 designs" in said
    sides = np.select([table.peak_upper < limit, table.peak_lower > limit], ["under", "over"], "")
    assert table.decision.tolist() == [*(side or "undecided" for side in sides[:5]), "undecided"]
    for row in table.itertuples():
        written, given = meshio.read(tmp_path / row.band), meshio.read(new.parent / row.file)
        np.testing.assert_array_equal(written.points, given.points)
        np.testing.assert_array_equal(written.cells[0].data, given.cells[0].data)
        assert written.point_data["mean"].max() == pytest.approx(row.peak)
        assert written.point_data["promised"].all() == row.within_promise
    command("predict", studied.sensor.path, new, "--out", tmp_path)  # its own files may be replaced


def test_the_users_meshes_are_never_overwritten(studied, new):
    before = {path: path.read_bytes() for path in new.parent.iterdir()}
    with pytest.raises(uq.InputError, match="is not an earlier prediction"):
        command("predict", studied.sensor.path, new, "--out", new.parent)
    assert {path: path.read_bytes() for path in new.parent.iterdir()} == before


def test_every_way_to_name_a_design_gives_one_answer(studied, new, tmp_path):
    sensor = uq.load(studied.sensor.path)
    row = pd.read_csv(new).head(1)
    path = new.parent / row.file[0]
    band = sensor.predict(row[["inflow"]], mesh=path)
    assert band.terms.unit == "design"
    assert band.to_xarray().upper.size == len(meshio.read(path).points)
    typed = new.with_name("typed.txt")
    typed.write_text(
        f"Batch 2\n\nDesign;INFLOW\nDESIGN100;{str(row.inflow[0]).replace('.', ',')}\n"
    )
    others = [
        sensor.predict({"inflow": row.inflow[0]}, mesh=meshio.read(path)),
        sensor.predict(row[["inflow"]].to_numpy(), mesh=str(path)),
        sensor.predict(row.assign(file=str(path))),
        sensor.predict(typed),
    ]
    typed.unlink()
    others.append(next(sensor.each(new.parent))[1])
    for other in others:
        np.testing.assert_allclose(other.upper, band.upper)
    peaks = sensor.predict(new, quantities=["peak", "mean"])
    np.testing.assert_allclose(peaks.upper, sensor.screen(new)[["peak_upper", "mean_upper"]])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda table: table.drop(columns="inflow"), "needs each design's inflow"),
        (lambda table: table.drop(columns="file"), "No design has a mesh"),
        (lambda table: table.assign(inflow=[np.nan, *table.inflow[1:]]), "row 1 has no inflow"),
        (lambda table: table.replace("design102.vtu", "gone.vtu"), r"not found .* gone\.vtu"),
        (lambda table: table.assign(inflow=["#DIV/0!", *table.inflow[1:]]), "#DIV/0!"),
        (
            lambda table: table.rename(columns={"file": "a"}).assign(b="design100.vtu"),
            "Any of a, b",
        ),
        (lambda table: table, "have different meshes"),
    ],
)
def test_a_faulty_list_of_designs_is_refused(studied, new, tmp_path, change, words):
    path = shutil.copytree(new.parent, tmp_path / "new") / new.name
    change(pd.read_csv(new)).to_csv(path, index=False)
    with pytest.raises(uq.InputError, match=words):
        studied.sensor.predict(path)


def test_the_column_file_wins_over_others_that_name_meshes(studied, new, monkeypatch):
    monkeypatch.chdir(new.parent)
    table = pd.read_csv(new)
    misleading = pd.DataFrame({"id": range(105, 99, -1), "parent": "design100.vtu"}).join(table)
    assert studied.sensor.screen(misleading).file.tolist() == table.file.tolist()


def test_a_column_of_words_is_a_parameter(study, new, tmp_path, monkeypatch):
    table = pd.read_csv(study / "designs.csv")
    table = table.assign(fluid=["Air", "water"] * 10, solver="ideal", parent="design0.vtu")
    table[["parent", "file", "fluid", "solver"]].to_csv(study / "designs.csv", index=False)
    sensor = uq.run(case="files", data=study, alpha=0.2, out=tmp_path / "run")
    assert sensor.sensors == ("fluid is air", "fluid is water")
    np.testing.assert_array_equal(sensor.run.trained.parameters.sum(axis=0), [10, 10])
    monkeypatch.chdir(new.parent)
    (listed := tmp_path / "list.csv").write_text(f"file;Fluid\n{new.parent}/design100.vtu;AIR\n")
    assert sensor.screen(listed)[["fluid", "status"]].to_numpy().tolist() == [["AIR", "ok"]]
    for given, words in (
        ({"fluid": "oil"}, "only air, water"),
        ({"fluid": "air", "solver": "new"}, "only ideal"),
    ):
        with pytest.raises(uq.InputError, match=words):
            sensor.predict(given, mesh="design100.vtu")


@pytest.mark.parametrize(
    "text",
    [
        '"file","fluid"\n"my plate.vtu","air, dry"\n',
        "sep=;\r\nfile;fluid;\r\n;;\r\nmy plate.vtu;air, dry;\r\n",
        "New designs\n\nfile\tfluid\n----\t----\nmy plate.vtu\tair, dry\n",
    ],
)
def test_a_table_of_words_is_read_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "list.csv").write_text(text)
    assert read_words(path).to_dict("records") == [{"file": "my plate.vtu", "fluid": "air, dry"}]


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ({"load": ["#DIV/0!", *range(1, 20)]}, "#DIV/0!"),
        ({"fluid": ["", *["air", "water"] * 9, "air"]}, "fluid is ''"),
    ],
)
def test_one_faulty_cell_does_not_hide_a_parameter(study, column, words):
    table = pd.read_csv(study / "designs.csv")[["file"]].assign(**column)
    table.to_csv(study / "designs.csv", index=False)
    with pytest.raises(uq.InputError, match=words):
        uq.run(case="files", data=study, alpha=0.2, out=study / "run")


def test_a_node_in_no_cell_is_outside_the_shape(studied, new):
    mesh = meshio.read(new.parent / "design100.vtu")
    plain = studied.sensor.predict({"inflow": 2}, mesh=mesh)
    mesh.points = np.vstack([mesh.points, [5, 5, 5]])
    band = studied.sensor.predict({"inflow": 2}, mesh=mesh)
    np.testing.assert_allclose(band.upper[0], [*plain.upper[0], np.nan])
    assert band.status == ("ok",)


def test_the_mean_of_a_morphed_mesh_is_covered_from_parameters_alone(tmp_path):
    world = replace(WORLD, kind="morphed", designs=30)
    studied = Studied.of(world, tmp_path, np.random.default_rng(0), cross_validate=True)
    path, truths = studied.new
    table = pd.read_csv(path)
    volumes = (read().geometry.weights for read in studied.sensor.designs(path))
    means = [np.average(own, weights=weights) for own, weights in zip(truths, volumes, strict=True)]
    band = studied.sensor.predict(table.drop(columns="file"), quantities=["mean"])
    assert band.covers(means).mean() > 0.65


@pytest.mark.parametrize("words", [["verify", "log.csv"], ["adapt", "log.csv", "--out", "other"]])
def test_commands_that_need_sensors_say_so(studied, words):
    with pytest.raises(uq.InputError, match="is a design study"):
        command(words[0], studied.sensor.path, *words[1:])


def test_suggested_designs_train_and_never_calibrate(studied, new, study):
    before = prepared(study)
    command("suggest", studied.sensor.path, new, "--count", 3, "--out", study / "suggested.csv")
    listed = pd.read_csv(study / "suggested.csv")
    assert "design105.vtu" in listed.file.tolist()  # the one that is unlike all others
    rng = np.random.default_rng(2)
    for name in listed.file[:2]:  # the third is not simulated yet
        WORLD.design(WORLD.body(rng), rng)[0].write(study / name)
    after = prepared(study)
    picked = {
        design.name: design.parameters[0]
        for design in (after.designs[at]() for at in after.suggested)
    }
    assert picked == pytest.approx(dict(zip(listed.file[:2], listed.inflow[:2], strict=True)))
    for part in ("train", "calibration", "test"):
        names = (
            [own.designs[at]().name for at in getattr(own.split, part)] for own in (before, after)
        )
        assert next(names) == next(names)
    with pytest.raises(uq.InputError, match="in the study already"):
        studied.sensor.suggest(study / "designs.csv")
    with pytest.raises(uq.InputError, match="must be a new"):
        command("suggest", studied.sensor.path, new, "--out", study / "suggested.csv")


def test_a_column_of_the_studys_table_marks_them_too(study):
    table = pd.read_csv(study / "designs.csv")
    table.assign(Suggested=["yes", "1", "no", "0", *[""] * 16]).to_csv(
        study / "designs.csv", index=False
    )
    data = prepared(study)
    assert [data.designs[at]().name for at in data.suggested] == ["design0.vtu", "design1.vtu"]
    assert [own.name for own in data.layout.inputs.channels] == ["inflow"]


def test_against_a_limit_the_most_undecided_design_comes_first(studied, new):
    table = studied.sensor.screen(new)
    limit = (table.peak_lower[2] + table.peak_upper[2]) / 2
    assert studied.sensor.suggest(new, 1, limit).file.tolist() == [table.file[2]]


def test_the_report_draws_three_designs_and_a_new_level_needs_no_meshes(studied, tmp_path):
    page = (studied.sensor.path / "report.html").read_text()
    assert all(
        title in page for title in ("The best design", "A typical design", "The worst design")
    )
    wider = uq.recalibrate(studied.sensor.path, tmp_path / "wider", alpha=0.1)
    assert wider.metrics["mean_width"] > studied.sensor.metrics["mean_width"]
    with pytest.raises(uq.InputError, match="no identity"):
        uq.recalibrate(studied.sensor.path, tmp_path / "other", calibrator="pointwise")


def test_one_shape_with_several_loads_stays_in_one_part(tmp_path):
    replace(WORLD, inflows=2).study(tmp_path / "study", np.random.default_rng(0))
    data = prepared(tmp_path / "study")
    numbers = [int(read().name[6:-4]) % 20 for read in data.designs]
    assert len(set(zip(numbers, data.groups, strict=True))) == len(set(data.groups)) == 20


def test_an_array_of_the_meshes_can_be_an_input(study):
    for path in study.glob("*.vtu"):
        mesh = meshio.read(path)
        mesh.point_data["thickness"] = 1 + mesh.points[:, 0]
        mesh.write(path)
    design = prepared(study, field="speed", inputs="thickness").designs[3]()
    np.testing.assert_allclose(design.covariates[:, 0], 1 + design.geometry.coordinates[:, 0])
    assert len(design.parameters) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sensors": 3, "samples": "file"}, "design study.* without sensors"),
        ({"backend": "pod"}, "needs fixed points"),
        ({"shapes": False}, "has another mesh"),
    ],
)
def test_what_a_study_cannot_do_is_refused(study, options, words):
    with pytest.raises(uq.InputError, match=words):
        prepared(study, **options)


def test_a_morphed_mesh_is_a_study_only_for_a_backend_that_sees_shapes(tmp_path):
    replace(WORLD, kind="morphed").study(tmp_path / "study", np.random.default_rng(0))
    assert prepared(tmp_path / "study").form.morphed
    for data in (prepared(tmp_path / "study", "pod"), prepared(tmp_path / "study", shapes=False)):
        assert data.train.layout.geometry.morphed


def test_gaps_at_random_are_no_shapes():
    rng = np.random.default_rng(0)
    fields = np.where(rng.random((60, 12, 12)) < 0.3, np.nan, rng.normal(size=(60, 12, 12)))
    data = prepared({"u": fields, "load": rng.random(60)}, field="u", inputs="load")
    assert any("are gaps" in note for note in data.source.notes)


@pytest.mark.torch
def test_asking_whether_auto_learns_shapes_does_not_import_torch():
    pytest.importorskip("uq_torch")
    code = "import sys; from uq_core.models.auto.designs import AutoDesigns; AutoDesigns(); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('torch' in sys.modules)"], check=True)


@pytest.mark.skipif(bool(find_spec("uq_torch")), reason="torch is installed")
def test_auto_names_the_extra_that_it_needs(studied, monkeypatch):
    monkeypatch.setattr("uq_core.models.auto.designs.AutoDesigns", AutoDesigns)
    with pytest.raises(uq.InputError, match=r'pip install "\.\[torch\]"'):
        prepared(studied.folder / "study")
