"""Taking in arrays, leaving tables to the `Reader`, and writing bands."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
