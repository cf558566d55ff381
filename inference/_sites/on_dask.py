"""Sites from rows that stay on Dask. Each partition sums up its own tasks, and those are added."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove.datasets._dask import DaskTable, Part, Reader, dask_module, merged, table_changed
from taskgrove.inference._base import FixedSites, Summariser, Summary
from taskgrove.inference._gaussian import Gaussian, Site
from taskgrove.inference._sites.batches import Batches, in_single_trials
from taskgrove.inference._sites.ep import Piece, RowSites, sweep
from taskgrove.inference._sites.sums import exact_summary, residual_sums, target_squares, task_sites


class Sums(NamedTuple):
    """What travels: some arrays, each with a line for each task that is `present`."""

    present: np.ndarray
    arrays: tuple[np.ndarray, ...]
    constant: float = 0.0
    change: float = 0.0


def _add(first: Sums | None, second: Sums | None) -> Sums | None:
    if first is None or second is None:
        return first or second
    present = np.union1d(first.present, second.present)
    places = [np.searchsorted(present, each.present) for each in (first, second)]
    arrays = _spread(first.arrays, places[0], len(present))
    for total, more in zip(arrays, second.arrays, strict=True):
        total[places[1]] += more
    change = float(np.maximum(first.change, second.change))
    return Sums(present, arrays, first.constant + second.constant, change)


def _spread(arrays: Any, places: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Put the arrays' lines at these places, among lines of zeros."""
    wide = tuple(np.zeros((count, *array.shape[1:])) for array in arrays)
    for target, array in zip(wide, arrays, strict=True):
        target[places] = array
    return wide


def _totals(part: Part) -> tuple[np.ndarray, ...]:
    """Count each task's rows, first plainly and then by their weights."""
    return part.design.totals(), part.design.weighted_totals()


def _exact_sums(frame: pd.DataFrame, _: str, reader: Reader) -> Sums | None:
    part = reader.read(frame)
    if part is None:
        return None
    sites = exact_summary(part.design).sites
    return Sums(part.present, (*_totals(part), target_squares(part.design), *sites))


def _residual_sums(frame: pd.DataFrame, _: str, common: tuple[Reader, np.ndarray]) -> Sums | None:
    reader, weights = common
    part = reader.read(frame)
    if part is None:
        return None
    return Sums(part.present, (*_totals(part), *residual_sums(part.design, weights[part.present])))


class _Kept(NamedTuple):
    """What a worker keeps of a partition between sweeps: its row sites, without the padding."""

    rows: np.ndarray
    damping: np.ndarray
    checksum: int

    @classmethod
    def of(cls, piece: Piece, checksum: int) -> "_Kept":
        real = piece.batches.real > 0
        return cls(np.stack([each[real] for each in piece.rows[:3]]), piece.rows.damping, checksum)

    def piece(self, batches: Batches) -> Piece:
        precision, shift, last_step = padded = np.zeros((3, *batches.real.shape))
        padded[:, batches.real > 0] = self.rows
        return Piece(batches, RowSites(precision, shift, last_step, self.damping))


def _ep_sweep(
    frame: pd.DataFrame, _: str, common: tuple[Reader, Gaussian | None], kept: Any
) -> tuple[_Kept | None, Sums | None]:
    """Sweep one partition, or with no posterior make its first sites."""
    reader, posterior = common
    part = reader.read(frame)
    if posterior is not None and (kept and kept.checksum) != (part and _checksum(part)):
        raise table_changed("its rows, or their order, differ")
    if part is None:
        return None, None
    design = in_single_trials(part.design)
    likelihood = design.family
    totals = (*_totals(part), target_squares(part.design))
    if posterior is None:
        piece = Piece.first(design, likelihood)
        moments = task_sites(part.design, part.design.multiplicity, part.design.y).precision
        sums = Sums(part.present, (*totals, *piece.task_sites(), moments))
        return _Kept.of(piece, _checksum(part)), sums
    piece = kept.piece(Batches.of(design))
    own = Gaussian(*(each[part.present] for each in posterior))
    found = sweep(likelihood, piece, piece.batches.moments(own))
    sums = Sums(part.present, (*totals, *found.sites), found.constant, found.change)
    return _Kept.of(found.piece, kept.checksum), sums


def _checksum(part: Part) -> int:
    design = part.design
    columns = design.X.sum(1), design.y, part.present[design.task], *design.extras().values()
    return zlib.crc32(np.stack(columns).tobytes())


class PartitionedRows:
    """A table on Dask, as a fit sees it: its tasks stand at `places` among the fit's `count`."""

    def __init__(self, table: DaskTable, places: np.ndarray, count: int) -> None:
        self.table = table
        self.places = places
        self._count = count

    def totals(self, sums: Sums | None) -> tuple[np.ndarray, ...]:
        """Lay the arrays out for all the fit's tasks. The first has their numbers of rows."""
        known = self.table.row_counts
        if sums is None or not np.array_equal(
            _spread(sums.arrays[:1], sums.present, len(known))[0], known
        ):
            raise table_changed("its tasks have other numbers of rows")
        return _spread(sums.arrays, self.places[sums.present], self._count)

    def summarised(self) -> tuple[Summariser, np.ndarray, np.ndarray, np.ndarray]:
        """Return the sites, and each task's weighted number of rows, sum of y², and X'X."""
        table = self.table
        if not table.schema.target.family.is_conjugate:
            swept = _PartitionedEP(self)
            return swept, swept.weights, swept.squares, swept.moments
        sums = table.exact_sums or self._summed(_exact_sums, table.reader)
        _, rows, squares, *sites = self.totals(sums)
        table.exact_sums = sums
        return FixedSites(Summary(Site(*sites), -squares / 2, rows)), rows, squares, sites[0]

    def residual_sums(self, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each task's sums of its residuals' sizes, and of their squares."""
        common = self.table.reader, weights[self.places]
        return self.totals(self._summed(_residual_sums, common))[2:]

    def _summed(self, work: Callable[..., Sums | None], common: object) -> Sums | None:
        return merged(_add, self.table.partitions.map(work, common)).compute()


class _PartitionedEP:
    """Each sweep reads the partitions again. The row sites are results in Dask's graph, so those
    that are lost with a worker are made again, by the same steps."""

    def __init__(self, rows: PartitionedRows) -> None:
        self._rows = rows
        self._sweeps = 0
        self._kept: list[Any] = [None] * len(rows.table.partitions.frames)
        self._advance(None)

    def refresh(self, marginals: Callable[[Summary], Gaussian]) -> float:
        found = marginals(self.summary)
        return self._advance(Gaussian(*(np.asarray(each)[self._rows.places] for each in found)))

    def _advance(self, posterior: Gaussian | None) -> float:
        dask = dask_module()
        table = self._rows.table
        self._sweeps += 1
        # Later sweeps go first. Lost sites are then rebuilt one partition at a time, from one
        # read, where sweep by sweep would hold all those partitions in memory at once.
        with dask.annotate(priority=self._sweeps):
            swept = table.partitions.map(_ep_sweep, (table.reader, posterior), self._kept)
            kept = [each[0] for each in swept]
            total = merged(_add, [each[1] for each in swept])
        total, *self._kept = dask.persist(total, *kept)
        del swept, kept  # they hold the last sweep's sites on the workers
        sums = total.compute()
        _, self.weights, self.squares, precision, shift, *moments = self._rows.totals(sums)
        if posterior is None:
            (self.moments,) = moments
        self.summary = Summary.of_sites(Site(precision, shift), sums.constant)
        return sums.change
