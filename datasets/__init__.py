"""Tables of tasks: reading them, checking them, and the data sets that can be had by name."""

from typing import TYPE_CHECKING

from taskgrove._core.lazy import lazy_names

if TYPE_CHECKING:
    from taskgrove.datasets._builtin.loaders import load, load_frame
    from taskgrove.datasets._tasks.tasks import Tasks
    from taskgrove.datasets._tasks.texts import TextFeatures
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "Tasks": "_tasks.tasks",
            "TextFeatures": "_tasks.texts",
            "load": "_builtin.loaders",
            "load_frame": "_builtin.loaders",
        },
    )

__all__ = ["Tasks", "TextFeatures", "load", "load_frame"]
