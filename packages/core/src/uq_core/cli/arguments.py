"""Arguments that several commands share."""

from collections.abc import Iterable

from uq_core.errors import InputError


def parse_options(entries: Iterable[str] | None) -> dict[str, str]:
    """Turn the `KEY=VALUE` texts of `--set` into a dictionary."""
    options = {}
    for entry in entries or ():
        key, equals, value = entry.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as epochs=10, but got '{entry}'.")
        options[key.strip()] = value.strip()
    return options
