"""The twin's draws, checked and converted by ArviZ."""

import numpy as np
from xarray import DataTree

from taskgrove._advice import ESS_LIMITS, R_HAT_LIMITS
from taskgrove._core import InputError, warn
from taskgrove.reporting._arviz import Variables, to_datatree, worst_mixing

_DIMS = {"weights": ["weight"], "structures": ["labelled"], "y": ["example"]}


def _group(draws: dict[str, np.ndarray], group: str, names: list[str]) -> Variables:
    values = {k.split("/")[1]: v for k, v in draws.items() if k.startswith(f"{group}/")}
    return Variables(values, {k: _DIMS.get(k, []) for k in values}, {"weight": names})


def to_arviz(draws: dict[str, np.ndarray], names: list[str]) -> DataTree:
    if not draws:
        raise InputError("Only a fit with method='nuts' has draws to give ArviZ.")
    copies = {name: values.copy() for name, values in draws.items()}
    groups = {name: _group(copies, name, names) for name in ("posterior", "log_likelihood")}
    return to_datatree(groups, _group(copies, "sample_stats", names).values, {}, None, {})


def check_mixing(draws: dict[str, np.ndarray], names: list[str]) -> None:
    r_hat, size = worst_mixing(_group(draws, "posterior", names))
    if r_hat.value > R_HAT_LIMITS[1] or size.value < ESS_LIMITS[1]:
        warn(
            f"The chains have not converged: R-hat is {r_hat.value:.2f} for {r_hat.where}, and the "
            f"effective sample size {size.value:.0f} for {size.where}. Take more draws. With few "
            "labelled examples, the posterior may also have several modes."
        )
    divergent = int(draws["sample_stats/diverging"].sum())
    if divergent:
        warn(f"{divergent:,} draws diverged. Raise NUTS's target_accept.")
