"""The curves' bases as JSON. Before format 5, a file has only their knots and loadings."""

from typing import Any

import numpy as np

from taskgrove.datasets._encoding import Axis, Beyond, Companions, Spline


def splines_to_json(splines: tuple[Spline, ...]) -> list[dict[str, Any]]:
    return list(map(_spline_to_json, splines))


def splines_from_json(stored: list[dict[str, Any]]) -> tuple[Spline, ...]:
    return tuple(map(_spline, stored))


def _spline_to_json(spline: Spline) -> dict[str, Any]:
    beyond = spline.beyond
    companions = spline.companions
    return {
        "knots": spline.knots.tolist(),
        "loadings": spline.loadings.tolist(),
        "axis": {"origin": spline.axis.origin, "unit": spline.axis.unit},
        "tilt": None if spline.tilt is None else spline.tilt.tolist(),
        "beyond": beyond
        and {"reach": beyond.reach, "memory": beyond.memory, "wander": beyond.wander},
        "companions": companions
        and {"places": companions.places.tolist(), "values": companions.values.tolist()},
    }


def _spline(stored: dict[str, Any]) -> Spline:
    axis = stored.get("axis", {"origin": 0.0, "unit": 0.0})
    tilt = stored.get("tilt")
    beyond = stored.get("beyond")
    companions = stored.get("companions")
    return Spline(
        knots=np.array(stored["knots"]),
        loadings=np.array(stored["loadings"]),
        axis=Axis(axis["origin"], axis["unit"]),
        tilt=None if tilt is None else np.array(tilt),
        beyond=beyond and Beyond(beyond["reach"], beyond["memory"], beyond["wander"]),
        companions=companions
        and Companions(np.array(companions["places"], int), np.array(companions["values"])),
    )
