"""The `jax` backend."""

from contextlib import AbstractContextManager

from uq_core.data.dataset import Samples
from uq_core.data.geometry import Grid
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.protocols import Fit, FitContext, ModelState
from uq_core.runtime import Team
from uq_jax import devices, distributed, uqno
from uq_jax.model import UqnoModel
from uq_jax.options import JaxOptions


class JaxBackend:
    """Fits and restores a UQNO, for fields on a grid."""

    def choose_device(self, request: str) -> str:
        return devices.choose_device(request)

    def joined(self, team: Team, device: str) -> AbstractContextManager[None]:
        return distributed.joined(team, device)

    def fit(self, training: Samples, options: JaxOptions, context: FitContext) -> Fit:
        geometry = training.layout.geometry
        if not isinstance(geometry, Grid) or not 1 <= len(geometry.shape) <= 3:
            raise InputError(
                f"The fields lie on a {geometry.kind} of shape {geometry.shape}, but the Fourier "
                "operator needs a grid of one to three axes. Use the torch or pod backend."
            )
        return uqno.fit(training, options, context, devices.find_device(context.device))

    def restore(self, state: ModelState, layout: Layout, device: str) -> UqnoModel:
        return UqnoModel.from_state(state, layout, devices.find_device(device))
