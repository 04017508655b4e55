"""The entry point."""

from uq_core.plugins.specs import hookimpl


@hookimpl
def uq_reader() -> str:
    return "uq_readers"
