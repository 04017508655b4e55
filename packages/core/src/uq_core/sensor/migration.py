"""What a run folder of an earlier format lacks, filled in as it is read."""

from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.sensor.manifest import Manifest

_MORPHED_NOTE = "The mesh is morphed:"


def migrated(
    manifest: Manifest, setup: dict[str, Array], header: dict[str, Any]
) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays of the setup and the calibration's header, as they are written today."""
    setup = dict(setup)
    if manifest.format_version < 2:
        constant = setup["scoring.present"] & (setup["scoring.weights"] == 0)
        if constant.any():
            setup["scoring.assumed"] = constant
    if manifest.format_version < 3:
        header = header | {
            "by_share": header["method"] in ("pointwise", "pooled"),
            "crossed": False,
        }
        if any(note.startswith(_MORPHED_NOTE) for note in manifest.model.source.notes):
            setup["geometry.morphed"] = np.array([True])
        if "scoring.bounds" in setup:
            options = manifest.history.settings["case_options"]
            unstated = [[options.get(name) is None] for name in ("lower_bound", "upper_bound")]
            if (inferred := np.isfinite(setup["scoring.bounds"]) & unstated).any():
                setup["scoring.inferred"] = inferred
    return setup, header
