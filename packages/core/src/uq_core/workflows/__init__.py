"""The steps from a case to a run folder: prepare, fit, calibrate, evaluate and save."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
