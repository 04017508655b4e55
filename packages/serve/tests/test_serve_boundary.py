"""The service asks the sensor only what any user's program may."""

import ast
from pathlib import Path

import pytest

import uq_serve

SOURCES = sorted(Path(uq_serve.__file__).parent.rglob("*.py"))


def insides(source):
    """The members of a sensor, under the names that the service gives it, that are not public."""
    return [
        node.attr
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute)
        and ast.unparse(node.value).endswith("sensor")
        and (node.attr == "run" or node.attr.startswith("_"))
    ]


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)
def test_the_service_uses_only_the_public_sensor(path):
    assert insides(path.read_text(encoding="utf-8")) == []


def test_a_reach_into_the_sensor_is_found():
    assert insides("sensor.run.risk") == ["run"]
    assert insides("self._sensor._ledger") == ["_ledger"]
    assert insides("feed.sensor.target") == []
