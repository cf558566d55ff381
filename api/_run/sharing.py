"""A feature that is constant within every task cannot have a slope in each, so it is shared."""

from dataclasses import replace

import numpy as np

from taskgrove._advice import Census
from taskgrove._core import Bool
from taskgrove._run.setup import Setup
from taskgrove.datasets._encoding import Design
from taskgrove.datasets._terms import INTERCEPT, with_intercept
from taskgrove.inference._base import Summariser
from taskgrove.inference._gaussian import Site

_FIRST_ROWS = 2000  # which rule out nearly every feature


def _in_rows(design: Design) -> Bool[np.ndarray, " D"]:
    """Find the columns of X that are constant within every task."""
    one_row = np.zeros(design.num_tasks, int)
    one_row[design.task] = np.arange(len(design))
    found = np.ones(design.size, bool)
    found[INTERCEPT] = False
    for rows in (slice(None, None, -(-len(design) // _FIRST_ROWS)), slice(None)):
        if found.any():
            same_task = one_row[design.task[rows]]
            found[found] = (design.X[rows][:, found] == design.X[np.ix_(same_task, found)]).all(0)
    return found


def _in_sites(sites: Site) -> Bool[np.ndarray, " D"]:
    """Find the columns that are constant within every task, from its sums of x and of x²."""
    precision = sites.precision[sites.row_precision > 0]
    squares = precision.diagonal(axis1=1, axis2=2)
    within = squares - precision[:, INTERCEPT] ** 2 / squares[:, [INTERCEPT]]
    return (within <= 1e-11 * squares).all(0)


def with_sharing(setup: Setup, can_share: bool, census: Census, sums: Summariser | None) -> Setup:
    """Share the features that cannot vary by task. Any `sums` stand in for the table's rows."""
    constant = _in_rows(setup.design) if sums is None else _in_sites(sums.summary.sites)
    schema = setup.schema
    never_varies = with_intercept(census.constant, True)
    shared = []
    for column, places in schema.column_places().items() if can_share else ():
        if not setup.has_lone_rows and constant[places].all() and not never_varies[places].all():
            shared.append(column)
    schema = schema.with_structure(shared=tuple(shared), settled=not can_share)
    design = replace(setup.design, layout=setup.scaling.layout(schema))
    return setup._replace(schema=schema, design=design)
