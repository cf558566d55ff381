"""Tables of tasks: reading them, checking them, and the data sets that can be had by name."""

from typing import TYPE_CHECKING

from taskgrove.datasets._lazy import lazy_names

if TYPE_CHECKING:
    from taskgrove.datasets._loaders import load, load_frame
    from taskgrove.datasets._tasks import Tasks
    from taskgrove.datasets._texts import TextFeatures
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {"Tasks": "_tasks", "TextFeatures": "_texts", "load": "_loaders", "load_frame": "_loaders"},
    )

__all__ = ["Tasks", "TextFeatures", "load", "load_frame"]
