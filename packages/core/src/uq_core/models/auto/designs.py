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
        self._network: DesignBackend = implementation(backends[name].designs or "")()
        self._choose_device = backend_named(name).choose_device

    def fit(self, designs: Sequence[Encoded], options: Any, context: DesignContext) -> DesignModel:
        """Train the network."""
        context = replace(context, device=self._choose_device(context.device))
        return self._network.fit(designs, options, context)

    def restore(self, state: ModelState, device: str) -> DesignModel:
        """Rebuild the network."""
        return self._network.restore(state, self._choose_device(device))
