"""`uq export`. Every command imports this module, so ONNX is imported only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path, Option(help="The .onnx file.")],
    at: Annotated[
        list[str] | None,
        Option(metavar="POINT", help="Only this point, as lat=60,lon=25, or those of a CSV file."),
    ] = None,
) -> None:
    """Write one ONNX file that takes readings and gives the mean, the limits and `ok`."""
    from uq_core.sensor import with_sensors
    from uq_core.workflows import parse_points
    from uq_export import exporting

    sensor = with_sensors(run, "cpu")
    points = parse_points(at, sensor.layout.geometry) if at else None
    print(exporting.export(sensor, out, at=points))
