"""What the user asked for, checked before anything heavy is imported."""

import tomllib
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.data.in_memory import InMemory
from uq_core.errors import InputError, suggestion
from uq_core.evaluation.requirements import Requirement
from uq_core.io.reader import reader
from uq_core.models.own.kinds import described
from uq_core.options import Options, validated
from uq_core.plugins.registry import Registry, discover, implementation
from uq_core.plugins.specs import BackendSpec, CaseSpec, ModelSpec


class Settings(BaseModel):
    """The flags of `uq run`, which are also the keys of its TOML file."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    backend: Any = "auto"  # a name, or the user's own model
    case: str
    data: Path | InMemory | None = None
    preset: Literal["quick", "default", "paper"] = "default"
    calibrator: str | None = None
    alpha: float | None = None
    delta: float | None = None
    confidence: float | None = None
    delay: int = Field(0, ge=0, le=100_000)
    alarm_rate: float = Field(0.01, gt=0, lt=1)
    outages: float | None = Field(None, ge=0, le=1)
    require: list[str] = []
    seed: int = Field(0, ge=0, lt=2**31)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    options: dict[str, Any] = {}
    out: Path | None = None
    overwrite: bool = False
    slim: bool = False


@dataclass(frozen=True)
class Plan:
    """Settings with every default filled in."""

    settings: Settings
    backend: BackendSpec
    case: CaseSpec
    backend_options: Options
    case_options: Options
    method: Method
    requirements: tuple[Requirement, ...]

    @property
    def outages(self) -> float | None:
        """The share of training windows that lose sensors, or None if the backend chooses it."""
        default = 0.0 if self.settings.preset == "paper" else self.backend.outages
        return default if self.settings.outages is None else self.settings.outages

    @property
    def learns(self) -> bool:
        """Whether the model is fitted in the run, and does not come trained."""
        return not (isinstance(self.backend, ModelSpec) and self.backend.trained)

    @property
    def may_cross(self) -> bool:
        """Whether the run can keep a model for each fold, and its promise allows for that."""
        published = self.settings.preset == "paper"
        own = isinstance(self.backend, ModelSpec)
        return not (published or own) and self.method.level.confidence is None

    def record(self) -> dict[str, Any]:
        """For the run folder, which may be shared, so paths lose their folders."""
        settings = self.settings
        data = settings.data.resolve() if isinstance(settings.data, Path) else settings.data
        own = isinstance(self.backend, ModelSpec)
        return {
            "backend": self.backend.name,
            **({"model": described(settings.backend)} if own else {}),
            "case": self.case.name,
            "data": data and data.name,
            "preset": settings.preset,
            "seed": settings.seed,
            "outages": self.outages,
            "backend_options": self.backend_options.model_dump(mode="json"),
            "case_options": self.case_options.model_dump(mode="json"),
        }

    def versions(self) -> dict[str, str]:
        """Of the packages that the run depends on."""
        packages = [spec.implementation.split(".")[0] for spec in (self.backend, self.case)]
        found = {}
        for name in dict.fromkeys(["uq_core", *packages, "numpy", *self.backend.libraries]):
            with suppress(ModuleNotFoundError):  # a module need not be named after its distribution
                found[name.replace("_", "-")] = version(name)
        return found


def gather(given: Mapping[str, Any], config: Path | None) -> Settings:
    """Merge the TOML file, if any, with the arguments that are not None, which win."""
    values: dict[str, Any] = {}
    if config is not None:
        try:
            values = tomllib.loads(reader().read_text(config))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{config} is not valid TOML: {error}.") from None
        for name in ("data", "out"):
            if isinstance(values.get(name), str):
                values[name] = config.parent / Path(values[name]).expanduser()
        if Path(str(values.get("backend"))).suffix == ".onnx":
            values["backend"] = config.parent / Path(values["backend"]).expanduser()
    arguments = {name: value for name, value in given.items() if value is not None}
    if "data" in arguments:
        arguments["data"] = as_data(arguments["data"])
    if isinstance(values.get("options"), dict):
        arguments["options"] = values["options"] | dict(arguments.get("options", {}))
    return validated(Settings, values | arguments)


def as_data(given: Any) -> Path | InMemory:
    """A path, or else the user's objects."""
    return Path(given) if isinstance(given, str | PathLike) else InMemory.of(given)


def check_data(case: CaseSpec, data: Path | InMemory | None) -> None:
    if data is not None and not case.takes_data:
        raise InputError(f"The case `{case.name}` makes its own data. Leave --data out.")
    if isinstance(data, Path) and not data.exists():
        raise InputError(f"--data names {data}, which does not exist.")
    if isinstance(data, InMemory) and case.object_reader is None:
        raise InputError(f"The case `{case.name}` reads only files. Give a path, or use `files`.")


def resolve(settings: Settings, registry: Registry) -> Plan:
    backend = registry.backend_for(settings.backend)
    case = registry.case(settings.case)
    registry.check_fit(backend, case.name, case.inputs, case.geometry)
    check_data(case, settings.data)

    alpha = case.alpha if settings.alpha is None else settings.alpha
    level = Level(alpha, settings.delta, settings.confidence)
    method = registry.method(settings.calibrator or backend.calibrator, level)

    models = {"backend": implementation(backend.options), "case": implementation(case.options)}
    preset = settings.preset
    tuning = case.tuning.get(backend.name, {})
    values = {
        "backend": {**backend.presets.get(preset, {}), **tuning.get(preset, {})},
        "case": dict(case.presets.get(preset, {})),
    }
    if "network_tuning" in models["backend"].model_fields:  # it tries others, as tuned for the case
        size = "default" if preset == "paper" else preset
        values["backend"]["network_tuning"] = {
            name: {**spec.presets.get(size, {}), **case.tuning.get(name, {}).get(size, {})}
            for name, spec in registry.backends.items()
        }
    for key, value in _dotted(settings.options, models):
        owner, name = _owner(key, models)
        values[owner][name] = value
    backend_options, case_options = (validated(models[at], values[at]) for at in models)
    requirements = tuple(map(Requirement.parse, settings.require))
    return Plan(settings, backend, case, backend_options, case_options, method, requirements)


def make_plan(given: Mapping[str, Any], config: Path | None = None) -> Plan:
    """Check the arguments of `uq.run`, by name, and fill in their defaults."""
    return resolve(gather(given, config), discover())


def _dotted(options: Mapping[str, Any], owners: Container[str]) -> Iterator[tuple[str, Any]]:
    """TOML reads `backend.rank = 3` as a table within the options."""
    for key, value in options.items():
        if key in owners and isinstance(value, dict):
            yield from ((f"{key}.{name}", item) for name, item in value.items())
        else:
            yield key, value


def _owner(key: str, models: Mapping[str, type[Options]]) -> tuple[str, str]:
    prefix, _, name = key.rpartition(".")
    owners = [
        at for at, model in models.items() if name in model.model_fields and prefix in ("", at)
    ]
    if len(owners) > 1:
        raise InputError(
            f"Both the backend and the case have an option `{name}`. Write backend.{name} or "
            f"case.{name}."
        )
    if not owners:
        known = [option for model in models.values() for option in model.model_fields]
        hint = f" Use --{name}." if name in Settings.model_fields else suggestion(name, known)
        raise InputError(f"There is no option `{key}`.{hint} Options: {', '.join(sorted(known))}.")
    return owners[0], name
