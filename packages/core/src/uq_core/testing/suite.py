"""Which checks a name stands for."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from inspect import isfunction
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from uq_core.errors import InputError, suggestion
from uq_core.options import Options, validated
from uq_core.plugins.registry import EXTRAS, Registry, discover, implementation, install_command
from uq_core.plugins.specs import BackendSpec, CalibratorSpec, CaseSpec
from uq_core.testing import backends, calibrators, cases, declarations
from uq_core.testing.check import CannotCheck, Check, CheckFailure, require
from uq_core.testing.own_models import model_checks

Checkable: TypeAlias = BackendSpec | CaseSpec | CalibratorSpec


def checks(
    plugin: Any,
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
    points: Iterable[EntryPoint] | None = None,
) -> list[Check]:
    """Return the checks of a backend, a case, a calibrator, a whole entry point, or your model.

    Checks from one call share their fitted models and loaded data.

    Args:
        plugin: a name, or a spec that need not be installed. Or your own model, as `uq.run` takes
            it. A trained one needs `data` and `options`, as for the case `files`.
        data: as `--data` gives it to `uq run`.
        options: as `--set` gives them, on top of the `quick` preset.
        points: the entry points to search, if not the installed ones.
    """
    points = list(entry_points(group="uq") if points is None else points)
    registry = discover(points)
    if not isinstance(plugin, Checkable) and (
        not isinstance(plugin, str) or plugin.lower().endswith(".onnx")
    ):
        return model_checks(plugin, data, options)
    found: list[Check] = []
    if not isinstance(plugin, str):
        specs = [plugin]
    elif plugin in registry.broken:
        problem = f"The entry point failed to load: {registry.broken[plugin]}"
        return [Check(f"plugin {plugin}", "entry_point_loads", partial(require, False, problem))]
    else:
        specs = []
        for point in (point for point in points if point.name not in registry.broken):
            own = [s for s in _specs(discover([point])) if plugin in (point.name, s.name)]
            if own or point.name == plugin:
                light = partial(declarations.entry_point_is_light, point)
                found.append(Check(f"plugin {point.name}", "entry_point_is_light", light))
            specs += own
        if not found:
            raise _unknown(plugin, registry)

    path = None if data is None else Path(data)
    given = dict(options or {})
    _check_arguments(specs, path, given)
    for spec in specs:
        found += _checks_of(spec, registry, path, given)
    return found


def check_plugin(
    plugin: Any,
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Run all of `checks(...)`, and raise one `CheckFailure` that lists those that fail."""
    outcomes = [(check, check.problem()) for check in checks(plugin, data=data, options=options)]
    failures = [f"{check}: {problem}" for check, problem in outcomes if problem is not None]
    if failures:
        raise CheckFailure("\n".join(failures))


def _specs(registry: Registry) -> list[Checkable]:
    return [*registry.backends.values(), *registry.cases.values(), *registry.calibrators.values()]


def _unknown(name: str, registry: Registry) -> InputError:
    if any(name in extras for extras in EXTRAS.values()):
        return InputError(f"The plugin `{name}` is not installed. Run {install_command(name)}.")
    known = sorted({spec.name for spec in _specs(registry)})
    return InputError(
        f"There is no plugin `{name}`.{suggestion(name, known)} Installed: {', '.join(known)}."
    )


def _check_arguments(specs: list[Checkable], data: Path | None, given: dict[str, Any]) -> None:
    if data is not None and not any(isinstance(s, CaseSpec) and s.takes_data for s in specs):
        raise InputError("Nothing checked here takes data. Leave --data out.")
    if data is not None and not data.exists():
        raise InputError(f"--data names {data}, which does not exist.")
    if given:
        adjustable = [spec for spec in specs if not isinstance(spec, CalibratorSpec)]
        known = [name for spec in adjustable for name in implementation(spec.options).model_fields]
        for key in given.keys() - known:
            raise InputError(
                f"There is no option `{key}`.{suggestion(key, known)} "
                f"Options: {', '.join(sorted(known)) or 'none'}."
            )


def _quick_options(spec: BackendSpec | CaseSpec, given: dict[str, Any]) -> Options:
    model = implementation(spec.options)
    own = {key: value for key, value in given.items() if key in model.model_fields}
    try:
        return validated(model, {**spec.presets.get("quick", {}), **own})
    except InputError as error:
        raise (CannotCheck if own else CheckFailure)(str(error)) from None


def _public_functions(module: ModuleType) -> list[Callable[..., None]]:
    """Those that the module itself defines, in the order of its text."""
    own = (f for f in vars(module).values() if isfunction(f) and f.__module__ == module.__name__)
    return [f for f in own if not f.__name__.startswith("_")]


def _checks_of(
    spec: Checkable, registry: Registry, data: Path | None, given: dict[str, Any]
) -> list[Check]:
    def bound(kind: str, functions: Iterable[Callable[..., None]], *subject: Any) -> list[Check]:
        return [Check(f"{kind} {spec.name}", f.__name__, partial(f, *subject)) for f in functions]

    if isinstance(spec, CalibratorSpec):
        functions = _public_functions(calibrators)
        if not spec.takes_confidence:
            functions.remove(calibrators.keeps_its_promise_with_confidence)
        return bound("calibrator", functions, spec)
    options = partial(_quick_options, spec, given)
    if isinstance(spec, CaseSpec):
        loader = cases.Loader(spec, options, data if spec.takes_data else None)
        declared = bound("case", [declarations.presets_are_valid], spec, registry)
        return declared + bound("case", _public_functions(cases), loader)
    return [
        *bound("backend", [declarations.presets_are_valid], spec, registry),
        *bound("backend", [declarations.options_import_no_framework], spec),
        *bound("backend", _public_functions(backends), backends.Bench(spec, options)),
    ]
