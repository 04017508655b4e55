"""`uq check`. Every command imports this module, so the kit is imported only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from uq_core.cli.arguments import parse_options


def check(
    name: Annotated[
        str, Argument(help="A backend, a case, a calibrator, an entry point, or an .onnx model.")
    ],
    data: Annotated[Path | None, Option(help="Data, for a case that takes it or a model.")] = None,
    options: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="An option, on top of the quick preset."),
    ] = None,
) -> None:
    """Check that a plugin keeps its contract. The exit status is 1 if it does not."""
    from uq_core.testing import checks

    found = checks(name, data=data, options=parse_options(options))
    failed = 0
    for one in found:
        fault = one.problem()
        failed += fault is not None
        print(f"ok      {one}" if fault is None else f"FAILED  {one}\n        {fault}", flush=True)
    print(f"{len(found) - failed} of {len(found)} checks passed.")
    if failed:
        raise Exit(1)
