"""The commands."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import uq_core as uq
from uq_core.cli.arguments import parse_options
from uq_core.errors import InputError, SolverError
from uq_core.plugins.registry import COMMAND_EXTRAS, discover, implementation, install_command
from uq_core.runtime.memory import if_memory_runs_out

app = typer.Typer(
    help="Whole physical fields from a few sensor histories, with calibrated error bands.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts in half the time
)

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Calibrator = Annotated[
    str | None, Option(metavar="NAME", help="pointwise, pooled, functional or simultaneous.")
]
Alpha = Annotated[float | None, Option(help="The miss rate: 0.05 gives 95% bands.")]
Delta = Annotated[
    float | None, Option(help="For functional: the share of fields that may miss more.")
]
Confidence = Annotated[
    float | None,
    Option(help="Keep the promise for this very calibration set with such confidence."),
]
Delay = Annotated[
    int | None, Option(help="For data in time order: how many predictions late the truth arrives.")
]
Device = Annotated[str | None, Option(metavar="auto|cpu|cuda", help="Where the network runs.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run folder at --out.")]
Require = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="Exit with 1 unless it holds, such as 'coverage>=0.9'."),
]
_INPUT = Argument(
    metavar="INPUT", help="A table or a .npy array of readings, or a table of designs."
)
Readings = Annotated[Path, _INPUT]
Units = Annotated[str, Option(help="Of readings that declare none, such as counts/min.")]
Tables = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How to read a table, such as zone=Asia/Tokyo."),
]
Truth = Annotated[
    Path | None, Option(metavar="FILE", help="Fields as .nc or .npy, or probes as a CSV table.")
]
Slim = Annotated[bool, Option("--slim", help="Leave out the samples that recalibration needs.")]


@app.command()
def run(
    backend: Annotated[
        str | None, Option(metavar="NAME", help="auto if unset; torch, jax, pod or an .onnx file.")
    ] = None,
    case: Annotated[str | None, Option(metavar="NAME", help="See `uq plugins`.")] = None,
    data: Annotated[Path | None, Option(help="Your data, for a case that takes it.")] = None,
    preset: Annotated[
        str | None, Option(metavar="quick|default|paper", help="Seconds, minutes, or as published.")
    ] = None,
    calibrator: Calibrator = None,
    alpha: Alpha = None,
    delta: Delta = None,
    confidence: Confidence = None,
    delay: Delay = None,
    alarm_rate: Annotated[
        float | None, Option(help="The most false alarms on sound inputs; 0.01 if unset.")
    ] = None,
    outages: Annotated[
        float | None,
        Option(help="The share of training windows that lose sensors; else the backend's."),
    ] = None,
    require: Require = None,
    seed: Annotated[int | None, Option(help="Seed of the training.")] = None,
    device: Device = None,
    options: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="An option of the backend or the case."),
    ] = None,
    config: Annotated[Path | None, Option(help="A TOML file of these settings.")] = None,
    out: Annotated[Path | None, Option(help="The run folder; runs/CASE-BACKEND if unset.")] = None,
    overwrite: Overwrite = False,
    slim: Slim = False,
) -> None:
    """Train, calibrate, test and save a virtual sensor."""
    _make_run(uq.run, locals() | {"options": parse_options(options)})


@app.command()
def predict(
    run: RunFolder,
    readings: Readings,
    out: Annotated[
        Path, Option(help="A .nc, .npz, .csv, .vtu or .pvd file; or for designs, a folder.")
    ],
    units: Units = "",
    tables: Tables = None,
    at: Annotated[
        list[str] | None,
        Option(
            metavar="POINT",
            help="A point, as lat=60,lon=25; a table of points; or for a network, a grid.",
        ),
    ] = None,
    quantity: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Instead of the field: peak, minimum, or mean:lat=30..60."),
    ] = None,
    limit: Annotated[
        float | None, Option(help="Add a map of under, over and undecided against this value.")
    ] = None,
    last: Annotated[bool, Option("--last", help="Only the latest window.")] = False,
    mesh: Annotated[Path | None, Option(help="One design's mesh, to write the band on.")] = None,
    device: Device = None,
) -> None:
    """Write the mean, the limits and a status for each window of new readings."""
    from uq_core.cli.console import ConsoleProgress
    from uq_core.workflows.prediction import predict_file

    predict_file(
        uq.load(run, device or "auto", parse_options(tables)),
        readings,
        out,
        ConsoleProgress(),
        units=units,
        at=at or (),
        quantities=quantity or (),
        limit=limit,
        last=last,
        mesh=mesh,
    )


@app.command()
def suggest(
    run: RunFolder,
    designs: Annotated[Path, Argument(help="A table of the candidates' meshes and parameters.")],
    count: Annotated[int, Option(min=1, help="How many to simulate next.")] = 10,
    limit: Annotated[
        float | None, Option(help="Prefer those whose peak is undecided against this value.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="A .csv file. In the study's folder, it marks them for later runs."),
    ] = None,
    tables: Tables = None,
    device: Device = None,
) -> None:
    """Rank a design study's candidates by what simulating them would teach."""
    from uq_core.cli.suggestions import print_suggestions

    sensor = uq.load(run, device or "auto", parse_options(tables))
    print_suggestions(sensor, designs, count, limit, out)


@app.command()
def update(
    run: RunFolder,
    readings: Annotated[Path | None, _INPUT] = None,
    truth: Annotated[
        Path | None, Argument(help="Fields as .nc or .npy, or probes as a CSV table.")
    ] = None,
    units: Units = "",
    tables: Tables = None,
    forget: Annotated[
        str | None,
        Option(
            metavar="FROM..TO", help="Take back the truths of these dates; `all` for every one."
        ),
    ] = None,
    device: Device = None,
) -> None:
    """Feed in truth that has arrived, so that later bands follow the drift."""
    from uq_core.cli.summaries import print_update

    if forget is None and readings is not None and truth is not None:
        sensor = _sensor(run, device, tables)
        print_update(sensor.update(readings, truth, units))
    elif forget and readings is None:
        first, dots, last = ("", "..", "") if forget == "all" else forget.partition("..")
        sensor = _sensor(run, device)
        count = sensor.forget(first or None, (last if dots else first) or None)
        times = sensor.drift.multiplier
        print(f"Took back {count} truths. Bands are now {times:.4g} times their calibrated width.")
    else:
        raise InputError("Give INPUT and TRUTH, or else --forget 2024-01-01..2024-01-31.")


@app.command()
def verify(
    run: RunFolder,
    readings: Readings,
    truth: Truth = None,
    units: Units = "",
    tables: Tables = None,
) -> None:
    """Test from a log and any probes whether the plant behaves like the run. Exits 1 if not."""
    verdict = _sensor(run, "cpu", tables).verify(readings, units, truth=truth)
    print(verdict)
    raise typer.Exit(int(not verdict.agrees))


@app.command()
def adapt(
    run: RunFolder,
    log: Annotated[Path, Argument(metavar="LOG", help="The plant's readings.")],
    out: Annotated[Path, Option(help="The new run folder.")],
    truth: Truth = None,
    units: Units = "",
    tables: Tables = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a new run that has learnt from a plant's log, and from any probes or fields."""
    flags = locals() | {
        "run": _sensor(run, device, tables),
        "tables": None,
    }
    _make_run(uq.adapt, flags)


@app.command()
def calibrate(
    run: RunFolder,
    out: Annotated[Path, Option(help="The new run folder.")],
    calibrator: Calibrator = None,
    alpha: Alpha = None,
    delta: Delta = None,
    confidence: Confidence = None,
    delay: Delay = None,
    require: Require = None,
    device: Device = None,
    overwrite: Overwrite = False,
    slim: Slim = False,
) -> None:
    """Change the calibrator or the level without retraining. The truths are kept."""
    _make_run(uq.recalibrate, locals())


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, of any seeds.")],
    out: Annotated[Path | None, Option(help="Also write the table, as .csv or .md.")] = None,
) -> None:
    """Set runs side by side, with paired intervals on each setting's difference from the first."""
    from uq_core.cli.comparison import show_comparison

    show_comparison(runs, out)


@app.command()
def plugins(
    name: Annotated[str | None, Argument(help="A backend or a case, to list its options.")] = None,
) -> None:
    """List the installed backends, cases and calibrators."""
    from uq_core.cli.summaries import print_options, print_plugins

    if name is None:
        print_plugins(discover())
    else:
        print_options(discover(), name)


def _sensor(run: Path, device: str | None, tables: list[str] | None = None) -> "uq.Sensor":
    from uq_core.sensor.loading import with_sensors

    return with_sensors(run, device or "auto", options=parse_options(tables))


def _make_run(
    workflow: Callable[..., "uq.Sensor | uq.DesignSensor"], flags: dict[str, Any]
) -> None:
    """A flag that was not given is left to the workflow's default, or to the file of settings."""
    from uq_core.cli.console import ConsoleProgress
    from uq_core.cli.summaries import print_run

    given = {name: flag for name, flag in flags.items() if flag is not None and flag is not False}
    sensor = workflow(**given, progress=ConsoleProgress())
    raise typer.Exit(print_run(sensor.path, sensor.metrics))


def _add_plugin_commands() -> None:
    registry = discover()
    own = {command.callback.__name__ for command in app.registered_commands if command.callback}
    for name in sorted(registry.commands.keys() - own):
        spec = registry.commands[name]
        try:
            app.command(name, short_help=spec.summary)(implementation(spec.implementation))
        except Exception as error:  # one broken plugin must not take the other commands down
            print(f"The command `{name}` failed to load: {error}", file=sys.stderr)
    asked = sys.argv[1] if len(sys.argv) > 1 else ""
    if asked in COMMAND_EXTRAS and asked not in registry.commands:
        raise InputError(
            f"`uq {asked}` is not installed. Run {install_command(COMMAND_EXTRAS[asked])}."
        )


def main() -> None:
    # Idle threads of OpenBLAS and OpenMP soon sleep, since on a busy machine their spinning takes
    # the core from the thread that they wait for. Each library reads its setting as it loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # Searching the objects of torch and pandas for cycles would add half a second to the exit.
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        _add_plugin_commands()
        with if_memory_runs_out("Free some of it, or use --device cpu if it is a GPU."):
            app(prog_name="uq")
    except (InputError, SolverError, OSError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
