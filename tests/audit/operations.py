"""What an operator does to a run between a spell's truths and its judged windows."""

import uq_core as uq

from .registry import Registry

OPERATIONS = Registry()


@OPERATIONS.add(weight=6)
def carry_on(play):
    pass


@OPERATIONS.add(weight=2)
def restart(play):
    play.sensor = uq.load(play.sensor.path)


@OPERATIONS.add(lambda world: world.dated or world.decades, weight=1)
def recalibrate_in_place(play):
    """Only these worlds have the calibration fields for a stricter level."""
    alpha = max(0.025, play.sensor.metrics["alpha"] / 2)
    path, settings = play.sensor.path, {"alpha": alpha, "overwrite": True}
    play.sensor, play.twin = uq.recalibrate(path, path, **settings), None
    play.untouched = uq.recalibrate(play.untouched.path, path.with_suffix(".anew"), **settings)
    play.knowledge.recalibrated = True


@OPERATIONS.add(weight=0.3)
def forget_everything(play):
    play.sensor.forget()
    play.twin = None
    play.knowledge.forget_truths()
