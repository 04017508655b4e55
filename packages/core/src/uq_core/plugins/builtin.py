"""Core's own plugins. They use the same hooks as any other."""

from uq_core.plugins.specs import BackendSpec, CalibratorSpec, CommandSpec, ModelSpec, hookimpl


@hookimpl
def uq_backends() -> list[BackendSpec]:
    return [
        BackendSpec(
            name="auto",
            summary="The default: blends linear and kernel models, or takes a better network",
            implementation="uq_core.models.auto.backend:AutoBackend",
            options="uq_core.models.auto.options:AutoOptions",
            formula="uq_core.models.auto.networks:formula",
            designs="uq_core.models.auto.designs:AutoDesigns",
            presets={"quick": {"network": "none", "design_steps": 300}},
            outages=None,  # its blend needs none, and its network takes that backend's own share
        ),
        BackendSpec(
            name="pod",
            summary="POD and ridge regression in NumPy; every run's baseline",
            implementation="uq_core.models.pod:PodBackend",
            options="uq_core.models.pod:PodOptions",
            formula="uq_core.models.formulas:as_predicted",
            outages=0,  # a linear model is already at its best on filled-in readings
        ),
    ]


@hookimpl
def uq_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="estimator",
            summary="An object with scikit-learn's fit and predict, given to uq.run",
            implementation="uq_core.models.own.estimator:EstimatorBackend",
            accepts="uq_core.models.own.kinds:is_estimator",
            trained=False,
        ),
        ModelSpec(
            name="trained",
            summary="A trained function or torch module, given to uq.run",
            implementation="uq_core.models.own.trained:TrainedBackend",
            accepts="uq_core.models.own.kinds:is_trained",
        ),
    ]


@hookimpl
def uq_calibrators() -> list[CalibratorSpec]:
    return [
        CalibratorSpec(
            name="pointwise",
            summary="Each point is covered with probability 1 - alpha (CMCO)",
            implementation="uq_core.conformal.pointwise:Pointwise",
            takes_confidence=True,
        ),
        CalibratorSpec(
            name="pooled",
            summary="On average, 1 - alpha of a field is covered",
            implementation="uq_core.conformal.pooled:Pooled",
        ),
        CalibratorSpec(
            name="functional",
            summary="With probability 1 - delta, 1 - alpha of a field is covered (UQNO)",
            implementation="uq_core.conformal.functional:Functional",
            takes_delta=True,
            takes_confidence=True,
        ),
        CalibratorSpec(
            name="simultaneous",
            summary="With probability 1 - alpha, all of a field is covered",
            implementation="uq_core.conformal.simultaneous:Simultaneous",
        ),
    ]


@hookimpl
def uq_commands() -> list[CommandSpec]:
    return [
        CommandSpec(
            name="check",
            summary="Check that a plugin keeps its contract",
            implementation="uq_core.cli.check:check",
        )
    ]
