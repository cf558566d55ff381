"""Kernels that call kernels, and what the user is told while they compile."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from taskgrove._core import bare_kernel, display, inlined, numba_kernel, progress_display


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@inlined
def _sum_and_gap(a, b):
    return a + b, a - b


@bare_kernel
def _entry(pair, place):
    if place >= len(pair.first):
        raise IndexError("No such place.")
    total, gap = _sum_and_gap(pair.first[place], pair.second[place])
    return total * gap


@numba_kernel
def _entries(pair, count):
    found = np.empty(count)
    for place in range(count):
        found[place] = _entry(pair, place) + _sum_and_gap(place, 1)[0]
    return found


def test_a_kernel_calls_others_at_any_types_and_passes_on_their_errors():
    pair = Pair(np.array([3.0, 5.0]), np.array([1.0, 4.0]))
    assert _entries(pair, 2).tolist() == [8 + 1, 9 + 2]
    assert _entry(pair, 1) == 9
    with pytest.raises(IndexError, match="No such place"):
        _entries(pair, 3)


def test_the_wait_is_explained_once_and_only_if_something_compiles(tmp_path, monkeypatch, capsys):
    def said(wanted, *values):
        display._explain_the_wait.cache_clear()
        with progress_display(wanted):
            for value in values:
                assert numba_kernel(double)(value) == 2 * value
        return capsys.readouterr().err.splitlines()

    def double(x):
        return 2 * x

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (line,) = said(True, 1, 1.5)
    assert line.startswith("Compiling")
    assert said(True, 1, 1.5) == []
    assert said(False, 1j) == []
