"""Map projections. pyproj is loaded only where a file or the user names one."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from uq_core.arrays import Array
from uq_core.data.geometry import EAST, NORTH, Quantity
from uq_core.errors import InputError
from uq_core.io import convert

LONGITUDE_LATITUDE = (Quantity("lon", EAST), Quantity("lat", NORTH))
_GEOGRAPHIC = "EPSG:4326"
_WKT = ("crs_wkt", "spatial_ref")


def parsed(crs: str | dict[str, Any]) -> Any:
    """From a code such as EPSG:32632, from WKT, or from the attributes of a CF grid mapping."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_cf(crs) if isinstance(crs, dict) else CRS.from_user_input(crs)
    except (CRSError, KeyError):
        raise InputError(
            f"'{str(crs)[:80]}' is no known projection. Give a code, such as EPSG:32632."
        ) from None


def crs_in(arrays: Iterable[xr.DataArray]) -> str:
    """The WKT of the file's grid mapping, if it has one."""
    for array in arrays:
        if {"grid_mapping_name", *_WKT} & set(array.attrs):
            return str(parsed(dict(array.attrs)).to_wkt())
    return ""


def grid_mapping(crs: str) -> dict[str, Any]:
    """The attributes by which cdo and GDAL know a projection."""
    return dict(parsed(crs).to_cf()) if crs else {}


def is_geographic(axes: Sequence[Quantity]) -> bool:
    """Whether the first two are a longitude and a latitude."""
    return [axis.standard_units for axis in axes[:2]] == [EAST, NORTH]


def projected(
    positions: Sequence[Array],
    axes: Sequence[Quantity],
    crs: str,
    onto: Sequence[Quantity],
    to: str,
) -> list[Array]:
    """Turn x and y on some axes into those on others. Longitudes and latitudes need no `crs`."""
    from pyproj import Transformer

    source, target = (
        parsed(_GEOGRAPHIC if is_geographic(own) else name)
        for own, name in ((axes, crs), (onto, to))
    )
    given = (
        convert(values, axis.units, _units(source), axis.name)
        for values, axis in zip(positions, axes, strict=False)
    )
    found = Transformer.from_crs(source, target, always_xy=True).transform(*given)
    return [
        convert(values, _units(target), axis.units, axis.name)
        for values, axis in zip(found, onto, strict=False)
    ]


def _units(crs: Any) -> str:
    """Other lengths than metres are taken to be those that the coordinates are in."""
    return "m" if crs.axis_info[0].unit_name == "metre" else ""
