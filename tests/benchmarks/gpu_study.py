"""A simulated design study, trained on a device and then screened there and on the CPU."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from studies import relative_error, write_blocks

import uq_core as uq

device, out, steps = sys.argv[1:]
with tempfile.TemporaryDirectory() as name:
    study = Path(name, "study")
    write_blocks(study, 160, seed=0)
    table, truths = write_blocks(Path(name, "new"), 20, seed=1)
    options = {"design_steps": int(steps)}
    sensor = uq.run(
        "torch", "files", data=study, device=device, options=options, out=out, overwrite=True
    )
    error = relative_error(sensor, table, truths)
    np.testing.assert_allclose(relative_error(uq.load(out, "cpu"), table, truths), error, rtol=0.01)
print(f"20 new designs: relative L2 {error:.2%}, on {device} and on the CPU alike.")
assert error < 0.1
