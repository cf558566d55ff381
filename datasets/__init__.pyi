from ._builtin import load, load_frame
from ._tasks import Tasks, TextFeatures

__all__ = ["Tasks", "TextFeatures", "load", "load_frame"]
