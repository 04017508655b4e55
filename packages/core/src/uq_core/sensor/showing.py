"""How a sensor and its bands show themselves: as xarray objects, as pictures and as a few facts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import PARTS, Band
from uq_core.data.dataset import Source
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.io.outputs import Output
from uq_core.runtime.facts import some
from uq_core.runtime.foreign import is_instance, numbers


@dataclass(frozen=True, eq=False)
class LaidOut:
    """The `form` of a band whose arrays are (windows, *layout.field_shape)."""

    layout: Layout
    source: Source

    @property
    def channels(self) -> tuple[Quantity, ...]:
        """What the band is of."""
        return self.layout.channels

    def dataset(self, band: Band, limit: float | None) -> Any:
        """What the NetCDF output holds."""
        from uq_core.io.writers.netcdf import as_dataset

        return as_dataset(
            Output(self.layout, self.source, len(band.mean), band.times, [band], limit)
        )

    def plot(self, band: Band, ax: Any, sample: Any, step: Any, truth: Any, **choice: Any) -> Any:
        """As `Band.plot`."""
        from uq_core.evaluation.plotting.plots import plot_band
        from uq_core.evaluation.plotting.view import BandView, band_name

        if step is not None:
            raise InputError("step is for rollouts. Choose a window with sample=.")
        fields = {name: getattr(band, name) for name in (*PARTS, "promised")}
        if truth is not None:
            fields["truth"] = self._truth(truth, band)
        shape = (len(band.mean), self.layout.geometry.points, len(self.channels))
        flat = {name: values.reshape(shape) for name, values in fields.items()}
        ticks, along = self._ticks(band)
        view = BandView(self.layout.geometry, self.channels, flat, ticks, along, band_name(band))
        return plot_band(view, ax, ("sample", sample), **choice)

    def _ticks(self, band: Band) -> tuple[Array, str]:
        channels = len(self.channels)
        if (valid := band.valid_times) is not None:  # the channels of one lead follow each other
            return valid.repeat(channels // valid.shape[1], axis=1), "time that the forecast is for"
        ticks = np.arange(len(band.mean)) if band.times is None else band.times
        return ticks[:, None].repeat(channels, axis=1), "sample" if band.times is None else "time"

    def _truth(self, truth: Any, band: Band) -> Array:
        axes = [axis.name for axis in self.layout.geometry.axes]
        if is_instance(truth, "xarray", "DataArray") and set(axes) == set(truth.dims[1:]):
            truth = truth.transpose(..., *axes)
        values = numbers("truth", truth)
        if values.shape != band.mean.shape:
            raise InputError(f"truth has shape {values.shape}, but the band {band.mean.shape}.")
        return values


def sensor_dataset(layout: Layout, source: Source, usual: Array, medians: Array) -> Any:
    """The usual field on the coordinates of the outputs, and what is known of each sensor."""
    field = usual.reshape(1, *layout.field_shape)
    band = Band(
        field,
        field,
        field,
        "",
        status=("ok",),
        multipliers=(1.0,),
        faulty_sensors=((),),
        p_value=(1.0,),
        reasons=("",),
        causes=((),),
    )
    whole = LaidOut(layout, source).dataset(band, None).isel(sample=0)
    means = {name: f"usual{name[4:]}" for name in whole.data_vars if name.startswith("mean")}
    dataset = whole[list(means)].rename(means)
    for variable, channel in zip(dataset.data_vars.values(), layout.channels, strict=True):
        variable.attrs = {"long_name": f"{channel.name}: usual field", "units": channel.units}
    sensors = layout.inputs.channels
    dataset["median_reading"] = ("sensor", medians)
    about: dict[str, Any] = {
        "sensor": [own.name for own in sensors],
        "sensor_units": ("sensor", [own.units for own in sensors]),
    }
    if layout.inputs.positions:
        places = np.full((len(sensors), len(layout.geometry.axes)), np.nan)  # a control has none
        places[: len(layout.inputs.positions)] = layout.inputs.positions
        about |= {
            f"sensor_{axis.name}": ("sensor", own)
            for axis, own in zip(layout.geometry.axes, places.T, strict=True)
        }
    dataset.attrs = {"source": source.description}
    return dataset.assign_coords(about)


def sensor_facts(layout: Layout, source: Source, metrics: dict[str, Any]) -> dict[str, str]:
    from uq_core.evaluation.verdict import amount, coverage_verdict, shared_units

    geometry = layout.geometry
    size = " x ".join(f"{count:,}" for count in geometry.shape) or "1"
    units = shared_units({own.name: own.units for own in layout.channels})
    promised = metrics["promised"]
    tested = promised["rate"] is not None
    return {
        "data": source.description + (" It is simulated." if source.simulated else ""),
        "backend": metrics["backend"],
        "sensors": some([own.label for own in layout.inputs.channels]),
        "field": f"{some([own.label for own in layout.channels])}, at {size} points"
        + (" of a grid" if isinstance(geometry, Grid) and geometry.axes else ""),
        "test": f"{promised['verdict'].capitalize()}. {coverage_verdict(metrics)}"
        if tested
        else "",
        "RMSE": amount(metrics.get("rmse"), units),
        "mean width": amount(metrics["mean_width"], units),
    }
