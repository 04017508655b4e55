"""Choosing a kernel by the likelihood of the readings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.models.kriging.kernel import Kernel
from uq_core.models.kriging.reporting import Reporting
from uq_core.runtime import serial_scipy

# Each step has its own amplitude, which is as uncertain as if so many readings had shown it.
PRIOR_READINGS = 5.0
_GROUP = 160
_MOST_GROUPS = 24
_THINNING = 8
_TRIAL_GROUPS = 3
_DENSE = 0.1  # a spacing, in features


@dataclass(frozen=True, eq=False)
class Group:
    """Sites whose readings are judged together, and apart from all others."""

    places: Array  # (sites, features)
    values: Array  # (steps, sites), with NaN at gaps
    noise: Array | float = 0.0  # (sites,) variances beside the nugget


def groups_of(places: Array, axes: int) -> Iterator[Array]:
    """Yield numbers of sites. A large set gives patches at every spacing, up to its extent."""
    from scipy.spatial import KDTree

    if len(places) <= 2 * _GROUP:
        yield np.arange(len(places))
        return
    rng = np.random.default_rng(0)
    sites = rng.permutation(len(places))
    levels = max(1, int(np.log(len(places) / _GROUP) / np.log(_THINNING)) + 1)
    for level in range(levels):
        some = sites[: len(sites) // _THINNING**level]
        count = min(_MOST_GROUPS // levels, -(-len(some) // _GROUP))
        positions = places[some, :axes]
        yield from some[KDTree(positions).query(positions[:count], _GROUP)[1]]
    yield sites[-_GROUP:]


@serial_scipy()
def likeliest(groups: Sequence[Group], axes: int, start: Kernel | None = None) -> Kernel:
    """The kernel of highest posterior, for values of about unit spread."""
    from scipy.optimize import minimize

    prior, deviations = Kernel.prior(axes, groups[0].places.shape[1])
    count = sum(np.count_nonzero(~np.isnan(group.values)) for group in groups)

    def loss(parameters: Array) -> tuple[float, Array]:
        away = (parameters - prior.parameters) / deviations
        total = away @ away / 2
        gradient = away / deviations
        for group in groups:
            own, slope = misfit(replace(prior, parameters=parameters), group)
            total += own
            gradient += slope
        return total / count, gradient / count

    # Dense sites, such as pixels, can show a field that is smooth only from one to the next. No
    # descent from the prior finds that, and the band is then too narrow at the edge of a hole.
    if start is None and (spacing := spacing_of(groups[0].places[:, :axes])) < _DENSE:
        few = [groups[at] for at in evenly(len(groups), _TRIAL_GROUPS)]
        trials = (likeliest(few, axes, own) for own in (prior, prior.smooth_within(spacing)))
        start = min(trials, key=lambda own: loss(own.parameters)[0])
    first = (start or prior).parameters
    # These only keep the covariance within what floats can factorise.
    bounds = prior.parameters[:, None] + np.outer(np.maximum(deviations, 1), [-6, 4])
    bounds[:, 1] = np.maximum(bounds[:, 1], first + 1)  # a start may be shorter than they allow
    limits = {"maxiter": 60, "ftol": 1e-5, "gtol": 1e-5}
    found = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
    return replace(prior, parameters=found.x)


def spacing_of(positions: Array) -> float:
    """From a usual site to its third neighbour, and at most the features' unit."""
    from scipy.spatial import KDTree

    distinct = np.unique(positions, axis=0)
    return float(min(np.median(KDTree(distinct).query(distinct, [4])[0]), 1.0))


def misfit(kernel: Kernel, group: Group) -> tuple[float, Array]:
    """Minus the log likelihood of a Student-t process, and its gradient."""
    covariance, gradient = kernel.with_gradient(group.places)
    covariance[np.diag_indices_from(covariance)] += group.noise
    known = ~np.isnan(group.values)
    reporting = Reporting(covariance, known)
    solved = reporting.solve(group.values)
    squares = PRIOR_READINGS + np.nansum(solved * group.values, axis=1)
    counts = PRIOR_READINGS + known.sum(axis=1)
    total = reporting.log_determinants().sum() + counts @ np.log(squares)
    outer = reporting.summed(np.ones(len(known))) - (solved.T * (counts / squares)) @ solved
    return float(total / 2), gradient(outer / 2)
