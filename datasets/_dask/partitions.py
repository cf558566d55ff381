"""A table in parts that Dask reads on demand, and work on them whose order is fixed."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

from taskgrove._core import InputError
from taskgrove.datasets._columns import spellings

_T = TypeVar("_T")
_FAN_IN = 8


def dask_module(name: str = "dask") -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            "Dask frames, folders of Parquet files and schedulers need the extra 'dask': "
            "in taskgrove's folder, pip install '.[dask]'."
        ) from None


def is_dask(value: object, kind: str = "DataFrame") -> bool:
    """Nothing is imported: whoever holds a Dask frame has done that."""
    return isinstance(value, getattr(sys.modules.get("dask.dataframe"), kind, ()))


def with_only(frame: Any, names: Sequence[str]) -> Any:
    """A Dask frame without its other columns, which then need not be read."""
    spelled = spellings(frame.columns, names)
    kept = [own for own, name in zip(frame.columns, spelled, strict=True) if name in names]
    return frame if len(kept) in (0, len(spelled)) else frame[kept]


@contextmanager
def named_in_errors(partition: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In {partition}: {error}") from None


class Sealed:
    """A value that Dask passes on whole. It would search a record for tasks, and rebuild it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def shared(value: object) -> Any:
    """A value that is in the graph once, however many partitions use it. It arrives `Sealed`."""
    return dask_module().delayed(Sealed(value), traverse=False)


class Partitions(NamedTuple):
    frames: Sequence[Any]  # a delayed pandas frame each
    names: Sequence[str]  # for messages

    @classmethod
    def of(cls, frame: Any) -> "Partitions":
        # Dask's full optimisation would merge small partitions, and so renumber them.
        frames = frame.simplify().to_delayed(optimize_graph=False)
        return cls(frames, [f"partition {number}" for number in range(len(frames))])

    def map(self, work: Callable[..., Any], common: object, *each: Sequence[Any]) -> list[Any]:
        """`work(frame, name, common, *own)` for each partition, delayed."""
        call = dask_module().delayed(_call)
        box = shared(common)
        title = f"{work.__name__.strip('_')}-{uuid4().hex}"
        return [
            call(work, box, *own, dask_key_name=(title, number))
            for number, own in enumerate(zip(self.frames, self.names, *each, strict=True))
        ]


def _call(work: Callable[..., Any], box: Sealed, frame: Any, name: str, *own: Any) -> Any:
    with named_in_errors(name):
        return work(frame, name, box.value, *own)


def _merge(two: Callable[[_T, _T], _T], *parts: _T) -> _T:
    return reduce(two, parts)


def merged(two: Callable[[_T, _T], _T], parts: Sequence[Any]) -> Any:
    """Delayed results as one. Neighbours are merged, so rounding does not depend on scheduling."""
    merge = dask_module().delayed(_merge)
    while len(parts) > 1:
        parts = [merge(two, *parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0]
