"""The public modules are those in the import contract. Their names are documented, and true."""

import doctest
import inspect
import pkgutil
import re
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def public_modules():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    contract = next(c for c in settings["contracts"] if "public modules" in c["name"])
    yield "uq_core"
    yield "uq_readers"
    for entry in contract["ignored_imports"]:
        package, star, _ = entry.removeprefix("** -> ").partition(".*")
        if star:
            found = pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
            yield from (module.name for module in found)
        else:
            yield package


def modules_with_examples():
    for source in ROOT.glob("packages/*/src"):
        for path in sorted(source.rglob("*.py")):
            if ">>> " in path.read_text(encoding="utf-8"):
                parts = path.relative_to(source).with_suffix("").parts
                yield ".".join(parts).removesuffix(".__init__")


def undocumented(module):
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        value = getattr(module, name)
        if name.startswith("_") or not (inspect.isclass(value) or inspect.isfunction(value)):
            continue
        # A dataclass without a docstring gets its signature as one.
        if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):
            yield name
        for member, method in vars(value).items() if inspect.isclass(value) else ():
            is_code = inspect.isroutine(method) or isinstance(method, property)
            if is_code and not member.startswith("_"):
                yield from [] if inspect.getdoc(getattr(value, member)) else [f"{name}.{member}"]


def test_the_reference_has_every_public_module_and_no_other_of_core():
    listed = re.findall(
        r"^::: (uq_(?:core|readers)\S*)", (ROOT / "docs/api.md").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(public_modules())


@pytest.mark.parametrize("name", list(public_modules()))
def test_each_public_class_and_function_has_a_docstring(name):
    assert list(undocumented(import_module(name))) == []


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_in_docstrings_run(name, tmp_path, monkeypatch):
    package = name.partition(".")[0]
    if find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(import_module(name), optionflags=flags)
    assert (failed, attempted > 0) == (0, True)
