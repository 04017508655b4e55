"""Whether a plan suits a design study. All of it is checked before any training."""

from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.data.designs import Study
from uq_core.errors import InputError
from uq_core.plugins.registry import discover, implementation
from uq_core.protocols import DesignBackend
from uq_core.workflows.settings import Plan

CALIBRATORS = ("pooled", "functional", "simultaneous")
_LEAST_TRAINING = 5


def design_backend(plan: Plan) -> DesignBackend:
    if plan.backend.designs is None:
        raise InputError(
            f"Each sample has its own shape, but the backend `{plan.backend.name}` needs fixed "
            "points. Leave --backend out, or use --backend torch."
        )
    return implementation(plan.backend.designs)()


def learns_shapes(plan: Plan) -> bool:
    """Whether the plan's backend could take a study, with what is installed."""
    try:
        design_backend(plan)
    except InputError:
        return False
    return True


def study_method(plan: Plan) -> Method:
    """The backend's usual rule is for fixed points."""
    return discover().method(plan.settings.calibrator or "pooled", plan.method.level)


def check_method(method: Method, designs: int, channels: int, crossed: bool) -> None:
    """`designs` is the number that calibrate."""
    if method.name not in CALIBRATORS:
        raise InputError(
            f"The calibrator is `{method.name}`, but a point has no identity from one design to "
            f"the next. Leave --calibrator out, or use {', '.join(CALIBRATORS)}."
        )
    if crossed and method.level.confidence is not None:
        raise InputError(
            "--confidence needs a split, but this run is cross-validated. Leave it out."
        )
    # Where designs are crossed, each is tested against the others.
    for needed in (method, discover().method("pooled", Level(method.level.alpha))):
        needed.require(designs - crossed, channels)


def check_study(plan: Plan, study: Study) -> None:
    design_backend(plan)
    split = study.split
    rows = [split.calibration, *([split.train, split.test] if split.crossed else [])]
    designs = len({group for part in rows for group in study.groups[part].tolist()})
    check_method(study_method(plan), designs, len(study.layout.channels), split.crossed)
    if not (split.crossed or len(split.test)) or len(split.train) < _LEAST_TRAINING:
        raise InputError(
            f"The split leaves {len(split.train)} designs to train and {len(split.test)} to test, "
            f"but {_LEAST_TRAINING} and 1 are needed. Give more designs, or leave the split out."
        )
