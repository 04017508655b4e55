"""The `uq` command. Heavy libraries are imported inside the commands, to start quickly."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
