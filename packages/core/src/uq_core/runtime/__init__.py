"""Atomic files, arrays that spill to disk, checkpoints, progress and teams of processes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
