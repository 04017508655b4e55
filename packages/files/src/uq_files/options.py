"""What `--set` reaches."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_serializer, model_validator

from uq_core.data.splits import Shares
from uq_core.data.table_options import TableOptions
from uq_core.options import Listed

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".out", ".xlsx", ".xlsm", ".parquet")
_WITH_PATHS = (
    *("field", "inputs", "controls", "table", "coordinates", "positions", "candidates"),
    "parameters",
)
_NOT_OF_NETWORKS = (
    *("positions", "reads", "survive_loss", "noise", "offset", "lag", "axes", "input_axes"),
    *("samples", "lead", "controls", "key", "group", "split", "table"),
    *("parameters", "shapes", "cross_validate"),
)


class TableName(str):
    """The name of a DataFrame, which has no ending to tell it by."""


def is_table_file(name: str) -> bool:
    return isinstance(name, TableName) or name.lower().endswith(TABLE_SUFFIXES)


def file_name(name: str) -> str:
    """A run folder may be shared, so the paths of tables lose their folders in all it records."""
    return PurePath(name).name if is_table_file(name) else name


def _as_entries(value: Any) -> Any:
    """Numbers, `name=number` texts or a dictionary, as a list of texts."""
    if isinstance(value, Mapping):
        return [f"{name}={number}" for name, number in value.items()]
    parts = re.split("[,;]", value) if isinstance(value, str) else value
    entries = [str(part).strip() for part in (parts if isinstance(parts, Iterable) else [parts])]
    return list(filter(None, entries))


def _checked(entries: tuple[str, ...]) -> tuple[str, ...]:
    names = [entry.rpartition("=")[0] for entry in entries]
    if not all(0 <= float(entry.rpartition("=")[2]) < math.inf for entry in entries):
        raise ValueError("each value must be a number of at least 0")
    if any(names) and not (all(names) and len(set(names)) == len(names)):
        raise ValueError("name each sensor once, as in a=0.1,b=2, or name none")
    return entries


def _as_count(value: Any) -> Any:
    word = value.strip().lower() if isinstance(value, str) else ""
    if word.isalpha() and word != "all":
        raise ValueError("it must be a number, or `all`")
    return word or value


PerSensor = Annotated[tuple[str, ...], BeforeValidator(_as_entries), AfterValidator(_checked)]
Count = Annotated[
    Annotated[int, Field(ge=1, le=1000)] | Literal["all"] | None, BeforeValidator(_as_count)
]


class FilesOptions(TableOptions):
    field: Listed[str] = Field(
        (), description="the arrays, columns or table to predict, such as u,v"
    )
    inputs: Listed[str] = Field((), description="arrays, columns or whole tables to predict from")
    table: Listed[str] = Field((), description="the tables that hold the named columns")
    sensors: Count = Field(
        None, description="virtual sensors in all; or `all`, for a map between all the stations"
    )
    covariates: Listed[str] = Field(
        (),
        description="with sensors=all: what is known at every place, such as altitude, or `none`",
    )
    crs: str = Field("", description="with sensors=all: the projection of x and y, as EPSG:32632")
    positions: str = Field(
        "", description="of virtual sensors: a table, stations, or 'x=0,y=1; x=2,y=3'"
    )
    candidates: str = Field("", description="where they may go: a table, or 'x=0..0.02; y=1'")
    reads: Listed[str] = Field((), description="the arrays that they read; the field if unset")
    survive_loss: bool = Field(False, description="place them to do best after losing any one")

    noise: PerSensor = Field((), description="standard deviation of a reading: 0.1, or a=0.1,b=2")
    offset: PerSensor = Field((), description="likewise, of an error that lasts for a window")
    lag: PerSensor = Field((), description="time constant, in the time axis's units or seconds")
    lower_bound: float | None = Field(None, description="physical limit of the field, such as 0")
    upper_bound: float | None = Field(None, description="likewise")

    axes: Listed[str] = Field((), description="names of the field's axes, such as time,y,x")
    input_axes: Listed[str] = Field((), description="likewise, such as sample,time,channel")
    samples: str = Field("", description="the axis that counts independent samples")
    coordinates: Listed[str] = Field(
        (), description="arrays or columns that place points, or a table of stations"
    )
    final: bool = Field(False, description="read only the last time of each solver file")
    morphed: bool | None = Field(None, description="whether the nodes may move between files")
    shapes: bool | None = Field(
        None, description="whether each sample has its own shape, as in a design study"
    )

    window: int | None = Field(None, ge=1, le=10_000, description="steps of readings; 1 if unset")
    lead: Listed[Annotated[int, Field(ge=1, le=10_000)]] = Field(
        (), max_length=100, description="predict so many steps after the window, such as 6 or 1,6"
    )
    controls: Listed[str] = Field((), description="inputs that are commanded, and not measured")
    parameters: Listed[str] = Field(
        (), description="of the simulations, for `uq adapt` to estimate: arrays, columns or `none`"
    )
    snapshots: bool | None = Field(None, description="whether fields are instants, and not means")
    step: str = Field("", description="of a dated log, such as 10min; the field's if unset")
    key: str = Field("", description="the column that names each row's sample, or `row`")
    group: str = Field("", description="the column or vector whose equal values stay in one split")
    ordered: bool | None = Field(None, description="whether paired samples follow in time")
    split: Shares | None = Field(
        None, description="training, calibration and test shares; unset, they suit the level"
    )
    cross_validate: bool | None = Field(
        None, description="let independent samples both train and calibrate; if unset, when few"
    )
    data_seed: int = Field(0, ge=0, description="seed of the shuffle and the sensor placement")

    @property
    def virtual(self) -> bool:
        return bool(self.sensors or self.positions)

    @property
    def placed(self) -> int | None:
        """How many virtual sensors there are to be, where that is stated."""
        return None if self.sensors == "all" else self.sensors

    @property
    def leads(self) -> tuple[int, ...]:
        return tuple(sorted(set(self.lead)))

    @property
    def tables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.table, *filter(is_table_file, self.inputs)]))

    @property
    def for_tables(self) -> TableOptions:
        return TableOptions.model_construct(
            **{name: getattr(self, name) for name in TableOptions.model_fields}
        )

    @property
    def named_inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if not is_table_file(name))

    @model_validator(mode="after")
    def _one_source_of_inputs(self) -> Self:
        given = [name for name in ("inputs", "sensors", "positions") if getattr(self, name)]
        if self.inputs and self.virtual:
            raise ValueError(
                f"{' and '.join(given)} each say what the inputs are. Keep one. For virtual "
                "sensors that read another array, name it with reads=NAME"
            )
        for name in ("candidates", "survive_loss", "reads"):
            if getattr(self, name) and not (self.virtual if name == "reads" else self.sensors):
                raise ValueError(f"{name} is about sensors to be placed. Add sensors=N")
        for name in ("field", "reads", "inputs", "controls", "axes", "input_axes", "coordinates"):
            items = getattr(self, name)
            if len(set(items)) < len(items):
                raise ValueError(f"{name}={','.join(items)} repeats a name. Give each once")
        low = self.lower_bound
        high = self.upper_bound
        if low is not None and high is not None and low >= high:
            raise ValueError(f"lower_bound is {low:g}, but must be under upper_bound, {high:g}")
        return self

    @model_validator(mode="after")
    def _fitting_a_network(self) -> Self:
        network = self.sensors == "all"
        for name in ("covariates", "crs"):
            if getattr(self, name) and not network:
                raise ValueError(f"{name} is about a map between stations. Add sensors=all")
        stated = [name for name in _NOT_OF_NETWORKS if getattr(self, name)]
        stated += ["window"] if (self.window or 1) > 1 else []
        if network and stated:
            raise ValueError(
                f"{stated[0]} does not apply to sensors=all, which maps each step from the "
                "stations' own readings at that step. Leave it out"
            )
        return self

    @field_serializer(*_WITH_PATHS, when_used="json")
    def _without_folders(self, value: str | tuple[str, ...]) -> str | list[str]:
        return file_name(value) if isinstance(value, str) else list(map(file_name, value))
