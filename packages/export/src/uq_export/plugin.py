"""The entry point."""

from uq_core.plugins.specs import CommandSpec, hookimpl


@hookimpl
def uq_commands() -> list[CommandSpec]:
    return [
        CommandSpec(
            name="export",
            summary="Write a run as one ONNX file, which needs no Python",
            implementation="uq_export.command:export",
        )
    ]
