"""The loops of a sparse factor H = L D L' of the nested levels' precision. They check no index.

The unknowns are numbered: the n nested coefficients u, then a task's W weights, and then the
entries of the cross precision, each of which stands for one coefficient of the dense block in one
task. Only the columns of u are held. Each lists its own number, and then the later unknowns that
it is tied to, in order. The first of those is its *parent*, whose column holds all the others.
"""

from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, Int, numba_kernel


class Pattern(NamedTuple):
    """Where the factor has entries."""

    starts: Int[np.ndarray, " n+1"]  # of each column
    unknowns: Int[np.ndarray, " E"]
    owners: Int[np.ndarray, " n"]  # each coefficient's task, or -1 if its level has no rows
    entry_columns: Int[np.ndarray, " L"]  # the place in γ of each entry of the cross precision
    # The entries for the curves' columns, which every coefficient that has rows is tied to. The
    # loops leave the products of two of those to BLAS. It may list none.
    of_basis: Int[np.ndarray, "U B"]


class NestedRows(NamedTuple):
    """Each row's loadings on the unknowns."""

    task: Int[np.ndarray, " N"]
    X: Float[np.ndarray, "N W"]
    basis: Float[np.ndarray, "N B"]
    first_entries: Int[np.ndarray, " K"]  # the unknown of each task's first column of the basis
    unknowns: Int[np.ndarray, "N Q"]  # of its levels, nested or not
    values: Float[np.ndarray, "N Q"]


@numba_kernel
def _gather(
    rows: NestedRows, row: int, count: int, unknowns: np.ndarray, values: np.ndarray
) -> None:
    """List all of one row's loadings, with those of its levels first."""
    levels, size = rows.values.shape[1], rows.X.shape[1]
    for a in range(levels):
        unknowns[a] = rows.unknowns[row, a]
        values[a] = rows.values[row, a]
    for a in range(size):
        unknowns[levels + a] = count + a
        values[levels + a] = rows.X[row, a]
    for a in range(rows.basis.shape[1]):
        unknowns[levels + size + a] = rows.first_entries[rows.task[row]] + a
        values[levels + size + a] = rows.basis[row, a]


@numba_kernel
def _place_of(pattern: Pattern, column: int, unknown: int, guess: int) -> int:
    """Find an unknown in a column that has it. It often follows the last that was found."""
    low, high = pattern.starts[column], pattern.starts[column + 1]
    if low <= guess < high and pattern.unknowns[guess] == unknown:
        return guess
    while high - low > 1:
        middle = (low + high) // 2
        if pattern.unknowns[middle] <= unknown:
            low = middle
        else:
            high = middle
    return low


@numba_kernel
def _after_basis(pattern: Pattern, place: int, first_entry: int) -> int:
    """Return this place of a column, or if it is one of the curves' the next that is not."""
    unknown = pattern.unknowns[place]
    if unknown < first_entry:
        return place
    return place + max(pattern.of_basis.shape[1] - pattern.entry_columns[unknown - first_entry], 0)


@numba_kernel
def filled(
    starts: np.ndarray, unknowns: np.ndarray, total: int
) -> tuple[Int[np.ndarray, " n+1"], Int[np.ndarray, " E"]]:
    """Add to each column of H's lower triangle what eliminating the earlier ones fills in.

    That is all of each child's column. The columns that are returned are not sorted.
    """
    count = len(starts) - 1
    found_starts = np.zeros(count + 1, np.int64)
    found = np.empty(len(unknowns), np.int64)
    latest = np.full(total, -1)  # column that has each unknown
    first_child = np.full(count, -1)
    next_child = np.full(count, -1)
    for column in range(count):
        end = found_starts[column]
        parent = total
        child = column  # whose ties in H come first
        while child >= 0:
            is_own = child == column
            more = (
                unknowns[starts[child] : starts[child + 1]]
                if is_own
                else found[found_starts[child] : found_starts[child + 1]]
            )
            if end + len(more) > len(found):
                found = np.concatenate((found, np.empty(len(found) + len(more), np.int64)))
            for unknown in more:
                if unknown >= column and latest[unknown] != column:
                    latest[unknown] = column
                    found[end] = unknown
                    end += 1
                    if column < unknown < parent:
                        parent = unknown
            child = first_child[column] if is_own else next_child[child]
        found_starts[column + 1] = end
        if parent < count:
            next_child[column] = first_child[parent]
            first_child[parent] = column
    return found_starts, found[: found_starts[count]]


@numba_kernel
def add_rows(
    pattern: Pattern,
    rows: NestedRows,
    precision: np.ndarray,
    shift: np.ndarray,
    total: np.ndarray,
    total_shift: np.ndarray,
) -> None:
    """Add each row's p l l' to the columns of u, and its s l to their shifts."""
    count = len(pattern.owners)
    width = rows.values.shape[1] + rows.X.shape[1] + rows.basis.shape[1]
    unknowns, values = np.empty(width, np.int64), np.empty(width)
    for row in range(len(precision)):
        _gather(rows, row, count, unknowns, values)
        for a in range(rows.values.shape[1]):
            column = unknowns[a]
            if column >= count:
                continue
            total_shift[column] += shift[row] * values[a]
            place = pattern.starts[column] - 1
            for b in range(width):
                if unknowns[b] >= column:
                    place = _place_of(pattern, column, unknowns[b], place + 1)
                    total[place] += precision[row] * values[a] * values[b]


@numba_kernel
def eliminate(
    pattern: Pattern,
    values: np.ndarray,
    shift: np.ndarray,
    tasks: tuple[np.ndarray, np.ndarray],
    cross: np.ndarray,
    terms: tuple[np.ndarray, np.ndarray],
    undo: bool,
) -> None:
    """Integrate u out of a Gaussian factor in place, or `undo` that.

    The `values` become D, with L below it, and `shift` becomes L⁻¹ h. The tasks' sites, the cross
    precision and the terms' site become their Schur complements.
    """
    starts, unknowns, owners, entry_columns, _ = pattern
    count, size = len(owners), tasks[1].shape[1]
    for step in range(count):
        column = count - 1 - step if undo else step
        task = owners[column]
        first, stop = starts[column], starts[column + 1]
        for a in range(first + 1, stop if undo else first):
            values[a] *= values[first]
        for a in range(first + 1, stop):
            ratio = (-1 if undo else 1) * values[a] / values[first]
            i = unknowns[a]
            if i < count:
                shift[i] -= ratio * shift[column]
                place = starts[i]
                for b in range(a, stop):
                    while unknowns[place] != unknowns[b]:
                        place += 1
                    values[place] -= ratio * values[b]
            elif i < count + size:
                i -= count
                tasks[1][task, i] -= ratio * shift[column]
                for b in range(a, stop):
                    j = unknowns[b] - count
                    if j < size:
                        tasks[0][task, i, j] -= ratio * values[b]
                        tasks[0][task, j, i] = tasks[0][task, i, j]
                    else:
                        cross[j - size, i] -= ratio * values[b]
            else:
                i = entry_columns[i - count - size]
                terms[1][i] -= ratio * shift[column]
                for b in range(_after_basis(pattern, a, count + size), stop):
                    j = entry_columns[unknowns[b] - count - size]
                    terms[0][i, j] -= ratio * values[b]
                    terms[0][j, i] = terms[0][i, j]
            if not undo:
                values[a] = ratio


@numba_kernel
def substitute(
    pattern: Pattern,
    factor: np.ndarray,
    weights: Float[np.ndarray, "S K W"],
    terms: Float[np.ndarray, "S T"],
    source: Float[np.ndarray, "S n"],
    total: Float[np.ndarray, "S n"],
    sign: float,
) -> None:
    """From the last column to the first, add sign · Σ_i L_ij x_i to `total`, where x is the
    `source` and then the weights and the terms. With one array for both, that solves L' x = b."""
    starts, unknowns, owners, entry_columns, _ = pattern
    count, size = len(owners), weights.shape[2]
    for draw in range(len(total)):
        for column in range(count - 1, -1, -1):
            product = 0.0
            for a in range(starts[column] + 1, starts[column + 1]):
                i = unknowns[a]
                if i < count:
                    product += factor[a] * source[draw, i]
                elif i < count + size:
                    product += factor[a] * weights[draw, owners[column], i - count]
                else:
                    product += factor[a] * terms[draw, entry_columns[i - count - size]]
            total[draw, column] += sign * product


@numba_kernel
def selected_inverse(
    pattern: Pattern,
    factor: np.ndarray,
    weights: np.ndarray,
    cross: np.ndarray,
    terms: np.ndarray,
    found: np.ndarray,
) -> None:
    """Complete the covariance Z at the pattern's entries, given its parts among the other unknowns.

    These are Takahashi's equations: Z_ji = δ_ji / D_j - Σ_{k > j} L_kj Z_ki.
    """
    starts, unknowns, owners, entry_columns, _ = pattern
    count, size = len(owners), weights.shape[1]
    for column in range(count - 1, -1, -1):
        first, stop = starts[column], starts[column + 1]
        for a in range(first + 1, stop):
            i = unknowns[a] - count
            place = starts[unknowns[a]] if i < 0 else 0
            for b in range(_after_basis(pattern, a, count + size), stop):
                j = unknowns[b] - count
                if i < 0:
                    while unknowns[place] != unknowns[b]:
                        place += 1
                    covariance = found[place]
                elif j < size:
                    covariance = weights[owners[column], i, j]
                elif i < size:
                    covariance = cross[j - size, i]
                else:
                    covariance = terms[entry_columns[i - size], entry_columns[j - size]]
                found[a] -= factor[b] * covariance
                if b > a:
                    found[b] -= factor[a] * covariance
        found[first] = 1 / factor[first]
        for a in range(first + 1, stop):
            found[first] -= factor[a] * found[a]


@numba_kernel
def add_row_covariances(
    pattern: Pattern,
    rows: NestedRows,
    covariance: np.ndarray,
    variances: Float[np.ndarray, " N"],
    with_weights: Float[np.ndarray, "N W"],
) -> None:
    """Add what u adds to the variance of each row's f, and to its covariance with the weights."""
    count, size = len(pattern.owners), rows.X.shape[1]
    width = rows.values.shape[1] + size + rows.basis.shape[1]
    unknowns, values = np.empty(width, np.int64), np.empty(width)
    for row in range(len(variances)):
        _gather(rows, row, count, unknowns, values)
        for a in range(rows.values.shape[1]):
            column = unknowns[a]
            if column >= count:
                continue
            place = pattern.starts[column] - 1
            for b in range(width):
                if unknowns[b] >= column:
                    place = _place_of(pattern, column, unknowns[b], place + 1)
                    part = values[a] * covariance[place]
                    variances[row] += (1 + (unknowns[b] > column)) * part * values[b]
                    if count <= unknowns[b] < count + size:
                        with_weights[row, unknowns[b] - count] += part


@numba_kernel
def pass_on(
    pattern: Pattern,
    factor: np.ndarray,
    loadings: tuple[np.ndarray, np.ndarray],
    on_weights: Float[np.ndarray, "M W"],
    on_basis: Float[np.ndarray, "M B"],
    on_levels: tuple[np.ndarray, np.ndarray],
) -> Float[np.ndarray, " M"]:
    """Write each q·u as a linear function of the other unknowns, plus an independent error.

    With r = L⁻¹ q, that function is r's later part, and the error's variance is Σ r_j² / D_j, which
    is returned. `loadings` and `on_levels` are each places and values.
    """
    starts, unknowns, owners, entry_columns, _ = pattern
    count, size = len(owners), on_weights.shape[1]
    solved = np.zeros(count + size + len(entry_columns))
    variances = np.zeros(len(on_weights))
    heads = np.empty(loadings[0].shape[1], np.int64)  # each climbs from a coefficient to its root
    for row in range(len(variances)):
        for a in range(len(heads)):
            heads[a] = loadings[0][row, a] if loadings[1][row, a] else count
            solved[heads[a]] += loadings[1][row, a]
        used = 0
        while heads.min() < count:
            column = heads.min()
            first, stop = starts[column], starts[column + 1]
            variances[row] += solved[column] ** 2 / factor[first]
            parent = min(unknowns[first + 1], count) if first + 1 < stop else count
            for a in range(first + 1, stop):
                solved[unknowns[a]] -= factor[a] * solved[column]
            solved[column] = 0
            for a in range(len(heads)):
                heads[a] = parent if heads[a] == column else heads[a]
            for i in unknowns[first + 1 : stop if parent == count else first + 1]:
                if i < count + size:
                    on_weights[row, i - count] += solved[i]
                elif entry_columns[i - count - size] < on_basis.shape[1]:
                    on_basis[row, entry_columns[i - count - size]] += solved[i]
                else:
                    on_levels[0][row, used] = entry_columns[i - count - size]
                    on_levels[1][row, used] = solved[i]
                    used += 1
                solved[i] = 0
    return variances
