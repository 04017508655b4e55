"""The base of every plugin's typed options."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from uq_core.errors import InputError, suggestion

Model = TypeVar("Model", bound=BaseModel)


class Options(BaseModel):
    """Settings that `--set key=value` reaches. The defaults are the `default` preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
