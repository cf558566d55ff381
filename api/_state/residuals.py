"""What the tests of a fit's residuals found, and the verdict in words."""

from collections.abc import Sequence
from typing import NamedTuple

# How a test's fault starts, and how the warning starts that a Gaussian fit gives of the same.
TAILS_FAULT = "The tails are heavier than the likelihood allows"
TAILS_WARNING = "The residuals have heavy tails"


class ResidualTest(NamedTuple):
    test: str
    observed: float
    expected: float  # if the model is right
    p: float
    fault: str  # in whole sentences, or empty if the rows show none


def on_residuals(tests: tuple[ResidualTest, ...]) -> list[str]:
    """Name each fault, or else say what was looked for."""
    if not tests:
        return []
    faults = [each.fault for each in tests if each.fault]
    *others, last = (each.test for each in tests)
    looked_for = f"{', '.join(others)} or {last}" if others else last
    return faults or [f"The residuals show no fault in {looked_for}."]


def not_warned_of(verdict: Sequence[str], warnings: Sequence[str]) -> list[str]:
    """Keep the sentences of a verdict that no warning beside it repeats."""
    is_warned = any(each.startswith(TAILS_WARNING) for each in warnings)
    return [each for each in verdict if not (is_warned and each.startswith(TAILS_FAULT))]
