"""What the tests of a fit's residuals found, and the verdict in words."""

from typing import NamedTuple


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
