"""Tables of tasks: reading them, checking them, and the data that comes with the package."""

from taskgrove.datasets._loaders import load
from taskgrove.datasets._tasks import Tasks

__all__ = ["Tasks", "load"]
