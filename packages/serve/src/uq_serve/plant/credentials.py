"""Who the service is to a plant, and whom it trusts. These never come from the command line."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from uq_core.errors import InputError

_PROTOCOLS = ("mqtt", "opcua")
_FILES = ("trust", "certificate", "key")
_LARGEST_FILE = 2**16


@dataclass(frozen=True)
class Credentials:
    """Each is named after its protocol, as UQ_MQTT_PASSWORD and UQ_OPCUA_TRUST are."""

    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    trust: Path | None = None  # a broker's certificate authority, or a server's own certificate
    certificate: Path | None = None  # the service's own
    key: Path | None = None
    client_id: str = ""

    @classmethod
    def read(cls, protocol: str, file: Path | None) -> "Credentials":
        """A file of NAME=VALUE lines wins over the environment. Its paths start at its folder."""
        stated = {} if file is None else _settings_in(file)
        found: dict[str, Any] = {}
        for own in fields(cls):
            name = variable(protocol, own.name)
            if value := stated.get(name, os.environ.get(name)):
                folder = file.parent if file and name in stated else Path()
                found[own.name] = folder / value if own.name in _FILES else value
        for given, needed in (
            ("password", "username"),
            ("key", "certificate"),
            ("certificate", "key"),
        ):
            if given in found and needed not in found:
                raise InputError(
                    f"{variable(protocol, given)} is set, so set {variable(protocol, needed)} too."
                )
        return cls(**found)


def variable(protocol: str, setting: str) -> str:
    """The name of a setting, in the environment or in the file."""
    return f"UQ_{protocol}_{setting}".upper()


def _settings_in(file: Path) -> dict[str, str]:
    """No error repeats a line, which may hold a password."""
    known = [variable(protocol, own.name) for protocol in _PROTOCOLS for own in fields(Credentials)]
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        lines = [line.strip() for line in text.read(_LARGEST_FILE).split("\n")]
    found = {}
    for number, line in enumerate(lines, start=1):
        if not line or line.startswith("#"):
            continue
        name, equals, value = (part.strip() for part in line.partition("="))
        if not equals or name not in known:
            raise InputError(
                f"Line {number} of {file} must be NAME=VALUE, with one of the names "
                f"{', '.join(known)}."
            )
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        found[name] = value[1:-1] if quoted else value
    return found
