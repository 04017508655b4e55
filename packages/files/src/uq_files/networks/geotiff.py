"""A terrain model, or any other raster, as places."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from uq_core.data.geometry import Grid, Quantity
from uq_core.errors import InputError
from uq_core.io import check_file
from uq_files.formats.guards import check_size
from uq_files.networks.projections import LONGITUDE_LATITUDE, grid_mapping
from uq_files.networks.sites import Sites

GEOTIFF_SUFFIXES = (".tif", ".tiff")


def geotiff_sites(path: Path) -> Sites:
    """The centres of its cells. Each band is a variable, named by its description."""
    import rasterio

    check_file(path)
    try:
        # Other drivers follow links to further files and to hosts.
        with rasterio.open(path.resolve(), driver="GTiff") as raster:
            check_size(path.name, (raster.count, *raster.shape))
            bands = raster.read(masked=True, out_dtype="float64").filled(np.nan)
            about = zip(
                raster.descriptions, raster.units, raster.scales, raster.offsets, strict=True
            )
            to_map = raster.transform
            crs = raster.crs
    except rasterio.errors.RasterioError as error:
        raise InputError(f"{path} cannot be read as GeoTIFF: {error}") from None
    if to_map.b or to_map.d or to_map.is_identity:
        raise InputError(
            f"{path} is rotated, or has no place on a map. Warp it to north up, as gdalwarp does."
        )
    x = to_map.c + to_map.a * (np.arange(bands.shape[2]) + 0.5)
    y = to_map.f + to_map.e * (np.arange(bands.shape[1]) + 0.5)
    units = "m" if crs and crs.linear_units == "metre" else ""
    axes = [Quantity("x", units), Quantity("y", units)]
    axes = list(LONGITUDE_LATITUDE) if crs and crs.is_geographic else axes
    wkt = crs.to_wkt() if crs else ""
    grid = replace(Grid((axes[1], axes[0]), (y, x)), mapping=grid_mapping(wkt))
    sites = Sites(str(path), grid.points, axes=axes, grid=grid, crs=wkt)
    layers = dict(zip(grid.axes, grid.coordinates.T, strict=True))
    for at, (name, own, scale, offset) in enumerate(about):
        layers[Quantity(name or f"band {at + 1}", own or "")] = bands[at] * scale + offset
    sites.variables = {name: partial(np.reshape, own, (1, -1)) for name, own in layers.items()}
    return sites
