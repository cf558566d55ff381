"""Sites from rows that stay on Dask. Each partition sums up its own rows, and those are added."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from taskgrove._core import Float, for_kernels
from taskgrove.datasets._dask import DaskTable, Part, Reader, dask_module, merged, table_changed
from taskgrove.inference._base import Summary
from taskgrove.inference._gaussian import Site
from taskgrove.inference._sites.ep import Cavities, RowSites, damped
from taskgrove.inference._sites.keyed_sums import ByKey, Keyed, KeyedRows
from taskgrove.inference._sites.observations import Observations, in_single_trials
from taskgrove.inference._sites.summed_terms import KeyPlaces, SummedTerms
from taskgrove.inference._sites.sums import residual_sums, target_squares, task_sites

Basis = Float[np.ndarray, "D D"] | None  # T, where the model sees the columns mixed as X·T


class Sums(NamedTuple):
    """What travels. The `totals` are by task, and start with its rows, plain and weighted."""

    totals: Keyed
    sites: ByKey | None = None
    constant: float = 0.0
    change: float = 0.0


def _add(first: Sums | None, second: Sums | None) -> Sums | None:
    if first is None or second is None:
        return first or second
    return Sums(
        first.totals.plus(second.totals),
        first.sites and second.sites and first.sites.plus(second.sites),
        first.constant + second.constant,
        float(np.maximum(first.change, second.change)),
    )


def _totals(part: Part, *more: np.ndarray) -> Keyed:
    return Keyed(part.present, (part.design.totals(), part.design.weighted_totals(), *more))


def _exact_sums(frame: pd.DataFrame, _: str, reader: Reader) -> Sums | None:
    part = reader.read(frame)
    if part is None:
        return None
    design = part.design
    sites = KeyedRows(part).sums(design.sample_weight, design.row_weights * design.net)
    return Sums(_totals(part, target_squares(design)), sites)


def _residual_sums(frame: pd.DataFrame, _: str, common: tuple[Reader, Any, Any]) -> Sums | None:
    reader, weights, terms = common
    part = reader.read(frame)
    if part is None:
        return None
    return Sums(_totals(part, *residual_sums(part.design, weights[part.present], terms)))


class _Kept(NamedTuple):
    """What a worker keeps of a partition between sweeps."""

    sites: RowSites
    checksum: int


def _ep_sweep(
    frame: pd.DataFrame, _: str, common: tuple[Reader, Basis, ByKey | None], kept: Any
) -> tuple[_Kept | None, Sums | None]:
    """Sweep one partition, or with no posterior make its first sites."""
    reader, basis, posterior = common
    part = reader.read(frame)
    if posterior is not None and (kept and kept.checksum) != (part and _checksum(part)):
        raise table_changed("its rows, or their order, differ")
    if part is None:
        return None, None
    design = in_single_trials(part.design)
    design = design if basis is None else replace(design, X=design.X @ basis)
    keyed = KeyedRows(Part(design, part.present))
    rows = Observations.of(design)
    squares = target_squares(part.design)
    if posterior is None:
        sites = RowSites.first(rows, design.family, design.num_tasks)
        gram = task_sites(part.design, part.design.multiplicity, part.design.y).precision
        sums = Sums(_totals(part, squares, gram), keyed.sums(*rows.copies * sites.factors))
        return _Kept(sites, _checksum(part)), sums
    sites = RowSites(*map(for_kernels, kept.sites))  # which may have come from another worker
    moments = keyed.moments(posterior)
    cavities = Cavities.of(rows, sites.factors, moments)
    log_masses, wanted = cavities.proposal(design.family)
    sites, _residual, change = damped(rows, sites, wanted, moments)
    constant = cavities.constant(log_masses, sites.factors)
    sums = Sums(_totals(part, squares), keyed.sums(*rows.copies * sites.factors), constant, change)
    return _Kept(sites, kept.checksum), sums


def _checksum(part: Part) -> int:
    design = part.design
    columns = design.X.sum(1), design.y, part.present[design.task], *design.extras().values()
    levels = () if design.levels is None else design.levels.T
    return zlib.crc32(np.stack([*columns, *levels]).tobytes())


class PartitionedRows:
    """A table on Dask, as a fit sees it: its tasks stand at `places` among the fit's `count`."""

    def __init__(self, table: DaskTable, places: np.ndarray, count: int) -> None:
        self.table = table
        self.places = places
        self.count = count

    def totals(self, sums: Sums | None) -> tuple[np.ndarray, ...]:
        """Lay the totals out for all the fit's tasks. The first has their numbers of rows."""
        known = self.table.row_counts
        if sums is None or not np.array_equal(
            sums.totals.spread(sums.totals.keys, len(known))[0], known
        ):
            raise table_changed("its tasks have other numbers of rows")
        return sums.totals.spread(self.places[sums.totals.keys], self.count)

    def summarised(self) -> "PartitionedSites":
        """Sum up the rows: exactly if they are Gaussian, and otherwise into EP's first sites."""
        table = self.table
        if not table.schema.target.family.is_conjugate:
            return _PartitionedEP(self)
        sums = table.exact_sums or self._summed(_exact_sums, table.reader)
        found = PartitionedSites(self, sums)
        table.exact_sums = sums
        return found

    def residual_sums(
        self, weights: np.ndarray, terms: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """Return each task's sums of its residuals' sizes, and of their squares."""
        common = self.table.reader, weights[self.places], terms
        return self.totals(self._summed(_residual_sums, common))[2:]

    def _summed(self, work: Callable[..., Sums | None], common: object) -> Any:
        return merged(_add, self.table.partitions.map(work, common)).compute()


class PartitionedSites:
    """The sites that some sums come to, with each task's weighted rows, sum of y², and X'X."""

    def __init__(self, rows: PartitionedRows, sums: Sums) -> None:
        self._rows = rows
        self._basis: Basis = None
        _, self.weights, self.squares, *moments = rows.totals(sums)
        assert sums.sites is not None
        ties = rows.table.ties.renumbered(rows.places, rows.count)
        self._size = ties.size
        self._at = KeyPlaces(ties, rows.places, sums.sites) if ties.layout.has_terms else None
        self._take(sums.sites, sums.constant)
        self.moments = moments[0] if moments else self.summary.sites.precision

    def _take(self, sums: ByKey, constant: float) -> None:
        rows = self._rows
        precision, shift = sums.tasks.arrays
        own = precision[:, : self._size, : self._size], shift[:, : self._size]
        sites = Site(*Keyed(sums.tasks.keys, own).spread(rows.places[sums.tasks.keys], rows.count))
        self._sums, self._constant = sums, constant
        self._terms = None if self._at is None else SummedTerms(self._at, sums, np.ones(rows.count))
        summary = Summary.of_sites(sites, constant)
        if rows.table.schema.target.family.is_conjugate:
            summary = Summary(sites, -self.squares / 2, self.weights)
        self.summary = summary._replace(terms=self._terms)

    def mix(self, basis: Float[np.ndarray, "D D"]) -> None:
        """From now on give the sites on the weights of X·T, which are T'J T and T'h."""
        self._basis = basis
        self._take(self._sums.mixed(basis), self._constant)

    def refresh(self, marginals: Callable[[Summary], Any]) -> float:
        return 0.0


class _PartitionedEP(PartitionedSites):
    """Each sweep reads the partitions again. The row sites are results in Dask's graph, so those
    that are lost with a worker are made again, by the same steps."""

    def __init__(self, rows: PartitionedRows) -> None:
        self._rows = rows
        self._basis = None
        self._sweeps = 0
        self._kept: list[Any] = [None] * len(rows.table.partitions.frames)
        super().__init__(rows, self._swept(None))

    def refresh(self, marginals: Callable[[Summary], Any]) -> float:
        sums = self._swept(self._by_key(marginals(self.summary)))
        self._rows.totals(sums)  # which checks that the table is the same
        self._take(sums.sites, sums.constant)
        return float(sums.change)

    def _by_key(self, found: Any) -> ByKey:
        if self._terms is not None:
            return self._terms.by_key(found)
        tasks, entries, pairs = self._sums
        mean, covariance = (np.asarray(each)[self._rows.places[tasks.keys]] for each in found)
        return ByKey(Keyed(tasks.keys, (covariance, mean)), entries, pairs)

    def _swept(self, posterior: ByKey | None) -> Any:
        dask = dask_module()
        table = self._rows.table
        self._sweeps += 1
        # Later sweeps go first. Lost sites are then rebuilt one partition at a time, from one
        # read, where sweep by sweep would hold all those partitions in memory at once.
        with dask.annotate(priority=self._sweeps):
            common = table.reader, self._basis, posterior
            swept = table.partitions.map(_ep_sweep, common, self._kept)
            kept = [each[0] for each in swept]
            total = merged(_add, [each[1] for each in swept])
        total, *self._kept = dask.persist(total, *kept)
        del swept, kept  # they hold the last sweep's sites on the workers
        return total.compute()
