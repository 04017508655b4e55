"""Training in several processes, with DistributedDataParallel."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn

from uq_core.errors import InputError
from uq_core.runtime import OUT_OF_STEP, Team


@contextmanager
def joined(team: Team, device: str) -> Iterator[None]:
    """Connect this process to the others of its team."""
    if device == "cuda":
        if team.local_rank >= torch.cuda.device_count():
            raise InputError(
                f"LOCAL_RANK is {team.local_rank}, but this machine has "
                f"{torch.cuda.device_count()} GPUs. Start one process for each."
            )
        torch.cuda.set_device(team.local_rank)
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def shared(loss: nn.Module, team: Team) -> nn.Module:
    """Make `backward` average the gradient over the team, starting from the leader's state."""
    if team.size == 1:
        return loss
    parallel = nn.parallel.DistributedDataParallel(loss)
    parallel.broadcast_buffers = False  # they are fixed, and have just been sent once
    return parallel


def averaged(values: Tensor, team: Team) -> Tensor:
    """The same numbers in every process, so that all take the same decisions from them."""
    if team.size > 1:
        distributed.all_reduce(values)
    return values / team.size


def require_agreement(fingerprint: list[int], team: Team, device: torch.device) -> None:
    """Refuse to train unless all processes are at the same place of the same job."""
    if team.size == 1:
        return
    own = torch.tensor(fingerprint, device=device)
    everyone = [torch.empty_like(own) for _ in range(team.size)]
    distributed.all_gather(everyone, own)
    if not all(map(own.equal, everyone)):
        raise InputError(OUT_OF_STEP)
