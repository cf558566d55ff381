"""Passes that bring a bounded part of a table's rows to the client."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from taskgrove.datasets._dask.partitions import Partitions, merged
from taskgrove.datasets._dask.survey import Request, own_order

Choice = Callable[[pd.DataFrame], pd.DataFrame]  # of some rows among those that it is given


def _common_type(parts: Sequence[pd.Series]) -> pd.CategoricalDtype:
    """Join partitions' categories, in any order that the one which declares the most has."""
    types = [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    longest = max(types, key=lambda each: len(each.categories))
    if all(part.dtype is longest or part.dtype == longest for part in parts):
        return longest
    values = pd.concat([part.astype(object) for part in parts]).dropna().unique().tolist()
    every = pd.Index([*longest.categories, *values]).unique()
    if own_order(longest):
        return pd.CategoricalDtype(every, longest.ordered)
    return pd.Categorical(every).dtype


def joined(*frames: pd.DataFrame | None) -> pd.DataFrame | None:
    """Put frames one under another. A category stays one, though their categories differ."""
    present = [frame for frame in frames if frame is not None and len(frame)]
    if len(present) < 2:
        return next(iter(present), None)
    names = {k for each in present for k in each if isinstance(each[k].dtype, pd.CategoricalDtype)}
    types = {name: _common_type([frame[name] for frame in present]) for name in names}
    return pd.concat([frame.astype(types) for frame in present])


def _chosen(
    frame: pd.DataFrame, _: str, common: tuple[Request, Choice, bool]
) -> pd.DataFrame | None:
    request, choose, only_labelled = common
    if not len(frame):
        return None
    frame, labelled = request.usable(frame)
    frame = frame[labelled] if only_labelled else frame
    return choose(frame) if len(frame) else None


def _joined_again(again: Choice | None, *frames: pd.DataFrame | None) -> pd.DataFrame | None:
    both = joined(*frames)
    return both if both is None or again is None else again(both)


def gathered(
    partitions: Partitions,
    request: Request,
    choose: Choice,
    again: Choice | None = None,
    *,
    only_labelled: bool = False,
) -> pd.DataFrame:
    """Join what is chosen of each partition's usable rows. `again` cuts down two parts' choices."""
    parts = partitions.map(_chosen, (request, choose, only_labelled))
    return merged(partial(_joined_again, again), parts).compute()


def _sampled(frame: pd.DataFrame, name: str, common: tuple[Request, float]) -> pd.DataFrame | None:
    request, share = common
    if not len(frame) or not len(frame := request.given(frame)):
        return None
    is_kept = np.random.default_rng(zlib.crc32(name.encode())).random(len(frame)) < share
    amounts = frame.select_dtypes("number").astype(float).to_numpy()
    amounts = amounts[:, ~np.isnan(amounts).all(0)]
    is_kept[np.nanargmin(amounts, 0)] = is_kept[np.nanargmax(amounts, 0)] = True
    return frame[is_kept]


def sample_of(partitions: Partitions, request: Request, share: float) -> pd.DataFrame:
    """Gather about this share of the rows as they were given, with each column's extremes."""
    return merged(joined, partitions.map(_sampled, (request, share))).compute()
