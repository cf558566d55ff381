"""The memory of the cache of planes."""

import numpy as np
from scipy import sparse

from taskgrove.inference.structured._planes import Cache, live_planes
from taskgrove.models.structured import Rows


def empty_cache(examples: int, planes: int = 0, entries: int = 0) -> Cache:
    pool = Rows(np.zeros(planes + 1, np.int64), np.empty(entries, np.int32), np.empty(entries))
    numbers = [np.zeros(planes, kind) for kind in (float, float, float, float, np.int64, np.int64)]
    return Cache(np.zeros(1, np.int64), np.full(examples, -1), pool, *numbers)


def plane_matrix(cache: Cache, width: int) -> sparse.csr_array:
    starts = cache.planes.starts[: cache.used[0] + 1]
    entries = cache.planes.values[: starts[-1]], cache.planes.places[: starts[-1]], starts
    return sparse.csr_array(entries, (cache.used[0], width))


def with_room(cache: Cache, planes: int, entries: int, width: int) -> Cache:
    """This cache if so much more fits, and otherwise a larger one without the dropped planes."""
    used = cache.used[0]
    if used + planes <= len(cache.alphas) and (
        cache.planes.starts[used] + entries <= len(cache.planes.values)
    ):
        return cache
    live, owners = live_planes(cache)
    kept = plane_matrix(cache, width)[live]
    count = len(live)
    larger = empty_cache(len(cache.heads), 3 * (count + planes), 3 * (kept.nnz + entries))
    for new, old in zip(larger.planes, (kept.indptr, kept.indices, kept.data), strict=True):
        new[: len(old)] = old
    for name in ("margins", "squares", "alphas", "earlier", "idle"):
        getattr(larger, name)[:count] = getattr(cache, name)[live]
    larger.used[0] = count
    larger.links[:count] = np.where(np.diff(owners, append=-1) == 0, np.arange(count) + 1, -1)
    examples, firsts = np.unique(owners, return_index=True)
    larger.heads[examples] = firsts
    return larger
