"""The base of every plugin's typed options."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from uq_core.errors import InputError, suggestion

Model = TypeVar("Model", bound=BaseModel)

_STEPS_A_DESIGN = 28
_STEPS = (1000, 40_000)


class Options(BaseModel):
    """Settings that `--set key=value` reaches. The defaults are the `default` preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DesignOptions(Options):
    """Those of a backend that learns from design studies."""

    design_steps: int | None = Field(
        None, ge=1, le=10**8, description="for designs: optimiser steps; by their number if unset"
    )
    design_width: int = Field(
        80, ge=4, le=4096, multiple_of=4, description="for designs: width of the operator"
    )
    design_layers: int = Field(4, ge=2, le=32, description="for designs: its layers")
    design_members: int = Field(
        2, ge=1, le=64, description="for designs: operators that are averaged"
    )
    slices: int = Field(0, ge=0, le=1024, description="for designs: of its attention; 0 for none")

    def steps_for(self, designs: int) -> int:
        """More designs repay a longer training."""
        return self.design_steps or min(max(_STEPS_A_DESIGN * designs, _STEPS[0]), _STEPS[1])


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


Item = TypeVar("Item")
Listed = Annotated[tuple[Item, ...], BeforeValidator(_split_commas)]
"""A tuple option that is typed as `a,b,c` on the command line."""


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    """The values as that model, or an `InputError` that says what is wrong with them."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "missing":
        raise InputError(f"No {name} was given. Add --{name} NAME; `uq plugins` lists the names.")
    if problem["type"] == "extra_forbidden":
        raise InputError(
            f"There is no setting `{name}`.{suggestion(name, model.model_fields)} Options of a "
            "backend or a case go under `options`."
        )
    rule = problem["msg"].removeprefix("Value error, ").rstrip(".")
    raise InputError(f"{name}={values.get(name)!r} is not allowed: {rule}." if name else f"{rule}.")
