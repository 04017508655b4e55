"""What a run folder of an earlier format lacks, filled in as it is read."""

from dataclasses import replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories, InputFields
from uq_core.sensor.storage.manifest import Manifest

_MORPHED_NOTE = "The mesh is morphed:"


def migrated(
    manifest: Manifest, setup: dict[str, Array], header: dict[str, Any]
) -> tuple[Histories | InputFields, dict[str, Array], dict[str, Any]]:
    """Return the inputs, the setup's arrays and the calibration's header in today's form."""
    inputs, setup = manifest.model.inputs, dict(setup)
    options = manifest.history.settings["case_options"]
    if manifest.format_version < 2:
        constant = setup["scoring.present"] & (setup["scoring.weights"] == 0)
        if constant.any():
            setup["scoring.assumed"] = constant
    if manifest.format_version < 3:
        if manifest.history.settings["case"] == "files":
            inputs = replace(inputs, missing=options.get("missing"))
        header = header | {
            "by_share": header["method"] in ("pointwise", "pooled"),
            "contradicted": False,
        }
        if any(note.startswith(_MORPHED_NOTE) for note in manifest.model.source.notes):
            setup["geometry.morphed"] = np.array([True])
        if "scoring.bounds" in setup:
            unstated = [[options.get(name) is None] for name in ("lower_bound", "upper_bound")]
            if (inferred := np.isfinite(setup["scoring.bounds"]) & unstated).any():
                setup["scoring.inferred"] = inferred
    return inputs, setup, header
