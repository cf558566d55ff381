"""Formulas' columns, against those of R's model.matrix and lFormula in tests/recorded/."""

import json

import numpy as np
import pytest
from designs import NEW_ROWS, OPTIONS, RECORDED, ROWS, as_in_r, bars_of, marks, matrix, read
from numpy.testing import assert_allclose

from taskgrove.datasets._formulas.response import response_of
from taskgrove.datasets._formulas.transforms import Transforms

FORMULAS = (RECORDED / "designs.txt").read_text("utf-8").splitlines()
OF_R = dict(zip(FORMULAS, json.loads((RECORDED / "designs.json").read_text("utf-8")), strict=True))


def assert_same(ours, theirs):
    assert list(ours) == list(map(as_in_r, theirs))
    assert_allclose(list(ours.values()), list(theirs.values()), rtol=1e-8, atol=1e-8)


def test_there_are_over_a_hundred():
    assert len(OF_R) > 100
    assert sum(len(each["bars"]) for each in OF_R.values()) > len(OF_R)


@pytest.mark.parametrize("formula", FORMULAS)
def test_its_matrices_are_rs(formula):
    terms, inputs, model = read(formula)
    theirs = OF_R[formula]
    assert_same(matrix(model.has_intercept, model.fixed), theirs["fixed"])
    if "new" in theirs:
        assert_same(matrix(model.has_intercept, model.fixed, NEW_ROWS), theirs["new"])

    bars = bars_of(model)
    assert len(bars) == len(theirs["bars"])
    for bar in theirs["bars"]:
        assert_same(bars[round(bar["levels"][1], 4), *map(as_in_r, bar["columns"])], bar["columns"])

    response = response_of(terms, lambda: Transforms(inputs.frame), OPTIONS)
    target = response.values(inputs.frame, inputs.labelled).array
    assert_allclose(marks(getattr(target, "codes", target)), theirs["target"], 1e-8, 1e-8)
    numbers = Transforms(ROWS).numbers
    extras = {"offset": terms.offsets, "trials": [terms.trials] if terms.trials else []}
    for role, nodes in extras.items():
        total = sum((numbers(node).amounts(ROWS) for node in nodes), np.zeros(len(ROWS)))
        assert_allclose(marks(total), theirs.get(role, [0, 0]), 1e-8)
