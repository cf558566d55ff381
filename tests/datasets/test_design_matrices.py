"""Formulas' columns, against those of R's model.matrix and lFormula in tests/recorded/."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from taskgrove.datasets._formulas.inputs import usable_inputs, with_columns
from taskgrove.datasets._formulas.matrices import model_columns
from taskgrove.datasets._formulas.response import response_of
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._grammar import parsed

RECORDED = Path(__file__).parents[1] / "recorded"
FORMULAS = (RECORDED / "designs.txt").read_text("utf-8").splitlines()
OF_R = dict(zip(FORMULAS, json.loads((RECORDED / "designs.json").read_text("utf-8")), strict=True))
TABLE = pd.read_csv(RECORDED / "designs.csv")
ROWS, NEW_ROWS = (TABLE[TABLE["is_new"] == new].drop(columns="is_new") for new in (False, True))
OPTIONS = {"missing": "error"}


def marks(column):
    """The column's products with the two vectors of the R script."""
    places = np.arange(1, len(column) + 1)
    return np.asarray(column, float) @ np.column_stack([np.sin(places), np.sqrt(places)])


def as_in_r(name):
    """R has no = before a level, shouts its booleans, and we leave out a plain factor()."""
    name = re.sub(r"=(True|False)\b", lambda found: found[0].upper(), name)
    name = re.sub(r"(?<![ <>=!])=(?![ =])", "", name)
    return re.sub(r"(?<![.(])\bfactor\((\w+)\)", r"\1", name)


def matrix(has_intercept, recipes, rows=ROWS):
    intercept = {"(Intercept)": marks(np.ones(len(rows)))} if has_intercept else {}
    return intercept | {as_in_r(x): marks(step.values(rows, x)) for x, step in recipes.items()}


def assert_same(ours, theirs):
    assert list(ours) == list(map(as_in_r, theirs))
    assert_allclose(list(ours.values()), list(theirs.values()), rtol=1e-8, atol=1e-8)


def read(formula):
    terms, frame = with_columns(parsed(formula), ROWS, OPTIONS)
    inputs = usable_inputs(terms, frame, OPTIONS)
    return terms, inputs, model_columns(terms, Transforms(inputs.frame))


def bars_of(model):
    """Each bar's columns, under its levels' marks and its columns' names."""
    found = {}
    for name, (labels, bars) in model.groupings.items():
        levels = marks(1 + pd.factorize(labels.values(ROWS, name))[0])
        for bar in bars:
            columns = matrix(bar.has_intercept, bar.columns)
            found[round(levels[1], 4), *columns] = columns
    return found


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

    target = response_of(terms, inputs, OPTIONS).values
    assert_allclose(marks(getattr(target, "codes", target)), theirs["target"], 1e-8, 1e-8)
    numbers = Transforms(ROWS).numbers
    extras = {"offset": terms.offsets, "trials": [terms.trials] if terms.trials else []}
    for role, nodes in extras.items():
        total = sum((numbers(node).amounts(ROWS) for node in nodes), np.zeros(len(ROWS)))
        assert_allclose(marks(total), theirs.get(role, [0, 0]), 1e-8)
