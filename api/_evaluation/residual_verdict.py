"""`ResidualCheck`: the tests of a fit's residuals, as a user is given them."""

from dataclasses import dataclass

import pandas as pd

from taskgrove._evaluation.quantiles import residuals_of
from taskgrove._evaluation.residual_tests import LEAST_ROWS, residual_tests
from taskgrove._state import Record, ResidualTest, on_residuals
from taskgrove.datasets._tables import Table


@dataclass(frozen=True, eq=False, repr=False)
class ResidualCheck:
    """What `Fit.check_residuals` gives. Print it for the table and the verdict.

    Args:
        table: For each test, what was `observed`, what a right model has `expected`, the `p`, and
            whether it `passes`. A test fails if its fault is both beyond chance and large.
        verdict: Each fault in plain words, with what to try, or else that there is none.
        residuals: Each row's, under the table's own index. They are standard normal if the model is
            right. A table of over 5,000 rows has those of a sample.
    """

    table: pd.DataFrame
    verdict: str
    residuals: pd.Series

    def __repr__(self) -> str:
        if self.table.empty:
            return self.verdict
        return f"{self.table.to_string(float_format='{:.3g}'.format)}\n\n{self.verdict}"


def residual_check(record: Record, table: Table | None) -> ResidualCheck:
    found = residuals_of(record, table)
    tests = residual_tests(record, found)
    frame = pd.DataFrame(list(tests), columns=list(ResidualTest._fields)).set_index("test")
    frame["passes"] = frame.pop("fault") == ""
    nothing = f"No test suits these rows: they are under {LEAST_ROWS}, or binary and weighted."
    rows = found.rows.table
    index = rows.frame.index[rows.rows.labelled]
    order = found.places.argsort(kind="stable")
    residuals = pd.Series(found.z[order], index[found.places[order]], name="residual")
    return ResidualCheck(frame, "\n".join(on_residuals(tests)) or nothing, residuals)
