"""The method `nuts`: NUTS on the continuous sites, and Metropolis moves on the discrete.

Its names are imported at their first use, since they bring JAX and NumPyro with them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
