"""Train a small dose sensor on simulated counts, and use it while a station is down."""

import uq_core as uq
from uq_dose.simulation import simulate

uq.run("torch", "dose", preset="quick", out="runs/dose-example", overwrite=True)
sensor = uq.load("runs/dose-example")

week = simulate(seed=0)[0].tail(7)  # a table with dates, and a column for each station
for readings in (week, week.drop(columns="OULU")):
    band = sensor.predict(readings, at=[(60, 20)])
    print(f"{band.status[0]}: {band.lower[0, 0]:.5f} to {band.upper[0, 0]:.5f} uSv/h at 60 N, 20 E")
print(band.guarantee)
