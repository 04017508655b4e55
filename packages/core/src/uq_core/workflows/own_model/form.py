"""How a band on the user's own arrays becomes an xarray object or a picture."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import PARTS, Band
from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_core.io.labels import Labels, as_labelled, is_labelled
from uq_core.io.numeric import FieldShape
from uq_core.workflows.own_model.arguments import require_pair, values_of
from uq_core.workflows.own_model.places import channels_of, geometry_of
from uq_core.workflows.own_model.steps import Steps
from uq_core.workflows.own_model.units import Units

SOURCE = "Predictions of your own model, calibrated with uq.calibrate."


@dataclass(frozen=True, eq=False)
class LikeArrays:
    field: FieldShape
    labels: Labels | None
    steps: Steps | None
    template: Any  # the predictions, as they were passed

    @property
    def channels(self) -> tuple[Quantity, ...]:
        return channels_of(self.field, self.labels)

    def dataset(self, band: Band, limit: float | None) -> Any:
        """On the user's own dimensions. Each variable of a Dataset ends its parts' names."""
        import xarray

        fields = self._fields(band)
        if limit is not None:
            plain = replace(
                band,
                lower=fields["lower"],
                upper=fields["upper"],
                partly_promised=fields["promised"],
                mean=fields["mean"],
            )
            fields["decision"] = np.ma.filled(plain.decide(limit).astype(np.float32), np.nan)
        fields["promised"] = fields["promised"].astype(np.int8)
        variables = {}
        for part, values in fields.items():
            labelled = self._labelled(values)
            for name, own in getattr(labelled, "data_vars", {"": labelled}).items():
                bare = own if part in PARTS else own.drop_attrs(deep=False)
                variables[f"{part}_{name}" if name else part] = bare
        samples = self.labels.sample_dim if self.labels else "sample"
        variables["within_promise"] = (samples, band.within_promise.astype(np.int8))
        about = {"guarantee": band.guarantee, "source": SOURCE, "calibrated": 1}
        return xarray.Dataset(variables, attrs=about | ({} if limit is None else {"limit": limit}))

    def plot(self, band: Band, ax: Any, sample: Any, step: Any, truth: Any, **choice: Any) -> Any:
        from uq_core.evaluation.plotting.plots import plot_band
        from uq_core.evaluation.plotting.view import BandView, band_name, position

        fields = self._fields(band)
        if truth is not None:
            fields["truth"] = values_of("truth", truth, self.labels, whole=True)
            require_pair(fields["mean"].shape, fields["truth"].shape)
        field, labels, count = self.field, self.labels, len(band.has_band)
        if self.steps is None:
            if step is not None:
                raise InputError("step is for a calibration with step_axis. Choose with sample=.")
            times = Units.of(None, None, [self.template], labels, count).times
            dated = times is not None and times.dtype.kind == "M"
            ticks, along = (times, "time") if dated else (np.arange(count), "sample")
            window = ("sample", sample)
        else:
            path = position("sample", -1 if sample is None else sample, count)
            fields = {n: np.moveaxis(own[path], self.steps.axis, 0) for n, own in fields.items()}
            ticks, along = self.steps.ticks(field, labels), "step"
            if step is not None and step not in ticks:
                raise InputError(f"step is {step!r}, but the steps are {ticks[0]} to {ticks[-1]}.")
            window = ("step", None if step is None else int(np.argmax(ticks == step)))
            field, labels = self.steps.one(field, labels)
        flat = {name: field.flatten(own) for name, own in fields.items()}
        each = np.repeat(np.asarray(ticks)[:, None], field.channels, axis=1)
        view = BandView(
            geometry_of(field, labels), self.channels, flat, each, along, band_name(band)
        )
        return plot_band(view, ax, window, **choice)

    def _fields(self, band: Band) -> dict[str, Array]:
        """Each is (samples, *field)."""
        parts = (*PARTS, "promised")
        return {
            part: values_of(part, getattr(band, part), self.labels, whole=True) for part in parts
        }

    def _labelled(self, values: Array) -> Any:
        import xarray

        labels, template = self.labels, as_labelled(self.template)
        if labels is None:
            return xarray.DataArray(
                values, dims=["sample", *(f"axis_{at}" for at in range(1, values.ndim))]
            )
        if is_labelled(template):
            return labels.like(template, values)
        coords = {
            n: (own.dims, own.values, {"units": own.units}) for n, own in labels.coordinates.items()
        }
        if not labels.dataset:
            return xarray.DataArray(values, coords, labels.order)
        return xarray.Dataset(
            {n: (labels.order, values[..., at]) for at, n in enumerate(labels.units)}, coords
        )
