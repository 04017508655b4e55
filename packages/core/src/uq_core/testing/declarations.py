"""Checks of what a plugin declares, before any of it runs."""

import os
import subprocess
import sys
from importlib.metadata import EntryPoint

from uq_core.errors import InputError
from uq_core.options import Options, validated
from uq_core.plugins.registry import Registry, implementation
from uq_core.plugins.specs import PRESETS, BackendSpec, CaseSpec, Presets
from uq_core.testing.check import CheckFailure, require

FRAMEWORKS = {"torch", "jax", "flax", "tensorflow", "keras", "sklearn", "numba"}
HEAVY = FRAMEWORKS | {"numpy", "scipy", "pandas", "xarray", "matplotlib", "h5py"}

_LIST_COMMANDS = """
from importlib.metadata import EntryPoint
from uq_core.plugins.registry import discover, implementation
for command in discover([EntryPoint("checked", sys.argv[1], "uq")]).commands.values():
    implementation(command.implementation)
"""


def entry_point_is_light(point: EntryPoint) -> None:
    heavy = _imported_by(_LIST_COMMANDS, point.value) & HEAVY
    require(
        not heavy,
        f"Loading {point.value} and its commands imports {', '.join(sorted(heavy))}, which slows "
        "every `uq` command. Name heavy modules in the specs, as text.",
    )


def options_import_no_framework(spec: BackendSpec) -> None:
    code = "import pkgutil; pkgutil.resolve_name(sys.argv[1])"
    heavy = _imported_by(code, spec.options) & FRAMEWORKS
    require(
        not heavy,
        f"{spec.options} imports {', '.join(sorted(heavy))}, so a mistyped option is reported "
        "late. Give the options a module of their own.",
    )


def presets_are_valid(spec: BackendSpec | CaseSpec, registry: Registry) -> None:
    _validate("", spec.options, spec.presets, {})
    if isinstance(spec, CaseSpec):
        for name in spec.tuning.keys() & registry.backends.keys():
            backend = registry.backends[name]
            _validate(f" for `{name}`", backend.options, spec.tuning[name], backend.presets)


def _validate(whose: str, target: str, presets: Presets, beneath: Presets) -> None:
    model = implementation(target)
    require(issubclass(model, Options), f"{target} must derive from uq_core.options.Options.")
    for name in dict.fromkeys([*presets, *PRESETS]):
        require(name in PRESETS, f"The preset `{name}`{whose} is not one of {', '.join(PRESETS)}.")
        try:
            validated(model, {**beneath.get(name, {}), **presets.get(name, {})})
        except InputError as error:
            raise CheckFailure(f"The preset `{name}`{whose} is not valid. {error}") from None


def _imported_by(code: str, argument: str) -> set[str]:
    """The modules that the code imports in a new interpreter."""
    done = subprocess.run(
        [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)", argument],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=False,
    )
    require(done.returncode == 0, f"{argument} cannot be imported by itself: {done.stderr[-300:]}")
    return set(done.stdout.splitlines()[-1].split())
