"""The entry point."""

from os import PathLike
from pathlib import PurePath

from uq_core.plugins.specs import CommandSpec, ModelSpec, hookimpl


def is_onnx_file(model: object) -> bool:
    return isinstance(model, str | PathLike) and PurePath(model).suffix.lower() == ".onnx"


@hookimpl
def uq_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="onnx",
            summary="A trained model in a file, as in --backend model.onnx",
            implementation="uq_export.imported.backend:OnnxBackend",
            accepts="uq_export.plugin:is_onnx_file",
            formula="uq_export.imported.backend:formula",
            stored=True,
            libraries=("onnxruntime",),
        )
    ]


@hookimpl
def uq_commands() -> list[CommandSpec]:
    return [
        CommandSpec(
            name="export",
            summary="Write a run as one ONNX file, which needs no Python",
            implementation="uq_export.command:export",
        )
    ]
