"""Training in several processes. Each holds the data, and takes a shard of every batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from uq_core.errors import InputError
from uq_core.runtime import OUT_OF_STEP, Team
from uq_jax.devices import choose_device

AXIS = "batch"


@contextmanager
def joined(team: Team, device: str) -> Iterator[None]:
    """Connect this process to the others of its team."""
    # torchrun keeps MASTER_PORT for itself.
    address = os.environ.get("JAX_COORDINATOR_ADDRESS", f"{team.host}:{team.port + 1}")
    one_machine = address.rpartition(":")[0] in ("localhost", "127.0.0.1")
    jax.distributed.initialize(
        address,
        team.size,
        team.rank,
        local_device_ids=team.local_rank,
        coordinator_bind_address=address if one_machine else None,  # None is every interface
        # JAX waits so long for the others even after an error, and hides it from the launcher.
        shutdown_timeout_seconds=10,
    )
    choose_device(device)
    # The first exchange must connect within 30 s, which loading the data could exceed.
    multihost_utils.sync_global_devices("joined")
    yield
    multihost_utils.sync_global_devices("trained")
    jax.distributed.shutdown()


@dataclass(frozen=True)
class DevicePlacement:
    """Where training's arrays live: on this process's device, or on that of every process."""

    device: jax.Device
    mesh: Mesh | None

    @classmethod
    def of(cls, device: jax.Device, team: Team) -> "DevicePlacement":
        if team.size == 1:
            return cls(device, None)
        own = {each.process_index: each for each in reversed(jax.devices(device.platform))}
        return cls(device, Mesh(np.array([own[rank] for rank in range(team.size)]), (AXIS,)))

    def put(self, tree: Any) -> Any:
        if self.mesh is None:
            return jax.device_put(tree, self.device)
        # device_put would send every array round to compare the copies.
        everywhere = NamedSharding(self.mesh, PartitionSpec())
        return jax.tree.map(lambda a: jax.make_array_from_process_local_data(everywhere, a), tree)

    def own(self, tree: Any) -> Any:
        """This process's copy, for work that the others take no part in."""
        return jax.tree.map(lambda array: array.addressable_data(0), tree)

    def leaders(self, value: float) -> float:
        """The leader's value, so that all take the same decisions from it."""
        if self.mesh is None:
            return value
        return float(multihost_utils.broadcast_one_to_all(np.float32(value)))

    def require_agreement(self, fingerprint: list[int]) -> None:
        if self.mesh is not None:
            everyone = multihost_utils.process_allgather(np.array(fingerprint, dtype=np.int32))
            if (everyone != fingerprint).any():
                raise InputError(OUT_OF_STEP)
