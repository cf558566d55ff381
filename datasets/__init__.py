"""Tables of tasks: reading them, checking them, and the data sets that can be had by name."""

from taskgrove.datasets._loaders import load, load_frame
from taskgrove.datasets._tasks import Tasks
from taskgrove.datasets._texts import TextFeatures

__all__ = ["Tasks", "TextFeatures", "load", "load_frame"]
