"""Features of a world or of its run. Each is drawn by itself, with its weight as the chance."""

from importlib.util import find_spec

from .places import stations
from .registry import Registry, pick
from .worlds import LEVEL

FEATURES = Registry()
ZONES = ["Europe/Berlin", "Europe/London", "Canada/Eastern", "Etc/GMT+5", "Asia/Kolkata"]


def _in_time(world):
    return world.kind != "samples"


def _logged(world):
    return world.dated and not world.placed


@FEATURES.add(lambda world: world.dated, 0.07)
def coarse_rounding(world, rng):
    """With so few points, whole rows repeat by chance."""
    world.places, world.sites = stations(rng, count=4), [0, 1]
    world.rounding, world.noise = 1.0, 0.0


@FEATURES.add(lambda world: world.sites and not world.decades, 0.2)
def weakly_related(world, rng):
    world.residual = pick(rng, [1.0, 4.0])


@FEATURES.add(lambda world: world.dated, 0.5)
def slow_drivers(world, rng):
    world.memory = pick(rng, [0.5, 0.8])


@FEATURES.add(lambda world: world.places.kind == "grid" and len(world.sites) <= 6, 0.2)
def two_channels(world, rng):
    world.channels = ("T", "U")


@FEATURES.add(lambda world: world.dated, 0.25)
def long_steps(world, rng):
    world.step = pick(rng, ["D", "MS"])


@FEATURES.add(_logged, 0.25)
def finer_log(world, rng):
    world.step, world.fine_step = pick(rng, [("D", "2h"), ("D", "2h"), ("MS", "D")])


@FEATURES.add(lambda world: world.kind == "runs" and world.places.kind == "grid", 0.4)
def held_edge(world, rng):
    along = world.places.scaled[:, -1]
    world.held_edge = True
    world.sites = [site for site in world.sites if along[site] > 0] or [1, 2]


@FEATURES.add(_in_time, 0.15)
def ceiling(world, rng):
    world.ceiling = LEVEL + float(world.places.relief.mean()) + (5 if world.dated else 28)


@FEATURES.add(_in_time, 0.5)
def window(world, rng):
    world.window = pick(rng, [2, 3, 5])


@FEATURES.add(_in_time, 0.25)
def forecast(world, rng):
    world.leads = pick(rng, [(1,), (2,), (3,), (1, 3)])
    world.memory = 0.8


@FEATURES.add(lambda world: world.dated and not world.fine_step, 0.25)
def control(world, rng):
    world.control = True


@FEATURES.add(lambda world: world.placed, 0.6)
def stated_noise(world, rng):
    world.noise = pick(rng, [0.0, 0.05, 0.2, 0.4])


@FEATURES.add(lambda world: not world.decades and world.sites, 0.3)
def missing_mark(world, rng):
    world.missing = pick(rng, [0.0, -1.0, -9999.0])


@FEATURES.add(weight=0.35)
def other_calibrator(world, rng):
    world.settings["calibrator"] = pick(rng, ["pooled", "functional", "simultaneous"])


@FEATURES.add(weight=0.25)
def other_level(world, rng):
    world.settings["alpha"] = 0.1


@FEATURES.add(weight=0.08)
def auto_backend(world, rng):
    world.settings["backend"] = "auto"


@FEATURES.add(lambda _: find_spec("uq_torch"), 0.08)
def torch_with_a_learned_scale(world, rng):
    world.settings["backend"] = "torch"


@FEATURES.add(_logged, 0.6)
def units_on_readings(world, rng):
    # No flow meter reads a temperature exactly, and a band on that would be all rounding.
    units = pick(rng, ["degC", "m3/d", "kPa"])
    world.sensor_units = "degC" if world.noise == 0 else units


@FEATURES.add(lambda world: world.places.kind == "grid" and not world.places.units, 0.4)
def units_on_coordinates(world, rng):
    world.places.units = dict.fromkeys(world.places.axes, "mm")


@FEATURES.add(lambda world: _logged(world) and world.step == "h", 0.25)
def log_in_local_time(world, rng):
    world.log_zone = pick(rng, ZONES)


@FEATURES.add(_logged, 0.3)
def names_differ_by_case(world, rng):
    world.names[:2] = ["p", "P"]


@FEATURES.add(lambda world: world.dated and not world.rounding, 0.2)
def fault_in_the_test_period(world, rng):
    world.test_fault = pick(rng, ["hot corner", "rough"])


@FEATURES.add(lambda world: world.dated and not world.test_fault, 0.1)
def short_record(world, rng):
    world.size = 200


@FEATURES.add(lambda world: not world.dated, 0.25)
def few_test_fields(world, rng):
    world.split = (68, 30, 2)
