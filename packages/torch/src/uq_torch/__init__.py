"""Sequential DeepONet with Monte Carlo dropout, and the same dropout for your own module."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uq_torch.adapter import MonteCarloDropout as MonteCarloDropout

__all__ = ["MonteCarloDropout"]


def __getattr__(name: str) -> Any:
    # Listing the plugins imports this package, and must not import torch.
    if name not in __all__:
        raise AttributeError(f"module 'uq_torch' has no attribute '{name}'")
    from uq_torch import adapter

    return getattr(adapter, name)
