"""Training and prediction stay on the chosen device, checked with a second host device."""

import os
import subprocess
import sys

import jax
import numpy as np

from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout
from uq_core.data.scaling import FieldScaling
from uq_core.protocols import FitContext
from uq_jax import backend, network, training
from uq_jax.model import UqnoModel
from uq_jax.options import JaxOptions


def on_the_second_device():
    """The guard refuses a copy between devices. The spies see work that fell to the default one."""
    _, second = jax.devices("cpu")
    inputs = np.random.default_rng(0).standard_normal((80, 3, 1))
    grid = Grid((Quantity("x"),), (np.linspace(0, 1, 8),))
    fields = np.sin(inputs[:, -1] + grid.coordinates.T)[..., None]
    layout = Layout(Histories((Quantity("s"),), 3), grid, (Quantity("u"),))
    samples = Samples(layout, inputs, Fields.from_array(fields))
    options = JaxOptions(width=2, layers=1, head=2, encoder_width=2, epochs=2, validation_share=0.1)
    used = {}

    def spy(module, name):
        compiled = getattr(module, name)

        def watched(*arguments):
            result = compiled(*arguments)
            used.setdefault(name, set()).update(*(a.devices() for a in jax.tree.leaves(result)))
            return result

        setattr(module, name, watched)

    spy(network, "_compiled_apply")
    spy(training, "advance")
    spy(training, "mean_loss")
    with jax.transfer_guard_device_to_device("disallow_explicit"):
        model = backend.fit_on(
            samples, options, FitContext(FieldScaling.fit(samples.targets)), second
        ).model
        restored = UqnoModel.from_state(model.state(), layout, second)
        np.testing.assert_array_equal(restored.predict(inputs).mean, model.predict(inputs).mean)
    assert list(used.values()) == [{second}] * 3, used


def test_no_work_falls_to_the_default_device():
    devices = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, __file__], env=os.environ | devices, check=True)


if __name__ == "__main__":
    on_the_second_device()
