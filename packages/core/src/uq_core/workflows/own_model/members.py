"""An ensemble's members as a mean and a spread."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import one_variable
from uq_core.errors import InputError
from uq_core.io.labels import is_labelled, is_table
from uq_core.runtime.foreign import numbers
from uq_core.workflows.own_model.arguments import dimension_at


@dataclass(frozen=True)
class Members:
    axis: int
    dim: str | None  # its name, if it had one
    count: int
    fewest: int = 2  # that any value had in calibration

    @classmethod
    def of(cls, members: Any, axis: int | str) -> "Members":
        dims = one_variable(members).dims if is_labelled(members) else ()
        shape = _shape(members)
        place = dims.index(axis) if axis in dims else axis
        if isinstance(place, str) or not -len(shape) <= place < len(shape) or len(shape) < 2:
            raise InputError(
                f"member_axis is {axis!r}, but must be one of the axes {dims or shape} of the "
                "members, beside that of the samples."
            )
        if shape[place] < 2:
            raise InputError(f"A spread needs at least 2 members, but there are {shape[place]}.")
        return cls(int(place), str(dims[place]) if dims else None, shape[place])

    def as_calibrated(self, members: Any) -> "Members":
        """The spread of fewer members than these had would be calibrated by nothing."""
        arrays = members.data_vars.values() if hasattr(members, "data_vars") else [members]
        fewest = self.count
        for own in arrays:
            axis = own.dims.index(self.dim) if self.dim else self.axis
            counts = np.count_nonzero(~np.isnan(numbers("members", own)), axis=axis)
            fewest = int(np.min(counts, where=counts >= self.fewest, initial=fewest))
        return replace(self, fewest=fewest)

    def reduced(self, members: Any) -> tuple[Any, Any]:
        """The mean and the standard deviation, with any labels. Too few members are a gap."""
        named = is_labelled(members) and self.dim is not None
        found = Members.of(members, self.dim if named and self.dim else self.axis)
        if found.count != self.count:
            raise InputError(
                f"There are {found.count} members, but the calibration is for the spread of "
                f"{self.count}. Give as many, or calibrate again."
            )
        if is_labelled(members):
            import xarray

            along = [[dimension_at(found.axis, members)]]
            return xarray.apply_ufunc(
                _moments,
                members,
                input_core_dims=along,
                output_core_dims=[[], []],
                kwargs={"fewest": self.fewest},
                keep_attrs=True,
                dask="allowed",
            )
        moments = _moments(np.moveaxis(numbers("members", members), found.axis, -1), self.fewest)
        if not is_table(members):
            return moments
        import pandas

        mean, spread = (pandas.Series(own, members.axes[1 - found.axis % 2]) for own in moments)
        return mean, spread


def _shape(members: Any) -> tuple[int, ...]:
    return tuple(
        one_variable(members).shape if is_labelled(members) else numbers("members", members).shape
    )


def _moments(members: Any, fewest: int) -> tuple[Array, Array]:
    """Along the last axis, one member at a time, so that the whole is never copied."""
    each = np.moveaxis(np.asarray(members), -1, 0)
    count, total, squares = np.zeros((3, *each.shape[1:]))
    with np.errstate(invalid="ignore"):
        for member in each:
            known = ~np.isnan(member)
            count += known
            total += np.where(known, member, 0)
        count[count < fewest] = np.nan
        mean = total / count
        for member in each:
            squares += np.where(np.isnan(member), 0, np.square(member - mean))
    return mean, np.sqrt(squares / count)
