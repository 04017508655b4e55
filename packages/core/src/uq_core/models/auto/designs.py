"""The `auto` backend for design studies: an installed network, with the options of `auto`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from uq_core.data.designs import Encoded
from uq_core.errors import InputError
from uq_core.models.auto.networks import NETWORKS, backend_named
from uq_core.plugins.registry import discover, implementation, install_command
from uq_core.protocols import DesignBackend, DesignContext, DesignModel, ModelState


class AutoDesigns:
    """No linear model comes near a network here, so there is nothing to choose between."""

    def __init__(self) -> None:
        backends = discover().backends
        name = next((own for own in NETWORKS if own in backends and backends[own].designs), None)
        if name is None:
            raise InputError(
                "Each sample has its own shape, and the models for that need the extra `torch`. "
                f"Run {install_command('torch')}."
            )
        self._spec = backends[name]

    def fit(self, designs: Sequence[Encoded], options: Any, context: DesignContext) -> DesignModel:
        """Train the network."""
        network, device = self._network_on(context.device)
        return network.fit(designs, options, replace(context, device=device))

    def restore(self, state: ModelState, device: str) -> DesignModel:
        """Rebuild the network."""
        network, device = self._network_on(device)
        return network.restore(state, device)

    def _network_on(self, device: str) -> tuple[DesignBackend, str]:
        """Loaded late, since every run asks for this backend, and importing torch takes seconds."""
        network = implementation(self._spec.designs or "")()
        return network, backend_named(self._spec.name).choose_device(device)
