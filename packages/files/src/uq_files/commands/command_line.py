"""What both commands take from a command line, and print as one."""

import shlex
from pathlib import Path
from typing import Any

from uq_core.errors import InputError
from uq_core.workflows import Plan, make_plan


def plan_of(path: Path, backend: str, flags: dict[str, Any], options: dict[str, str]) -> Plan:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    given = {"backend": backend, "case": "files", "data": path, "options": options}
    return make_plan(given | flags)


def run_command(flags: dict[str, Any], options: dict[str, Any]) -> str:
    words = [f for name, value in flags.items() if value is not None for f in (f"--{name}", value)]
    words += [word for name, value in options.items() for word in ("--set", f"{name}={value}")]
    return shlex.join(["uq", "run", *map(str, words)])


def printable(text: str) -> str:
    """Names in a file must not reach the terminal as control codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
