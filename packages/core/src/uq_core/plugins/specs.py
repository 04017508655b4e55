"""Light descriptions of plugins. A text such as `package.module:name` is imported only on use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import pluggy

hookimpl = pluggy.HookimplMarker("uq")
hookspec = pluggy.HookspecMarker("uq")

PRESETS = ("quick", "default", "paper")

Presets: TypeAlias = Mapping[str, Mapping[str, Any]]
"""For each preset, the options that differ from their defaults."""


@dataclass(frozen=True, kw_only=True)
class BackendSpec:
    """A kind of model, which `--backend NAME` chooses."""

    name: str
    summary: str
    implementation: str  # a `Backend` class
    options: str  # an `Options` class, whose module imports nothing heavy
    inputs: tuple[str, ...] = ("history", "field")
    geometries: tuple[str, ...] = ("grid", "mesh")
    calibrator: str = "pointwise"  # used unless the user names another
    presets: Presets = field(default_factory=dict)
    published_rule: str | None = None  # the source's own band, reported by the `paper` preset
    # The share of training windows that lose sensors, unless the user says. None leaves it to
    # the backend, which then finds `FitContext.with_outages` set.
    outages: float | None = 0.4
    formula: str | None = None  # a `Formula` of its models, without which they cannot be exported
    designs: str | None = None  # a `DesignBackend` class, if it learns from design studies
    libraries: tuple[str, ...] = ()  # distributions whose versions a run records


@dataclass(frozen=True, kw_only=True)
class ModelSpec(BackendSpec):
    """A backend around a model that the user brings, as an object or as a file's path.

    Its class takes that model, or when a run is opened, the `model` of `uq.load`.
    """

    accepts: str  # a function that says whether a model is of this kind
    trained: bool = True  # it is not fitted here, so it takes and gives physical units
    stored: bool = False  # a run holds it, and is opened without it
    options: str = "uq_core.options:Options"
    outages: float | None = 0


@dataclass(frozen=True, kw_only=True)
class CaseSpec:
    """A source of samples, which `--case NAME` chooses."""

    name: str
    summary: str
    implementation: str  # a `Case` function
    options: str  # an `Options` class
    inputs: str | None  # "history" or "field"; None where the user's data decides
    geometry: str | None  # "grid" or "mesh"; None likewise
    alpha: float = 0.05  # used unless the user gives another
    takes_data: bool = False  # whether `--data` means anything
    # For the case's own format: a function from a path to an array or a table, or to a function
    # that takes the run's `Layout` and gives one.
    reader: str | None = None
    # If the case takes data in memory: a function from `InMemory` readings and the run's `Layout`
    # to an array or a table.
    object_reader: str | None = None
    # A function from a path and the run's geometry to that geometry with the file's positions.
    mesh_reader: str | None = None
    # If it may give a `Study`: a function from new designs to their `DesignSource`s.
    design_reader: str | None = None
    network_reader: str | None = None  # a `NetworkReader` class, if the case may give a `Network`
    presets: Presets = field(default_factory=dict)
    tuning: Mapping[str, Presets] = field(default_factory=dict)  # backend name -> its options


@dataclass(frozen=True, kw_only=True)
class CalibratorSpec:
    """A conformal rule, which `--calibrator NAME` chooses."""

    name: str
    summary: str
    implementation: str  # a `ConformalCalibrator` class
    takes_delta: bool = False
    takes_confidence: bool = False


@dataclass(frozen=True, kw_only=True)
class CommandSpec:
    """A further command, which runs as `uq NAME`."""

    name: str
    summary: str
    implementation: str  # a function that Typer can call, whose module imports nothing heavy


Spec: TypeAlias = BackendSpec | CaseSpec | CalibratorSpec | CommandSpec


class Hooks(Protocol):
    """A module in the entry-point group `uq` implements any of these, marked with `hookimpl`."""

    @hookspec
    def uq_backends(self) -> list[BackendSpec]:
        """Return the backends that this plugin adds."""

    @hookspec
    def uq_models(self) -> list[ModelSpec]:
        """Return the kinds of users' own models that this plugin can run."""

    @hookspec
    def uq_cases(self) -> list[CaseSpec]:
        """Return the cases that this plugin adds."""

    @hookspec
    def uq_calibrators(self) -> list[CalibratorSpec]:
        """Return the calibrators that this plugin adds."""

    @hookspec
    def uq_commands(self) -> list[CommandSpec]:
        """Return the commands that this plugin adds."""

    @hookspec(firstresult=True)
    def uq_reader(self) -> str | None:
        """Name a `Reader` of tables and labelled arrays. The first plugin that does is used."""
