"""Tables whose rows stay on Dask. Dask itself is imported only when one is used."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
