"""The table on which R made its design matrices, and the marks by which they are compared."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from taskgrove.datasets._formulas.inputs import usable_inputs, with_columns
from taskgrove.datasets._formulas.matrices import model_columns
from taskgrove.datasets._formulas.transforms import Transforms
from taskgrove.datasets._grammar import parsed

RECORDED = Path(__file__).parent / "recorded"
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
