"""Columns out of pandas, and the quick ways of reading them, beside the slow and obvious ones."""

import pickle
import re
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from taskgrove import Tasks
from taskgrove.datasets._columns import Extremes, factorise, in_order, label
from taskgrove.datasets._tasks import table_of


def natural(text):
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
        return 0, float(text), text
    parts = re.split("([0-9]+)", text.casefold())
    return 1, [int(x) if place % 2 else x for place, x in enumerate(parts)], text


@pytest.mark.parametrize("letters", ["0019", "001-.", "001aA "])
def test_labels_are_sorted_as_a_person_would(letters):
    rng = np.random.default_rng(0)
    labels = ["".join(rng.choice(list(letters), rng.integers(1, 5))) for _ in range(300)]
    assert in_order(labels) == tuple(sorted(set(labels), key=natural))


@pytest.mark.parametrize("rows", [30, 6000])
@pytest.mark.parametrize(
    "values",
    [
        np.array([-128, 127, 3], np.int8),
        np.array([0, 255, 7], np.uint8),
        np.array([5, 2**52, 0], np.uint64),
        np.array([2**60, 2**60 + 1, -4]),
        np.array(["a10", "".join("a2"), "a2", " a2", 3, 3.0, "3.0", None, np.nan, ""], object),
    ],
)
def test_each_row_gets_the_code_of_its_label(values, rows):
    cells = np.random.default_rng(0).choice(values, rows)
    codes, labels = factorise(pd.Series(cells, dtype=cells.dtype))
    expected = ["" if pd.isna(cell) else label(cell) for cell in cells]
    assert labels == tuple(sorted(set(expected) - {""}, key=natural))
    assert_array_equal(np.array([*labels, ""])[codes], expected)


def test_extremes_and_outliers_are_those_of_a_full_search():
    rng = np.random.default_rng(0)
    with_outliers = 0
    for _ in range(300):
        values = rng.integers(rng.choice([1, 2, 5, 9, 500]), size=rng.choice([1, 60, 3000])) * 1.0
        values[: rng.integers(3)] *= rng.choice([-1e5, 30, 1e4])
        counts = sorted(Counter(values.tolist()).items())
        extremes = Extremes.of(values)
        assert list(extremes.counts.items()) == sorted({*counts[:4], *counts[-4:]})

        most = 0
        for low, high in product(range(4), repeat=2):
            rest = [value for value, _ in counts[low : max(len(counts) - high, 0)]]
            taken = counts[:low] + counts[low + len(rest) :]
            if len(rest) > 1 and all(
                max(rest[0] - x, x - rest[-1]) > 20 * (rest[-1] - rest[0]) and n <= len(values) / 20
                for x, n in taken
            ):
                most = max(most, len(taken))
        assert len(extremes.outliers(len(values))) == most
        with_outliers += most > 0
    assert with_outliers > 20


def test_a_table_keeps_its_rows_when_the_frame_changes_or_it_is_pickled():
    frame = pd.DataFrame(
        {"g": [1, 1, 2, 2], "y": [0.5, 1, 3, 2], "x": [1, 2, 3, 5], "kind": ["b", "a", "a", "b"]},
        index=["r", "r", "s", "t"],
    )
    expected = frame.astype({"x": float, "kind": "category"})
    data = Tasks.from_frame(frame, "y", "g")
    frame.iloc[0] = [2, 9.0, 9, "c"]
    for each in (pickle.loads(pickle.dumps(data)), data):
        assert_frame_equal(each.to_frame(), expected)
        assert table_of(each).take(np.arange(4) > 0).schema.weight_names[2:] == ("kind=a", "kind=b")
