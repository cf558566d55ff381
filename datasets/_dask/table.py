"""`Tasks` whose rows stay on Dask. They hold the way to read the rows, and none of them."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from taskgrove._core.errors import InputError, collected_warnings, listing, plural
from taskgrove.datasets._dask.decisions import feature_moments, scaling_from, schema_of
from taskgrove.datasets._dask.partitions import Partitions
from taskgrove.datasets._dask.survey import Request, survey
from taskgrove.datasets._encoding.labels import factorise, positions
from taskgrove.datasets._encoding.missing import check_missing
from taskgrove.datasets._encoding.outliers import outlier_warnings
from taskgrove.datasets._encoding.scaling import Scaling
from taskgrove.datasets._encoding.schema import Schema
from taskgrove.datasets._encoding.target import check_likelihood
from taskgrove.datasets._tasks.tasks import Tasks


def needs_memory(purpose: str, other_way: str = "") -> InputError:
    return InputError(
        f"{purpose} needs the rows in memory, and this table's stay on Dask. {other_way}"
        f"{'Or use' if other_way else 'Use'} a sample that fits: "
        "Tasks.from_frame(frame.sample(frac=0.01).compute(), ...), or on the command line a single "
        "file."
    )


def changed(how: str) -> InputError:
    return InputError(
        f"The table changed after it was first read: {how}. It is read several times, and must "
        "give the same rows in the same order. If it is sampled or shuffled, write it to Parquet "
        "first. If its files were replaced, make the Tasks again."
    )


class Part(NamedTuple):
    """A partition's labelled rows, in standardised units."""

    X: np.ndarray
    y: np.ndarray
    task: np.ndarray  # places in `present`
    present: np.ndarray  # places among all the tasks, in order


class Reader(NamedTuple):
    request: Request
    schema: Schema
    scaling: Scaling

    def read(self, frame: pd.DataFrame) -> Part | None:
        """None where there are no labelled rows."""
        if not len(frame):
            return None
        (frame, labelled), schema, scaling = self.request.usable(frame), self.schema, self.scaling
        if not labelled.any():
            return None
        frame = frame if labelled.all() else frame[labelled]
        task, labels = factorise(frame[schema.task_column])
        present = positions(labels, schema.tasks)
        if (present < 0).any():
            raise changed(f"it has new tasks, {listing(np.array(labels)[present < 0])}")
        with collected_warnings() as new_levels:
            X, y = schema.encode(frame), schema.target.encode(frame[schema.target.name])
        if new_levels or (schema.target.classes and (y < 0).any()):
            raise changed("it has new levels or classes")
        y = (y - scaling.target_centre) / scaling.target_unit
        return Part(scaling.design(X), y, task, present)


class PartitionedTasks(Tasks):
    _partitions: Partitions
    _reader: Reader
    _length: int
    _row_counts: np.ndarray  # each task's labelled rows
    _constant: np.ndarray  # which features never vary
    _sums: Any = None  # of Gaussian rows, which the first fit keeps for the others

    @classmethod
    def _of(
        cls, partitions: Partitions, request: Request, likelihood: str | None, positive: object
    ) -> Self:
        check_missing(request.missing)
        if likelihood is not None:
            check_likelihood(likelihood)
        self, found = object.__new__(cls), survey(partitions, request)
        self._schema = schema = schema_of(found, request, likelihood, positive)
        features, target = feature_moments(found, schema), found.columns[schema.target.name]
        scaling = scaling_from(features, target.labelled, self.likelihood)
        self._partitions, self._reader = partitions, Reader(request, schema, scaling)
        tasks = found.columns[schema.task_column].tally.entries
        self._row_counts = np.array([tasks[task].labelled for task in schema.tasks])
        self._length, self._constant = found.kept, np.array([x.constant for x in features], bool)
        extremes = {name: found.columns[name].extremes for name in schema.amounts}
        self._doubt(outlier_warnings(extremes, self._labelled_count))
        return self

    def __getattr__(self, name: str) -> Any:
        """Whatever reaches for the rows is told why there are none."""
        if name in ("_frame", "_X", "_y", "_task"):
            raise needs_memory("This")
        raise AttributeError(f"'Tasks' object has no attribute {name!r}")

    @property
    def y(self) -> np.ndarray:
        raise needs_memory("y", "Take the column from the Dask frame. ")

    def to_frame(self) -> pd.DataFrame:
        raise needs_memory("to_frame", "Use the Dask frame itself. ")

    def split(self, train: float, seed: int = 0) -> tuple[Self, Self]:
        raise needs_memory("split", "Split the Dask frame first, with its random_split. ")

    @property
    def _labelled_count(self) -> int:
        return int(self._row_counts.sum())

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        count = len(self._partitions.frames)
        return f"{super().__repr__()[:-1]}; on Dask, in {plural(count, 'partition')}>"


def require_memory(data: object, purpose: str, other_way: str = "") -> None:
    if isinstance(data, PartitionedTasks):
        raise needs_memory(purpose, other_way)
