"""Teaches griffe, which reads the sources for the API reference, two habits of this code."""

import ast
import re
from pathlib import Path

import griffe


class LazyExports(griffe.Extension):
    """A package's public names are those that its `__init__.pyi` imports."""

    def on_module_members(self, *, mod, **_):
        stub = Path(mod.filepath).with_suffix(".pyi")
        if not stub.is_file():
            return
        mod.exports = []
        for line in ast.parse(stub.read_text(encoding="utf-8")).body:
            for name in (alias.name for alias in line.names):
                mod.set_member(name, griffe.Alias(name, f"{mod.path}.{line.module}.{name}"))
                mod.exports.append(name)


class FieldComments(griffe.Extension):
    """A field is described by the comment that ends its line, or by those just above it."""

    def on_attribute_instance(self, *, attr, agent, **_):
        lines = agent.code.splitlines()
        comments = re.findall(r"  # (?!type:|noqa)(.*)", lines[attr.endlineno - 1])
        for line in reversed(lines[: attr.lineno - 1]):
            if not line.lstrip().startswith("# "):
                break
            comments.insert(0, line.lstrip("# "))
        if comments and attr.docstring is None:
            attr.docstring = griffe.Docstring(" ".join(comments), parent=attr)
