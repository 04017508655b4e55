"""Simulated data in the forms that users have: tables, labelled arrays and mesh files."""

from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import xarray as xr

from .worlds import RUN_STEPS, World

CONTROL = "power"
_CYCLE = 6.0


def labelled(world: World, fields: np.ndarray, **leading) -> xr.Dataset:
    """Put (steps, places, channels) fields on the run's own points, after the leading axes."""
    places = world.places
    if places.kind == "grid":
        space = {
            axis: (axis, ticks, {"units": places.units[axis]} if places.units else {})
            for axis, ticks in places.ticks.items()
        }
        dims = (*leading, *places.axes)
    else:
        space = {axis: ("station", places.own[:, at]) for at, axis in enumerate(places.axes)}
        space["station"] = [f"S{point}" for point in range(places.count)]
        dims = (*leading, "station")
    shape = (*map(len, leading.values()), *places.shape)
    units = {} if world.decades else {"units": "degC"}
    arrays = {
        name: (dims, fields[:, : places.count, at].reshape(shape), units)
        for at, name in enumerate(world.channels)
    }
    return xr.Dataset(arrays, leading | space)


def finer(world: World, log: pd.DataFrame, cycling=1.0, logged=1.0) -> pd.DataFrame:
    """Spread each row over its step, with a cycle that leaves the mean of a whole step alone.

    `cycling` is 0 for a reading that is stuck. `logged` is the share of each step that has rows.
    """
    edges = pd.date_range(log.index[0], periods=len(log) + 1, freq=world.step)
    times = pd.date_range(edges[0], edges[-1], freq=world.fine_step, inclusive="left", name="time")
    step = edges.searchsorted(times, side="right") - 1
    counts = np.bincount(step)
    phase = (np.arange(len(times)) - (counts.cumsum() - counts)[step] + 0.5) / counts[step]
    cycle = _CYCLE * np.sin(2 * np.pi * phase)[:, None] * np.broadcast_to(cycling, log.shape)[step]
    rows = pd.DataFrame(log.to_numpy()[step] + cycle, times, log.columns)
    return rows[phase < np.broadcast_to(logged, len(log))[step]]


def in_local_time(table: pd.DataFrame, zone: str) -> pd.DataFrame:
    """The same instants as a wall clock shows them, with the zone named in the header."""
    local = table.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    return local.rename_axis(f"time [{zone}]")


def write_record(world: World, folder: Path, fields, readings, power, times) -> dict:
    """Like the other writers, return the options that tell the run how to read the files."""
    data = labelled(world, fields, time=times)
    if world.placed:
        data = data.assign({CONTROL: ("time", power)} if world.control else {})
    data.to_netcdf(folder / "field.nc")
    if world.placed:
        return _positions(world)
    log = pd.DataFrame(readings, times, world.names[: len(world.sites)])
    log = finer(world, log) if world.fine_step else log
    log = log.add_suffix(f" [{world.sensor_units}]") if world.sensor_units else log
    log = log.assign(**{CONTROL: power}) if world.control else log
    (in_local_time(log, world.log_zone) if world.log_zone else log).to_csv(folder / "log.csv")
    return {"inputs": "log.csv"}


def write_runs(world: World, folder: Path, fields) -> dict:
    data = labelled(world, fields, run=np.arange(world.size), time=60.0 * np.arange(RUN_STEPS))
    data.to_netcdf(folder / "field.nc")
    return _positions(world)


def write_samples(world: World, folder: Path, fields, readings) -> dict:
    data = labelled(world, fields, sample=np.arange(world.size))
    data.assign(monitors=(("sample", "sensor"), readings)).to_netcdf(folder / "field.nc")
    return {"inputs": "monitors"}


def write_designs(world: World, folder: Path, fields, parameters) -> dict:
    nodes = np.column_stack([world.places.own, np.zeros(world.places.count)])
    row = world.places.count // 2
    cells = [("quad", np.arange(row - 1)[:, None] + [0, 1, row + 1, row])]
    files = pd.Index([f"design{number}.vtu" for number in range(world.size)], name="file")
    # The run keeps the first file's nodes, so that design has the places' own length.
    lengths = 1 + 0.25 * (parameters[:, 0] - parameters[0, 0])
    for file, length, values in zip(files, lengths, fields, strict=True):
        point_data = {world.channels[0]: values[: len(nodes), 0]}
        meshio.write_points_cells(folder / file, nodes * [length, 1, 1], cells, point_data)
    pd.DataFrame(parameters, files, ["length", "load", "cooling"]).to_csv(folder / "designs.csv")
    return {"inputs": "designs.csv", "shapes": False}  # studies have draws of their own


def _positions(world: World) -> dict:
    places = world.places
    if places.kind == "stations":
        options = {"positions": ",".join(f"S{site}" for site in world.sites)}
    else:
        pairs = (zip(places.axes, places.own[site], strict=True) for site in world.sites)
        texts = (",".join(f"{axis}={value}" for axis, value in pair) for pair in pairs)
        options = {"positions": "; ".join(texts)}
    return options if world.noise is None else options | {"noise": world.noise}
