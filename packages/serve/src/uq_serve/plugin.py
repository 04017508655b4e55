"""The entry point."""

from uq_core.plugins.specs import CommandSpec, hookimpl


@hookimpl
def uq_commands() -> list[CommandSpec]:
    return [
        CommandSpec(
            name="serve",
            summary="Serve a run over HTTP, with a monitoring page",
            implementation="uq_serve.command:serve",
        )
    ]
