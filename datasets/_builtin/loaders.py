"""The data sets that can be had by name."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from taskgrove._core import InputError, suggestion
from taskgrove.datasets._builtin import public as _public
from taskgrove.datasets._builtin.sources import read_source
from taskgrove.datasets._columns import label
from taskgrove.datasets._tasks import Tasks, text_tasks

_READERS = {
    "bikeshare": _public.bikeshare,
    "landmine": _public.landmine,
    "sentiment": _public.sentiment,
    "newsgroups": _public.newsgroups,
    "school": _public.school,
    "computer_survey": _public.computer_survey,
}
_OTHER_NAMES = {"20newsgroups": "newsgroups"}


def load_frame(
    name: str,
    data_dir: str | os.PathLike[str] | None = None,
    *,
    tasks: Sequence[object] | None = None,
) -> pd.DataFrame:
    """A data set's rows, by name, as a pandas frame.

    Args:
        name: "bikeshare", which comes with the package, or "landmine", "sentiment", "newsgroups",
            "school" or "computer_survey".
        data_dir: The folder that holds the files. Without it they are looked for in
            $TASKGROVE_DATA, and otherwise downloaded to a cache.
        tasks: The tasks to keep. The default is all.

    Returns:
        The task, the target, and then the features or a column "text".
    """
    if not isinstance(name, str) or (name := _OTHER_NAMES.get(name, name)) not in _READERS:
        raise InputError(f"There is no data set {name!r}. {suggestion(str(name), _READERS)}")
    frame = _READERS[name](partial(read_source, data_dir=data_dir))
    if tasks is None:
        return frame
    labels = frame.iloc[:, 0].map(label)
    wanted = [label(task) for task in ([tasks] if np.isscalar(tasks) else tasks)]
    if not wanted:
        raise InputError("tasks= is empty. Name some, or leave it out to have them all.")
    for task in sorted(set(wanted) - set(labels)):
        raise InputError(f"{name} has no task {task!r}. {suggestion(task, labels.unique())}")
    return frame[labels.isin(wanted)].reset_index(drop=True)


def load(
    name: str,
    data_dir: str | os.PathLike[str] | None = None,
    *,
    tasks: Sequence[object] | None = None,
    dimensions: int | None = None,
) -> Tasks:
    """A data set, by name. The manual's page "Data sets" describes and credits each.

    Args:
        name: "bikeshare", which comes with the package, or "landmine", "sentiment", "newsgroups",
            "school" or "computer_survey".
        data_dir: The folder that holds the files. Without it they are looked for in
            $TASKGROVE_DATA, and otherwise downloaded to a cache.
        tasks: The tasks to keep. The default is all.
        dimensions: How many features a text becomes. The default is 50. `split` and `compare` learn
            them anew, from their training rows alone.

    Returns:
        The rows, ready to fit. Those of texts also have `text_features`, which turns new texts into
            the same columns.

    Examples:
        >>> import taskgrove as tg
        >>> data = tg.datasets.load("bikeshare")
        >>> len(data), len(data.tasks)
        (8645, 24)
        >>> data.features
        ('workingday', 'temp', 'hum', 'windspeed', 'rain', 'day')
    """
    frame = load_frame(name, data_dir, tasks=tasks)
    if "text" in frame:
        return text_tasks(frame, 50 if dimensions is None else dimensions)
    if dimensions is not None:
        raise InputError(f"dimensions= goes with texts, and {name} has none.")
    return Tasks.from_frame(frame, target=frame.columns[1], task=frame.columns[0])
