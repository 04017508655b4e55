"""Finding the installed plugins, and saying why one cannot be used."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from os import PathLike, fspath
from pathlib import PurePath
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from uq_core.errors import InputError, suggestion
from uq_core.plugins.specs import (
    BackendSpec,
    CalibratorSpec,
    CaseSpec,
    CommandSpec,
    Hooks,
    ModelSpec,
    Spec,
)

if TYPE_CHECKING:
    from uq_core.conformal.level import Level
    from uq_core.conformal.method import Method

# Plugins of this repository, each installed by the root package's extra of the same name.
EXTRAS = {
    "backend": ("torch", "jax"),
    "case": ("dose", "darcy", "cavity", "plasticity", "files"),
    "calibrator": (),
}

COMMAND_EXTRAS = {
    "export": "export",
    "fill": "files",
    "inspect": "files",
    "place": "files",
    "serve": "serve",
}

AnySpec = TypeVar("AnySpec", bound=Spec)


def install_command(extra: str) -> str:
    """Words that tell the user how to install one of the project's extras."""
    return f'pip install ".[{extra}]" in a clone of the uq repository'


def implementation(target: str) -> Any:
    """Import what a spec names."""
    try:
        return resolve_name(target)
    except ImportError as error:
        raise InputError(
            f"{target} cannot be imported: {error}. Reinstall its plugin with its dependencies."
        ) from error


def new_backend(spec: BackendSpec, model: Any = None) -> Any:
    """The `Backend` of a spec. That of a `ModelSpec` is made around the user's model."""
    kind = implementation(spec.implementation)
    return kind(model) if isinstance(spec, ModelSpec) else kind()


@dataclass
class Registry:
    backends: dict[str, BackendSpec] = field(default_factory=dict)
    models: dict[str, ModelSpec] = field(default_factory=dict)
    cases: dict[str, CaseSpec] = field(default_factory=dict)
    calibrators: dict[str, CalibratorSpec] = field(default_factory=dict)
    commands: dict[str, CommandSpec] = field(default_factory=dict)
    table_reader: str | None = None  # what the hook `uq_reader` named
    broken: dict[str, str] = field(default_factory=dict)  # entry point -> what went wrong

    def backend(self, name: str) -> BackendSpec:
        return self.models.get(name) or self._find("backend", self.backends, name)

    def backend_for(self, given: Any) -> BackendSpec:
        """The backend that the user names, or the one that runs the user's own model."""
        if isinstance(given, str) and (given in self.backends or not PurePath(given).suffix):
            if given in self.models:
                raise InputError(
                    f"`{given}` is a kind of model, and no backend. Give the model itself: an "
                    "object to uq.run, or a file as in --backend model.onnx."
                )
            return self.backend(given)
        for spec in self.models.values():
            if implementation(spec.accepts)(given):
                return spec
        name = fspath(given) if isinstance(given, str | PathLike) else f"a {type(given).__name__}"
        install = "" if "onnx" in self.models else f" For ONNX, run {install_command('export')}."
        raise InputError(
            f"The backend is {name}, but must be a backend's name, an object with fit and predict "
            f"(an instance, not its class), a trained function or module, or an ONNX file.{install}"
        )

    def case(self, name: str) -> CaseSpec:
        return self._find("case", self.cases, name)

    def calibrator_spec(self, name: str) -> CalibratorSpec:
        return self._find("calibrator", self.calibrators, name)

    def reader(self) -> Any:
        """The `Reader` of tables and labelled arrays."""
        if self.table_reader is None:
            problem = self.broken.get("readers", "it is not installed")
            raise InputError(
                f"This input needs the plugin `readers`, which failed to load: {problem}. "
                f"Run {install_command('readers')}."
            )
        return implementation(self.table_reader)

    def method(self, name: str, level: Level) -> Method:
        """Return the named rule at this level, if it can use all that the level asks for."""
        from uq_core.conformal.method import Method  # it imports NumPy

        spec = self.calibrator_spec(name)
        for setting in ("delta", "confidence"):
            if getattr(level, setting) is not None and not getattr(spec, f"takes_{setting}"):
                able = [s.name for s in self.calibrators.values() if getattr(s, f"takes_{setting}")]
                raise InputError(
                    f"The calibrator `{name}` has no {setting}. Leave {setting} out, or choose "
                    f"{' or '.join(able)}."
                )
        return Method(name, level, implementation(spec.implementation)())

    def check_fit(
        self, backend: BackendSpec, case: str, inputs: str | None, geometry: str | None
    ) -> None:
        """Refuse a pair that cannot work, naming the backends that can."""
        if reason := mismatch(backend, inputs, geometry):
            able = [s.name for s in self.backends.values() if not mismatch(s, inputs, geometry)]
            raise InputError(
                f"The backend `{backend.name}` cannot run the case `{case}`: {reason}. "
                f"Backends that can: {', '.join(sorted(able)) or 'none installed'}."
            )

    def _find(self, kind: str, specs: Mapping[str, AnySpec], name: str) -> AnySpec:
        if name in specs:
            return specs[name]
        if name == "onnx":
            raise InputError(f"An ONNX model needs its plugin. Run {install_command('export')}.")
        if name in self.broken:
            raise InputError(f"The plugin `{name}` failed to load: {self.broken[name]}")
        if name in EXTRAS[kind]:
            raise InputError(f"The {kind} `{name}` is not installed. Run {install_command(name)}.")
        absent = [extra for extra in EXTRAS[kind] if extra not in specs]
        more = f" To add {' or '.join(absent)}, run {install_command('NAME')}." if absent else ""
        raise InputError(
            f"There is no {kind} `{name}`.{suggestion(name, [*specs, *absent])} "
            f"Installed: {', '.join(sorted(specs)) or 'none'}.{more}"
        )


def mismatch(backend: BackendSpec, inputs: str | None, geometry: str | None) -> str | None:
    """Why the backend cannot take such data, or None if it can."""
    if inputs and inputs not in backend.inputs:
        return f"it takes {' or '.join(backend.inputs)} inputs, not {inputs} inputs"
    if geometry and geometry not in backend.geometries:
        return f"it needs fields on a {' or '.join(backend.geometries)}, not on a {geometry}"
    return None


def discover(points: Iterable[EntryPoint] | None = None) -> Registry:
    """Load each entry point apart, so that a broken one is listed and the others work."""
    registry = Registry()
    points = _installed(tuple(sys.path)) if points is None else points
    # Core goes first, so that no other plugin can take the name of a built-in.
    for point in sorted(points, key=lambda point: (point.name != "core", point.name)):
        try:
            _register(registry, point)
        except Exception as error:
            registry.broken[point.name] = f"{type(error).__name__}: {error}"
    return registry


@lru_cache(maxsize=1)
def _installed(path: tuple[str, ...]) -> Iterable[EntryPoint]:
    """Remembered for one `sys.path`, since this reads the metadata of every installed package."""
    return entry_points(group="uq")


def _register(registry: Registry, point: EntryPoint) -> None:
    manager = pluggy.PluginManager("uq")
    manager.add_hookspecs(Hooks)
    manager.register(point.load(), point.name)
    manager.check_pending()
    tables: list[tuple[dict[str, Any], Any]] = [
        (registry.backends, manager.hook.uq_backends),
        (registry.models, manager.hook.uq_models),
        (registry.cases, manager.hook.uq_cases),
        (registry.calibrators, manager.hook.uq_calibrators),
        (registry.commands, manager.hook.uq_commands),
    ]
    found = [(table, spec) for table, hook in tables for specs in hook() for spec in specs]
    for table, spec in found:
        if spec.name in table:
            raise ValueError(f"another plugin already has the name `{spec.name}`")
    for table, spec in found:
        table[spec.name] = spec
    registry.table_reader = registry.table_reader or manager.hook.uq_reader()
