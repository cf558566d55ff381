"""The data sets that come with the package."""

from importlib.resources import files

import numpy as np
import pandas as pd

from taskgrove.datasets._errors import InputError, suggestion
from taskgrove.datasets._tasks import Tasks


def _bikeshare() -> Tasks:
    with (files("taskgrove.datasets") / "bikeshare.csv").open("rb") as file:
        frame = pd.read_csv(file)
    frame["log_bikers"] = np.log(frame.pop("bikers"))
    return Tasks.from_frame(frame, target="log_bikers", task="hr")


_LOADERS = {"bikeshare": _bikeshare}


def load(name: str) -> Tasks:
    """A data set, by name.

    "bikeshare" is 8,645 hours of bicycle rentals in Washington, DC, in 2011, with one task for
    each hour of the day (Fanaee-T and Gama 2013, CC BY 4.0).
    """
    if name not in _LOADERS:
        raise InputError(f"There is no data set {name!r}. {suggestion(str(name), _LOADERS)}")
    return _LOADERS[name]()
