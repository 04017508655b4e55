"""What must hold of a study's answers. Each check takes a `Studied`."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
from typer.testing import CliRunner

import uq_core as uq
from uq_core.cli.app import app

from ..chance import most_misses
from ..checks.base import expect, require
from ..registry import Registry, pick
from .worlds import StudyWorld

CHECKS = Registry()
NEW_DESIGNS = 60


@dataclass
class Studied:
    world: StudyWorld
    folder: Path
    sensor: uq.DesignSensor
    rng: np.random.Generator

    @classmethod
    def of(cls, world, folder, rng, backend="auto", **options):
        world.study(folder / "study", rng)
        sensor = uq.run(
            backend,
            "files",
            data=folder / "study",
            alpha=world.alpha,
            calibrator=world.calibrator,
            options=options,
            out=folder / "run",
        )
        return cls(world, folder, sensor, rng)

    @cached_property
    def new(self):
        """The path of a table of new designs, and their true values."""
        bodies = [self.world.body(self.rng) for _ in range(NEW_DESIGNS)]
        table, truths = self.world.write(self.folder / "new", bodies, self.rng, results=False)
        table.to_csv(path := self.folder / "new" / "designs.csv", index=False)
        return path, truths

    @cached_property
    def bands(self):
        return [band for _, band in self.sensor.each(self.new[0])]

    def predict(self, body, mesh, **more):
        return self.sensor.predict(self.world.parameters(body) or None, mesh=mesh, **more)

    def require_rate(self, losses, what):
        allowed = most_misses(len(losses), self.world.alpha, self.sensor.run.terms.designs, 1)
        expect(np.sum(losses) <= allowed, f"{np.mean(losses):.1%} of {what} are missed")

    def promised(self):
        """The band and the truth of each new design within the promise, as (points, channels)."""
        channels = len(self.sensor.layout.channels)
        for band, truth in zip(self.bands, self.new[1], strict=True):
            parts = [
                own.reshape(-1, channels) for own in (band.mean, band.lower, band.upper, truth)
            ]
            if band.within_promise[0]:
                yield [own[~np.isnan(parts[3][:, 0])] for own in parts]


@CHECKS.add()
def promised_fields_and_hot_spots_are_covered(studied, rng):
    alpha = studied.world.alpha
    losses = []
    hot = []
    for mean, lower, upper, truth in studied.promised():
        missed = ~((lower <= truth) & (truth <= upper))
        by_rule = {None: missed.mean(), "functional": missed.mean(0).max() > alpha}
        losses.append(by_rule.get(studied.world.calibrator, missed.any()))
        hot.append(np.take_along_axis(missed, np.argsort(-mean, axis=0)[:20], axis=0).mean())
    studied.require_rate(losses, "the fields")
    studied.require_rate(hot, "the hot spots")


@CHECKS.add()
def promised_peaks_are_covered(studied, rng):
    table = studied.sensor.screen(studied.new[0])
    suffix = "_speed_0" if studied.world.vector else ""
    truths = [truth[:, 0] if studied.world.vector else truth for truth in studied.new[1]]
    peaks = np.array(list(map(np.nanmax, truths)))
    held = (table[f"peak_lower{suffix}"] <= peaks) & (peaks <= table[f"peak_upper{suffix}"])
    studied.require_rate(~held[table.within_promise], "the peaks")


@CHECKS.add()
def sound_designs_are_believed(studied, rng):
    share = np.mean([band.within_promise[0] for band in studied.bands])
    reasons = {band.reasons[0] for band in studied.bands}
    expect(share >= 0.85, f"only {share:.0%} are promised: {reasons}")


@CHECKS.add()
def unlike_designs_are_not_promised(studied, rng):
    world = studied.world
    body = world.body(rng)
    unlike = {
        "larger": (world, replace(body, radius=0.36), 1),
        "elsewhere": (world, replace(body, centre=np.full(world.axes, 0.26), radius=0.2), 1),
        "in other units": (replace(world, unit=world.unit * 25.4), body, 1),
        "shifted": (replace(world, origin=2.0), body, 1),
        "finer": (world, body, 2),
    }
    if world.kind == "remeshed" and world.axes == 2:
        unlike["oval"] = (world, replace(body, radius=0.2, flattening=0.6), 1)
    if world.inflows:
        unlike["faster"] = (world, replace(body, inflow=6), 1)
    for name, (own, changed, finer) in unlike.items():
        band = studied.predict(changed, own.design(changed, rng, False, finer)[0])
        require(not band.promised.any(), f"a design that is {name} is promised")
        require(band.decide(1e9).filled(0) == 0, f"a design that is {name} is decided")


@CHECKS.add(lambda studied: studied.world.kind == "remeshed" and not studied.world.on_cells)
def the_numbering_of_nodes_changes_nothing(studied, rng):
    body = studied.world.body(rng)
    mesh = studied.world.design(body, rng, results=False)[0]
    order = rng.permutation(len(mesh.points))
    (block,) = mesh.cells
    cells = rng.permutation(np.argsort(order)[block.data])
    band = studied.predict(body, mesh)
    other = studied.predict(body, meshio.Mesh(mesh.points[order], [(block.type, cells)]))
    for part in ("mean", "lower", "upper"):
        ours, theirs = getattr(band, part)[0][order], getattr(other, part)[0]
        require(np.isclose(ours, theirs, atol=1e-3), f"the {part} differs")


@CHECKS.add(lambda studied: studied.sensor.run.trained.form.morphed)
def parameters_alone_are_covered(studied, rng):
    table = pd.read_csv(studied.new[0]).drop(columns="file")
    band = studied.sensor.predict(table)
    missed = ~band.covers(np.array(studied.new[1]))[band.within_promise]
    expect(band.within_promise.mean() >= 0.8, "few are promised")
    studied.require_rate(missed.reshape(len(missed), -1).mean(axis=1), "the values")


@CHECKS.add(lambda studied: studied.sensor.run.trained.form.morphed)
def a_mesh_that_belies_its_parameters_is_not_promised(studied, rng):
    body = replace(studied.world.body(rng), radius=0.16)
    mesh = studied.world.design(replace(body, radius=0.24), rng, results=False)[0]
    require(~studied.predict(body, mesh).promised, "it is promised")


@CHECKS.add(weight=0.5)
def the_command_line_and_a_second_calibration_agree(studied, rng):
    again = uq.recalibrate(studied.sensor.path, studied.folder / "again")
    few = pd.read_csv(studied.new[0]).head(3)
    few.to_csv(path := studied.new[0].with_name("few.csv"), index=False, sep=pick(rng, ",;\t"))
    words = ["predict", again.path, path, "--out", studied.folder / "bands"]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    require(result.exit_code == 0, result.output)
    peaks = pd.read_csv(studied.folder / "bands" / "peaks.csv")
    for name, band in zip(peaks.band, studied.bands, strict=False):
        mesh = meshio.read(studied.folder / "bands" / name)
        arrays = mesh.point_data | {name: own[0] for name, own in mesh.cell_data.items()}
        ours = band.upper[0, :, 0] if studied.world.vector else band.upper.ravel()
        theirs = arrays["upper_speed_0" if studied.world.vector else "upper"]
        require(np.isclose(ours, theirs, equal_nan=True), "uq predict gives another limit")
    promised = [band.within_promise[0] for band in studied.bands[:3]]
    require(peaks.within_promise == promised, "uq predict gives another promise")
