"""The processes that train one model together."""

import os
from dataclasses import dataclass
from math import ceil

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError

OUT_OF_STEP = (
    "The processes differ in their settings, data or checkpoint. Give all of them the same "
    "command, and one UQ_CACHE_DIR on a file system that they share."
)


@dataclass(frozen=True)
class Team:
    """This process's place. Rank 0 leads: it alone writes the checkpoint and the run folder."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among those on its machine, and so the number of its GPU
    host: str = ""  # of the leader
    port: int = 0

    @classmethod
    def from_environment(cls) -> "Team":
        """Read the variables that `torchrun` sets."""
        if os.environ.get("WORLD_SIZE", "1") == "1":
            return cls()
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_PORT", "MASTER_ADDR")
        given = {name: os.environ.get(name, "") for name in names}
        *numbers, host = given.values()
        if host and all(number.isdecimal() for number in numbers):
            rank, size, local_rank, port = map(int, numbers)
            if rank < size:
                return cls(rank, size, local_rank, host, port)
        found = ", ".join(f"{name}={value or '(unset)'}" for name, value in given.items())
        raise InputError(
            f"Training in several processes needs a host and four whole numbers, with RANK below "
            f"WORLD_SIZE, but got {found}. Set them as torchrun does, or unset WORLD_SIZE."
        )

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes."""
        return self.rank == 0

    def padded(self, count: int) -> tuple[Array, Array]:
        """Repeat places of a batch until it divides evenly. Also return which are no repeats."""
        places = np.arange(ceil(count / self.size) * self.size)
        return places % count, places < count
