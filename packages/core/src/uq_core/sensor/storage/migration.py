"""Run folders of earlier formats, brought to today's as they are read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.protocols import ModelState
from uq_core.runtime.files import unprefixed
from uq_core.sensor.records import ModelRecord
from uq_core.sensor.storage.manifest import Manifest

_MORPHED_NOTE = "The mesh is morphed:"


@dataclass
class StoredParts:
    """What a run folder says beside its model's weights and its thresholds."""

    record: ModelRecord
    setup: dict[str, Array]
    wrappers: list[tuple[str, ModelState]]
    header: dict[str, Any]  # of the calibration


def migrate(contents: StoredParts, manifest: Manifest) -> None:
    """Apply each step from the folder's format on."""
    for step in (_to_2, _to_3, _to_4)[manifest.format_version - 1 :]:
        step(contents, manifest.history.settings)


def _to_2(contents: StoredParts, settings: dict[str, Any]) -> None:
    setup = contents.setup
    constant = setup["scoring.present"] & (setup["scoring.weights"] == 0)
    if constant.any():
        setup["scoring.assumed"] = constant
    setup["ranges.extremes"] = np.array([setup["ranges.low"], setup["ranges.high"]])


def _to_3(contents: StoredParts, settings: dict[str, Any]) -> None:
    setup = contents.setup
    options = settings["case_options"]
    if settings["case"] == "files":
        contents.record.inputs = replace(contents.record.inputs, missing=options.get("missing"))
    contents.header["by_share"] = contents.header["method"] in ("pointwise", "pooled")
    contents.header["contradicted"] = False
    if any(note.startswith(_MORPHED_NOTE) for note in contents.record.source.notes):
        setup["geometry.morphed"] = np.array([True])
    if "scoring.bounds" in setup:
        unstated = [[options.get(name) is None] for name in ("lower_bound", "upper_bound")]
        if (inferred := np.isfinite(setup["scoring.bounds"]) & unstated).any():
            setup["scoring.inferred"] = inferred


def _to_4(contents: StoredParts, settings: dict[str, Any]) -> None:
    """Fixed stages become wrappers, and the leads in names become values."""
    setup = contents.setup
    stages = {name: unprefixed(name, setup) for name in ("LogTransform", "LoadTransform")}
    stages = {"Widths": unprefixed("widths", setup)} | stages
    bounded = {"Bounded": {"bounds": setup["scoring.bounds"]}} if "scoring.bounds" in setup else {}
    # Without a transform, the widths were learnt from a mean that was within the bounds already.
    transformed = stages["LogTransform"] or stages["LoadTransform"]
    stages = (stages | bounded if transformed else bounded | stages) | {"Filled": setup}
    contents.wrappers = [(name, ModelState({}, own)) for name, own in stages.items() if own]

    record = contents.record
    kind = record.inputs
    if isinstance(kind, Histories) and kind.leads:
        plans = [name for name in kind.controls if name.rpartition("+")[0] in kind.controls]
        channels = (_ahead(each) if each.name in plans else each for each in kind.channels)
        record.inputs = replace(kind, channels=tuple(channels))
        if len(kind.leads) > 1:
            record.channels = tuple(map(_ahead, record.channels))


def _ahead(named: Quantity) -> Quantity:
    base, _, lead = named.name.rpartition("+")
    return Quantity(base, named.units).ahead(int(lead))
