"""The user's data as Python objects, in place of a file or a folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from uq_core.errors import InputError
from uq_core.runtime.foreign import is_instance


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """xarray objects, DataFrames and arrays, each under the name by which options know it."""

    objects: Mapping[str, Any]
    name = "memory"  # where messages would give a file's

    @classmethod
    def of(cls, data: Any) -> "InMemory":
        """From a dictionary, or from one object, which is named `field` if it has no name."""
        if is_instance(data, "xarray", "Dataset") or not isinstance(data, Mapping):
            named = is_instance(data, "xarray", "DataArray") or is_instance(
                data, "pandas", "Series"
            )
            data = {str(data.name) if named and data.name is not None else "field": data}
        if not data or not all(isinstance(name, str) and name for name in data):
            raise InputError(
                f"data has the keys {list(data)}, but needs a name for each object, as in "
                "{'T': field, 'log': log}."
            )
        return cls(dict(data))

    def __repr__(self) -> str:
        return f"the data in memory ({', '.join(self.objects)})"
