"""The built-in backends, and the reduction of random draws to a mean and a scale."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
