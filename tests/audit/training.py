"""From a world to a trained run, by way of files."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import uq_core as uq

from . import writing
from .reference import Reference
from .worlds import RUN_STEPS, Plant, World

TEST_SHARE = 0.15
_DEFAULT_NOISE = 0.01  # of a placed sensor's spread
_SMALL_NETWORK = {"scale": "learned", "basis": "pod", "hidden": 16, "layers": 1, "steps": 300}


@dataclass
class Trained:
    """A run that no story has touched, with what the audit knows of its training."""

    world: World
    sensor: uq.VirtualSensor
    reference: Reference
    noise: np.ndarray  # of each sensor
    plant: Plant
    readings: np.ndarray
    fields: np.ndarray
    times: pd.DatetimeIndex | None


def copy_of(sensor: uq.VirtualSensor) -> uq.VirtualSensor:
    """The same run and truths in a folder of their own, loaded afresh."""
    folder = tempfile.mkdtemp(dir=sensor.path.parent)
    return uq.load(shutil.copytree(sensor.path, folder, dirs_exist_ok=True))


def train(world: World, folder: Path, rng) -> Trained:
    ages = np.tile(np.arange(RUN_STEPS), world.size) if world.kind == "runs" else None
    plant = Plant(world, world.size if ages is None else len(ages), rng, ages)
    sound = slice(int((1 - TEST_SHARE) * world.size) if world.test_fault else None)
    spoil_test_period(world, plant, slice(sound.stop, None))
    sensed, fields = plant.fields()
    noise = world.noise
    if noise is None:
        noise = _DEFAULT_NOISE * plant.read(sensed, np.zeros(1), rng).std(axis=0)
    readings = plant.read(sensed, noise, rng)

    data, times = folder / "data", None
    data.mkdir()
    if world.dated:
        times = pd.date_range(end="1974-12-01", periods=world.size, freq=world.step, name="time")
        options = writing.write_record(world, data, fields, readings, plant.power, times)
    elif world.kind == "runs":
        options = writing.write_runs(world, data, fields)
    elif world.sites:
        options = writing.write_samples(world, data, fields, readings)
    else:
        options = writing.write_designs(world, data, fields, readings)
    options |= _options(world)
    sensor = uq.run(case="files", data=data, options=options, out=folder / "run", **world.settings)
    ends = slice(None) if ages is None else ages >= world.window - 1
    reference = Reference(world, readings[sound], fields[sound], ends)
    noise = np.broadcast_to(noise, readings.shape[1])
    return Trained(world, sensor, reference, noise, plant, readings, fields, times)


def _options(world: World) -> dict:
    options = {
        "field": ",".join(world.channels),
        "window": None if world.kind == "samples" else world.window,
        "lead": world.leads or None,
        "controls": writing.CONTROL if world.control else None,
        "missing": world.missing,
        "split": world.split,
        "coordinates": "x,y" if world.places.kind == "stations" else None,
    }
    if world.settings["backend"] == "torch":
        options |= _SMALL_NETWORK
    return {name: value for name, value in options.items() if value is not None}


def spoil_test_period(world: World, plant: Plant, steps: slice) -> None:
    """Both faults spare the sensors, and are far beyond any band that the drivers call for."""
    unread = np.setdiff1d(np.arange(world.places.count), world.sites)
    if world.test_fault == "hot corner":
        plant.residual[steps] *= 0.6  # so that the average coverage hides the corner
        plant.unseen[steps, unread[-max(1, len(unread) // 30) :]] += 40
    elif world.test_fault == "rough":
        size = 12 if world.leads or len(world.sites) < 4 else 1
        scale = 4 + size / world.residual
        plant.unseen[steps, unread] += scale * plant.residual[steps, unread]
