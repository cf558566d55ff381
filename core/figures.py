"""Numbers as a reader would write them. This imports nothing slow."""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def power_of_ten(power: int) -> str:
    return f"10{str(power).translate(_SUPERSCRIPTS)}"


def percentage(prob: float) -> str:
    """Write an interval's probability as 90%, or as 97.5%."""
    return f"{100 * prob:.10g}%"


def written_out(value: float, digits: int = 3) -> str:
    """Significant digits, written out. Only a number too long to read gets a power of ten."""
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif value and not 1e-6 <= abs(value) < 1e12:
        mantissa, power = f"{value:.{digits - 1}e}".split("e")
        text = f"{float(mantissa):g} × {power_of_ten(int(power))}"
    elif abs(value) >= 10**digits - 0.5:
        text = f"{value:,.0f}"
    else:
        text = format(Decimal(f"{value:z.{digits}g}"), "f")
    return text.replace("-", "−")


def written_apart(values: Sequence[float]) -> list[str]:
    """Write two or more numbers out, rounded where their least gap has its second digit."""
    least_gap = min(high - low for low, high in pairwise(sorted(values)))
    decimals = 1 - math.floor(math.log10(least_gap or 1))
    return [written_out(round(float(value), decimals), 12) for value in values]
