"""What every room needs: errors, files, threads, compiling and progress.

Its names are imported at their first use, so that `--help` waits for no numerical library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
