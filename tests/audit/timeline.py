"""A plant's life in service: what was true at each step, and what its logger wrote.

Windows are numbered. In a dated record a window's number is that of its last step. Elsewhere each
window is cut from a simulation or a sample of its own.
"""

import numpy as np
import pandas as pd

from .training import Trained
from .worlds import RUN_STEPS, Plant
from .writing import CONTROL, finer

PRELUDE = 110  # sound windows before the story, which serve as its history
_SPARE = 10
# Summer time ends in Europe at this hour, which an hourly story's first judged windows include.
_CLOCKS_GO_BACK, _AT_WINDOW = pd.Timestamp("2021-10-31 01:00"), PRELUDE + 120


class Timeline:
    """Plant faults edit `plant`. Then `measure` fills `readings`, which sensor faults edit."""

    def __init__(self, trained: Trained, windows: int, rng) -> None:
        self.trained, self.world, self._rng = trained, trained.world, rng
        world, ages = trained.world, None
        self.stride = 1 if world.dated else world.window + max(world.leads or [0])
        steps = (windows + _SPARE) * self.stride
        if world.kind == "runs":
            starts = rng.integers(RUN_STEPS - self.stride + 1, size=windows + _SPARE)
            ages = (starts[:, None] + np.arange(self.stride)).ravel()
        self.plant = Plant(world, steps, rng, ages)
        self.logged = np.ones(steps)  # the share of each step that a finer log has rows for
        self.doubtful = np.zeros(steps, dtype=bool)  # no window that ends here may be promised
        start = _CLOCKS_GO_BACK - pd.Timedelta(hours=_AT_WINDOW)
        start = start if world.step == "h" else "1976-01-01"
        self.times = pd.date_range(start, periods=steps, freq=world.step, name="time")

    def measure(self) -> None:
        sensed, self.fields = self.plant.fields()
        self.readings = self.plant.read(sensed, self.trained.noise, self._rng)
        self.cycling = np.ones(self.readings.shape)

    def steps(self, windows: range) -> slice:
        return slice(windows.start * self.stride, windows.stop * self.stride)

    def ends(self, windows) -> np.ndarray:
        """The last step of each window."""
        first = 0 if self.world.dated else self.world.window - 1
        return first + self.stride * np.asarray(windows)

    def truth(self, windows) -> np.ndarray:
        """(windows, places, channels), with the channels of one lead after another."""
        ends = self.ends(windows)
        return np.concatenate([self.fields[ends + lead] for lead in self.world.leads or [0]], -1)

    def plainly_faulty(self, windows) -> np.ndarray:
        """Which windows must not be promised. Faults may overlap, so the readings have a say."""
        last, usual = self.readings[self.ends(windows)], self.trained.readings
        wild = (last > usual.max(axis=0) + 3 * np.ptp(usual, axis=0)).any(axis=1)
        return wild | np.isnan(last).all(axis=1) | self.doubtful[self.ends(windows)]

    def inputs(self) -> np.ndarray:
        """(steps, inputs) in the run's order: the sensors, any control, and its plans."""
        sensors, columns = iter(self.readings.T), []
        for name in self.trained.sensor.sensors:
            stem, _, ahead = name.partition("+")
            planned = stem == CONTROL
            columns.append(
                np.roll(self.plant.power, -int(ahead or 0)) if planned else next(sensors)
            )
        return np.column_stack(columns)

    def array(self, windows) -> np.ndarray:
        return self.inputs()[self.ends(windows)[:, None] + np.arange(1 - self.world.window, 1)]

    def table(self, windows: range, history: int = 0) -> pd.DataFrame:
        """The dated rows for these windows, and for so many before them."""
        steps = slice(windows.start - history - self.world.window + 1, windows.stop)
        log = pd.DataFrame(self.inputs()[steps], self.times[steps], self.trained.sensor.sensors)
        if self.world.fine_step:
            return finer(self.world, log, self.cycling[steps], self.logged[steps])
        return log

    def log(self, windows: range, history: int):
        """The readings in the form that is usual for this world."""
        return self.table(windows, history) if self.world.dated else self.array(windows)
