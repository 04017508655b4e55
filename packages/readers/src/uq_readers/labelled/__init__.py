"""xarray objects and NetCDF files, whose labels count and not their order."""
