"""From a table of simulated weather stations to a map with bands. See docs/networks.md."""

import numpy as np
import pandas as pd
import rasterio

import uq_core as uq

rng = np.random.default_rng(0)
days = pd.date_range("2024-01-01", periods=90)
fronts = rng.normal(size=(len(days), 3))


def altitude(lon, lat):
    return 1100 + 800 * np.sin(9 * lon) * np.cos(7 * lat)


def weather(lon, lat):
    """(days, places): a lapse rate, passing fronts, and what is peculiar to each site."""
    shapes = [np.ones_like(lon), np.sin(4 * lon + lat), np.cos(3 * lat - 2 * lon)]
    lasting = 10 - 0.0065 * altitude(lon, lat) + rng.normal(0, 0.4, lon.shape)
    return lasting + 2 * fronts @ shapes + rng.normal(0, 0.4, (len(days), len(lon)))


lon, lat = rng.random((2, 50)) + np.array([[10], [46]])
sites = pd.DataFrame({"lon": lon, "lat": lat, "altitude [m]": altitude(lon, lat)})
sites.insert(0, "station", [f"S{number}" for number in sites.index])
rows = pd.DataFrame({"time": days}).merge(sites, how="cross")
rows["tmax [degC]"] = weather(lon, lat).ravel()
rows.to_csv("stations.csv", index=False)
rows[rows.time == days[-1]].to_csv("today.csv", index=False)

cells = (np.arange(100) + 0.5) / 100
east, north = np.meshgrid(10 + cells, 47 - cells)
placed = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.01, 0, 10, 0, -0.01, 47)}
with rasterio.open("terrain.tif", "w", "GTiff", 100, 100, 1, dtype="float32", **placed) as terrain:
    terrain.write(altitude(east, north), 1)

sensor = uq.run(case="files", data="stations.csv", options={"field": "tmax", "sensors": "all"})
band = sensor.predict("stations.csv", at="terrain.tif")
truth = weather(east.ravel(), north.ravel()).reshape(band.mean.shape)
print(f"{band.promised.mean():.0%} of the simulated map is within the promise.")
print(f"There, the band covers {band.covers(truth)[band.promised].mean():.0%}.")
