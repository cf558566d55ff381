"""Dask frames whose partitions are exactly the pandas frames given."""

import dask
import dask.dataframe as dd
import numpy as np
from tables import shops

import taskgrove as tg


def dask_frame(parts, read=lambda part: part):
    frames = [dask.delayed(read, pure=False)(part) for part in parts]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(frames, parts[0].iloc[:0], verify_meta=False)


def cut(frame, *places):
    return [frame.iloc[a:b] for a, b in zip([0, *places], [*places, len(frame)], strict=True)]


def dealt_shops(likelihood="gaussian"):
    """Three partitions with rows of every shop, an empty one, and one that lacks a shop."""
    frame = shops(likelihood)
    hand = np.where(frame["shop"] == "c", frame.index % 3, frame.index % 4)
    return [frame[hand == number] for number in (0, 1, -1, 2, 3)]


def on_dask(parts, **options):
    return tg.Tasks.from_dask(dask_frame(parts), "sales", "shop", **options)
