"""What a user may state about tables. A run saves it, and reads later tables in the same way."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, model_validator

from uq_core.errors import InputError
from uq_core.options import Listed, Options, validated

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class TableOptions(Options):
    """What is not stated is proposed. Names of columns apply where a table has them."""

    sheet: str = Field("", description="of a workbook that has several")
    header: int | None = Field(None, ge=1, le=2000, description="the line that names the columns")
    time: str = Field("", description="the axis, vector or columns that are time, or `row`")
    date_format: str = Field("", description="such as %d/%m/%Y; or unix, excel or number")
    usual_format: str = Field("", description="of dates that allow two; training finds it")
    zone: str = Field("", description="of a table's times that state none, such as Europe/Berlin")
    station: Listed[str] = Field((), description="the columns that say whose reading a row holds")
    value: Listed[str] = Field((), description="the columns that hold a long table's readings")
    unit: str = Field("", description="the column that gives each row's units")
    quality: Listed[str] = Field((), description="the columns that mark bad readings, or `none`")
    good: Listed[str] = Field((), description="their marks for sound readings, as A or flag=0")
    missing: float | None = Field(None, description="a number, or words, that stand for no value")
    missing_words: Listed[str] = Field((), description="those words, which `missing` also takes")

    @model_validator(mode="before")
    @classmethod
    def _with_words_apart(cls, values: Any) -> Any:
        """Arrays can only hold the number."""
        marks = values.get("missing") if isinstance(values, dict) else None
        if not isinstance(marks, str | list | tuple):
            return values
        marks = [
            str(mark).strip() for mark in (marks.split(",") if isinstance(marks, str) else marks)
        ]
        numbers = list(filter(_NUMBER.fullmatch, marks))
        if len(numbers) > 1:
            raise ValueError(f"missing names the numbers {', '.join(numbers)}, but takes only one")
        words = [mark for mark in marks if mark not in numbers]
        if isinstance(values["missing"], str) and len(words) > 1:  # one phrase may hold a comma
            words.append(values["missing"].strip())
        return values | {"missing": next(iter(numbers), None), "missing_words": words}

    @property
    def for_places(self) -> "TableOptions":
        """What is stated of the readings' columns does not apply to a table of places."""
        kept = ("sheet", "date_format", "usual_format", "zone", "missing", "missing_words")
        return UNSTATED.model_copy(update={name: getattr(self, name) for name in kept})

    def changed(self, given: Mapping[str, Any]) -> "TableOptions":
        """These options, with others that the user states for new tables."""
        if unknown := sorted(set(given) - set(TableOptions.model_fields)):
            known = ", ".join(TableOptions.model_fields)
            raise InputError(f"{unknown[0]} is no option of tables. Those are: {known}.")
        stated = validated(TableOptions, given)
        return self.model_copy(
            update={name: getattr(stated, name) for name in stated.model_fields_set}
        )


UNSTATED = TableOptions()
