"""Reading tables, labelled arrays and NetCDF as people save them. This is a `Reader`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
