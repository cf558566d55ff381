"""The curves' bases as JSON."""

from typing import Any

import numpy as np

from taskgrove.datasets._encoding import Spline


def splines_to_json(splines: tuple[Spline, ...]) -> list[dict[str, Any]]:
    return [{"knots": each.knots.tolist(), "loadings": each.loadings.tolist()} for each in splines]


def splines_from_json(stored: list[dict[str, Any]]) -> tuple[Spline, ...]:
    return tuple(Spline(np.array(each["knots"]), np.array(each["loadings"])) for each in stored)
