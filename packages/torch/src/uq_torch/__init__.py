"""Sequential DeepONet with Monte Carlo dropout, and the same dropout for your own module."""

import lazy_loader

# Listing the plugins imports this package, and must not import torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
