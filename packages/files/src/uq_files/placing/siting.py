"""From the options of `files` to placed sensors."""

from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_files.field.roles import AxisRoles, find_axes
from uq_files.field.stored import StoredField, open_field
from uq_files.options import FilesOptions
from uq_files.placing.allowed_points import candidate_points
from uq_files.placing.instruments import DEFAULT_NOISE, stated_errors
from uq_files.placing.placement import SensorPlacement
from uq_files.placing.planner import Planner, SearchSpace, TrainingFields
from uq_files.placing.positions import given_positions
from uq_files.sources.catalogue import Catalogue


class Siting:
    """The training fields, and the points that have a sensor or may get one.

    Only training rows are read: a choice that saw the others would flatter the bands.
    """

    def __init__(
        self,
        targets: StoredField,
        training: Array,
        axes: AxisRoles,
        catalogue: Catalogue,
        options: FilesOptions,
    ) -> None:
        self.options = options
        self.targets = targets  # what is predicted
        self.read = read = _open_reads(catalogue, options) if options.reads else targets
        if len(training) < 2:
            raise InputError("The training part holds under two fields. Give more data.")
        self.rows = np.sort(training)
        self.training = TrainingFields.of(read.fields.take(self.rows))
        present = np.asarray(np.isfinite(self.training.scaling.centre).all(axis=1))
        self.kept = SensorPlacement(read, np.empty(0, int), None, "", {})
        if options.positions:
            self.kept = given_positions(read, present, catalogue, options, axes.time_units)
        allowed = candidate_points(read.geometry, present, catalogue, options)
        self.free = allowed & self.training.scaling.varying.any(axis=1)  # for a new sensor
        self.free[self.kept.points] = False

    def planner(self, count: int) -> tuple[Planner, str]:
        """Prepare for up to `count` sensors in all. Also say which points they are chosen among."""
        kept = len(self.kept.points)
        free = int(self.free.sum())
        if count < kept:
            raise InputError(
                f"sensors is {count}, but positions already has {kept}. sensors counts those too: "
                f"for {count} more, give sensors={kept + count}."
            )
        if count > kept + free:
            where = "of the candidates" if self.options.candidates else "points"
            where += f" beside the {kept} positions" if kept else ""
            raise InputError(f"sensors is {count}, but the field varies at only {free} {where}.")
        # A sensor must report. Like the split, this looks at where values are, not at them.
        steady = self.free
        if count > kept:
            shares = np.sort(self.read.reporting[self.free])[::-1]
            least = min(0.95 * shares[0], shares[min(free, 3 * (count - kept) // 2) - 1])
            steady = self.free & (self.read.reporting >= least)
        among = f", among {free} candidates" if self.options.candidates else ""
        if steady.sum() < free:
            among = f", among the {steady.sum()} points that report most often"
        predicted = self.training
        if self.read is not self.targets:
            predicted = TrainingFields.of(self.targets.fields.take(self.rows))
        if not predicted.scaling.varying.any():
            raise InputError("All training fields are the same, so no sensor can tell anything.")
        space = SearchSpace(
            predicted,
            self.training,
            self.targets.geometry.weights,
            np.flatnonzero(steady),
            self.kept.points,
            self._errors(count),
        )
        return Planner(space, count, self.options.data_seed), among

    def placement(self, points: Array, how: str) -> SensorPlacement:
        """Name these points, of which the kept ones come first."""
        added = len(points) - len(self.kept.points)
        errors = {
            name: (np.r_[own, np.full(added, np.nan)], units)
            for name, (own, units) in self.kept.errors.items()
        }
        placement = SensorPlacement(self.read, points, None, how, errors)
        if (names := self.kept.given) is None:
            return placement
        taken = {name.casefold() for name in names}
        numbers = map(str, range(len(names) + 1, 3 * len(points) + 1))
        fresh = dict.fromkeys([*placement.names[len(names) :], *numbers])
        more = [name for name in fresh if name.casefold() not in taken][:added]
        return replace(placement, given=[*names, *more])

    def _errors(self, count: int) -> Array:
        """(points, channels): the size of a reading's error, noise and offset together.

        New sensors have no order yet, so each counts as the least exact of them.
        """
        kept = self.kept.points
        usual = DEFAULT_NOISE * self.training.scaling.spread
        points = np.r_[kept, np.flatnonzero(self.free)[: count - len(kept)]]
        stated = stated_errors(self.placement(points, ""), self.options)
        sizes = []
        for name, unstated in (("noise", usual), ("offset", 0)):
            new = np.fmax.reduce(stated[name][len(kept) :], axis=0, initial=np.nan)
            values = np.tile(new, (len(usual), 1))
            values[kept] = stated[name][: len(kept)]
            sizes.append(np.where(np.isnan(values), unstated, values))
        return np.hypot(*sizes)


def place_sensors(siting: Siting) -> SensorPlacement:
    """Put sensors at the given positions, and add the best ones until there are `sensors`."""
    kept = len(siting.kept.points)
    count = siting.options.placed or kept
    if count == kept:
        return siting.kept
    planner, among = siting.planner(count)
    points, rule = planner.choose(count, siting.options.survive_loss)
    beside = f"the first {kept} as given and the rest " if kept else ""
    return siting.placement(points, f"{beside}chosen by {rule} on the training part{among}")


def _open_reads(catalogue: Catalogue, options: FilesOptions) -> StoredField:
    """Open the arrays that the sensors read, on the field's rows and points."""
    # Read beside the field, they are checked to share its axes, and get the same roles.
    both = options.model_copy(update={"field": (*options.field, *options.reads)})
    axes = find_axes(catalogue, both)
    axes = replace(axes, arrays=axes.arrays[len(options.field) :])
    return open_field(axes, tuple(filter(None, (axes.sample, axes.time))), catalogue, options)
