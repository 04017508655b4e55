"""The `jax` backend."""

from uq_core.data.dataset import Samples
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.protocols import Fit, FitContext, ModelState
from uq_jax import devices, uqno
from uq_jax.model import UqnoModel
from uq_jax.options import JaxOptions


class JaxBackend:
    def choose_device(self, request: str) -> str:
        return devices.choose_device(request)

    def fit(self, training: Samples, options: JaxOptions, context: FitContext) -> Fit:
        if not isinstance(training.layout.geometry, Grid):
            raise InputError(
                "The fields lie on a mesh, but the Fourier operator needs a grid. "
                "Use a backend that takes meshes, such as torch or pod."
            )
        return uqno.fit(training, options, context, devices.find_device(context.device))

    def restore(self, state: ModelState, layout: Layout, device: str) -> UqnoModel:
        return UqnoModel.from_state(state, layout, devices.find_device(device))
