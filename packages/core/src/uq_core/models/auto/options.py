"""What `--set` reaches."""

from typing import Any

from pydantic import Field

from uq_core.options import DesignOptions


class AutoOptions(DesignOptions):
    """The options of the `auto` backend."""

    rank: int = Field(64, ge=1, le=4096, description="most POD modes kept")
    calendar_terms: bool = Field(True, description="try waves of the day, the week and the year")
    network: str = Field(
        "auto", description="a backend to try as well; none; or auto, where one is likely to gain"
    )
    network_tuning: dict[str, dict[str, Any]] = Field(
        {}, description="each such backend's options; the case's if unset"
    )
