"""From the options of `files` to placed sensors."""

from dataclasses import dataclass, replace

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
from uq_files.placing.positions import Positions, given_positions
from uq_files.sources.catalogue import Catalogue


@dataclass(frozen=True, eq=False)
class Siting:
    """The training fields, and the points that have a sensor or may get one.

    Only training rows are read: a choice that saw the others would flatter the bands.
    """

    targets: StoredField  # what is predicted
    read: StoredField  # what the sensors read, which is `targets` unless `reads` says otherwise
    training: Array
    snapshots: TrainingFields  # of `read`
    kept: Positions
    free: Array  # (points,): whether a new sensor may go there
    options: FilesOptions

    @classmethod
    def of(
        cls,
        targets: StoredField,
        read: StoredField,
        training: Array,
        catalogue: Catalogue,
        options: FilesOptions,
        time_units: str,
    ) -> "Siting":
        """Read the training fields, the positions and the candidates."""
        if len(training) < 2:
            raise InputError("The training part holds under two fields. Give more data.")
        snapshots, kept = (
            TrainingFields.of(read.fields.take(np.sort(training))),
            Positions(np.empty(0, int), None, {}),
        )
        present = np.asarray(np.isfinite(snapshots.scaling.centre).all(axis=1))
        if options.positions:
            kept = given_positions(read.geometry, present, catalogue, options, time_units)
        free = candidate_points(read.geometry, present, catalogue, options)
        free = free & snapshots.scaling.varying.any(axis=1)
        free[kept.points] = False
        return cls(targets, read, training, snapshots, kept, free, options)

    def planner(self, count: int) -> tuple[Planner, str]:
        """Prepare for up to `count` sensors in all. Also say which points they are chosen among."""
        kept, free = len(self.kept.points), int(self.free.sum())
        if count < kept:
            raise InputError(
                f"sensors is {count}, but positions already has {kept}. sensors counts those too: "
                f"for {count} more, give sensors={kept + count}."
            )
        if count > kept + free:
            where = "of the candidates" if self.options.candidates else "points"
            raise InputError(
                f"sensors is {count}, but the field varies at only {free} {where}"
                f"{f' beside the {kept} positions' * bool(kept)}."
            )
        # A sensor must report. Like the split, this looks at where values are, not at them.
        shares, steady = np.sort(self.read.reporting[self.free])[::-1], self.free
        if count > kept:
            least = min(0.95 * shares[0], shares[min(free, 3 * (count - kept) // 2) - 1])
            steady = self.free & (self.read.reporting >= least)
        among = f", among {free} candidates" * bool(self.options.candidates)
        if steady.sum() < free:
            among = f", among the {steady.sum()} points that report most often"
        own = self.read is self.targets
        predicted = (
            self.snapshots
            if own
            else TrainingFields.of(self.targets.fields.take(np.sort(self.training)))
        )
        if not predicted.scaling.varying.any():
            raise InputError("All training fields are the same, so no sensor can tell anything.")
        problem = SearchSpace(
            predicted,
            self.snapshots,
            self.targets.geometry.weights,
            np.flatnonzero(steady),
            self.kept.points,
            self._errors(count),
        )
        return Planner(problem, count, self.options.data_seed), among

    def placement(self, points: Array, how: str) -> SensorPlacement:
        """Name these points, of which the kept ones come first."""
        added, names = len(points) - len(self.kept.points), self.kept.names
        errors = {
            name: (np.r_[own, np.full(added, np.nan)], units)
            for name, (own, units) in self.kept.errors.items()
        }
        placement = SensorPlacement(self.read, points, None, how, errors)
        if names is None:
            return placement
        taken, numbers = {name.casefold() for name in names}, range(len(names), 3 * len(points))
        fresh = dict.fromkeys([*placement.names[len(names) :], *(str(at + 1) for at in numbers)])
        more = [name for name in fresh if name.casefold() not in taken][:added]
        return replace(placement, given=[*names, *more])

    def _errors(self, count: int) -> Array:
        """(points, channels): the size of a reading's error, noise and offset together.

        New sensors have no order yet, so each counts as the least exact of them.
        """
        kept, usual = self.kept.points, DEFAULT_NOISE * self.snapshots.scaling.spread
        points = np.r_[kept, np.flatnonzero(self.free)[: count - len(kept)]]
        stated, sizes = stated_errors(self.placement(points, ""), self.options), []
        for name, unstated in (("noise", usual), ("offset", 0)):
            new = np.fmax.reduce(stated[name][len(kept) :], axis=0, initial=np.nan)
            values = np.tile(new, (len(usual), 1))
            values[kept] = stated[name][: len(kept)]
            sizes.append(np.where(np.isnan(values), unstated, values))
        return np.hypot(*sizes)


def place_sensors(site: Siting) -> SensorPlacement:
    """Put sensors at the given positions, and add the best ones until there are `sensors`."""
    count, kept = site.options.sensors, site.kept.points
    if count is None or count == len(kept):
        return site.placement(kept, "nearest to the given positions")
    planner, among = site.planner(count)
    points, rule = planner.layout(count, site.options.survive_loss)
    beside = f"the first {len(kept)} as given and the rest " * bool(len(kept))
    return site.placement(points, f"{beside}chosen by {rule} on the training part{among}")


def read_targets(
    targets: StoredField, axes: AxisRoles, catalogue: Catalogue, options: FilesOptions
) -> StoredField:
    """Open the arrays that the sensors read, on the field's rows and points."""
    if not options.reads:
        return targets
    # Read beside the field, they are checked to share its axes, and get the same roles.
    both = options.model_copy(update={"field": (*options.field, *options.reads)})
    axes = find_axes(catalogue, both, [])
    axes = replace(axes, arrays=axes.arrays[len(options.field) :])
    return open_field(axes, tuple(filter(None, (axes.sample, axes.time))), catalogue, options)
