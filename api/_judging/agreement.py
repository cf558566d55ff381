"""When two fits of one model agree: the figures, and the bounds that they are held to."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskgrove._answers import bend_table
from taskgrove._core import collected_warnings
from taskgrove._estimates import (
    beside_every_part,
    effect_table,
    levels_by_term,
    of_every_part,
    terms_by_task,
)
from taskgrove._fit import Fit, record_of, training_of
from taskgrove._questions import Inquiry, heaviest_columns, stacked_means
from taskgrove._state import Record
from taskgrove.models._priors import field_of, fields_with_leaf
from taskgrove.models._trees import clade_masks
from taskgrove.models._zoo import traits_of

_MANY = 40  # weights, past which the extreme ones are let off
_MOST_COLUMNS = 12  # by which the means are compared
_LEAST_SUPPORT = 0.2
_DRAWN = ("weights", "terms")  # the sites that EM has a posterior of


class Bounds(NamedTuple):
    """z is a weight's difference in means over its MCMC sd, and r the ratio of its sds."""

    setting: str
    z: float
    r: tuple[float, float]
    rms_z: float = np.inf
    median_r: tuple[float, float] = (0, np.inf)


FIXED = Bounds("the tree and the hyperparameters fixed", 0.15, (0.8, 1.1))
SAMPLED = Bounds("everything sampled", 1.0, (0.65, 1.35), 0.4, (0.9, 1.1))


def bounds_for(mcmc: Fit) -> Bounds:
    """Choose the bounds, which are strict where nothing but the weights is sampled."""
    model = mcmc.model
    chains = record_of(mcmc).posterior.chains
    values = {} if chains is None else chains.values
    varies = any(np.ptp(v, axis=(0, 1)).any() for name, v in values.items() if name not in _DRAWN)
    strays = any(field_of(model, name) for name in fields_with_leaf(model, "number"))
    latent = varies or strays or traits_of(model).diffuses_scales or traits_of(model).has_atoms
    return SAMPLED if latent else FIXED


def weight_table(em: Fit, mcmc: Fit, bounds: Bounds) -> pd.DataFrame:
    parts = {
        "em_mean": em.weights,
        "mcmc_mean": mcmc.weights,
        "em_sd": em.weights_sd,
        "mcmc_sd": mcmc.weights_sd,
    }
    if record_of(em).schema.target.parts:  # where only contrasts mean anything, as among classes
        readers = (lambda x: terms_by_task(x)[0]), (lambda x: terms_by_task(x)[1])
        tables = (beside_every_part(record_of(x), read) for read in readers for x in (em, mcmc))
        parts = dict(zip(parts, tables, strict=True))
    index = pd.MultiIndex.from_product(parts["em_mean"].axes, names=["task", "feature"])
    table = pd.DataFrame({name: part.to_numpy().ravel() for name, part in parts.items()}, index)
    return _judged(table, bounds)


def effect_pairs(em: Fit, mcmc: Fit, bounds: Bounds) -> pd.DataFrame:
    """Set the two fits' overall effects side by side."""
    fits = {"em": em, "mcmc": mcmc}
    sides = {name: of_every_part(record_of(fit), effect_table) for name, fit in fits.items()}
    columns = {f"{name}_{x}": side[x] for x in ("mean", "sd") for name, side in sides.items()}
    return _judged(pd.DataFrame(columns), bounds)


def mean_pairs(em: Fit, mcmc: Fit, bounds: Bounds) -> pd.DataFrame | None:
    """Set the two fits' means by each feature side by side, in the target's own units."""
    table = training_of(mcmc)
    inquiries = {name: Inquiry(record_of(x), table) for name, x in (("em", em), ("mcmc", mcmc))}
    names = heaviest_columns(inquiries["em"], _MOST_COLUMNS)
    if not names:
        return None
    with collected_warnings():  # what is not estimable is left out
        sides = {name: stacked_means(inquiry, names, 0.9) for name, inquiry in inquiries.items()}
    columns = {f"{name}_{x}": side[x] for x in ("mean", "sd") for name, side in sides.items()}
    found = _judged(pd.DataFrame(columns).query("mcmc_sd > 0"), bounds)
    return found if len(found) else None


def term_table(em: Fit, mcmc: Fit, bounds: Bounds) -> pd.DataFrame | None:
    """Set the groupings' levels, and each curve's distance from its line, side by side."""
    structures = [own.structure for own in record_of(em).schema.predictors]
    if not any(each.groupings or each.smooths for each in structures):
        return None
    fits = {"em": em, "mcmc": mcmc}
    sides = {name: of_every_part(record_of(fit), _terms) for name, fit in fits.items()}
    columns = {f"{name}_{x}": side[x] for x in ("mean", "sd") for name, side in sides.items()}
    return _judged(pd.DataFrame(columns).query("mcmc_sd > 0"), bounds)


def _terms(record: Record) -> pd.DataFrame:
    structure = record.schema.structure
    levels = {
        each.term_title(term): table
        for each in structure.groupings
        for term, table in levels_by_term(record, each.name).items()
    }
    parts = [pd.concat(levels)] if levels else []
    if any(term.marks for term in record.scaling.smooths):
        parts.append(bend_table(record))
    return pd.concat(parts).rename_axis(["column", "at"]) if parts else pd.DataFrame()


def _judged(table: pd.DataFrame, bounds: Bounds) -> pd.DataFrame:
    table = table.copy()
    table["z"] = (table["em_mean"] - table["mcmc_mean"]) / table["mcmc_sd"]
    table["r"] = table["em_sd"] / table["mcmc_sd"]
    table["agrees"] = (table["z"].abs() <= bounds.z) & table["r"].between(*bounds.r)
    return table


def figures(table: pd.DataFrame) -> dict[str, float]:
    """Summarise z and r. With many weights, the 95th percentile stands for the extreme."""
    z = table["z"].abs().to_numpy()
    r = table["r"].to_numpy()
    share = 0.95 if len(table) > _MANY else 1.0
    return {
        "rms_z": float(np.sqrt(np.mean(z**2))),
        "high_z": float(np.quantile(z, share)),
        "median_r": float(np.median(r)),
        "low_r": float(np.quantile(r, 1 - share)),
        "high_r": float(np.quantile(r, share)),
    }


def breaches(found: dict[str, float], bounds: Bounds) -> list[str]:
    """Each bound that is broken, in plain words."""
    least, most = bounds.r
    low, high = bounds.median_r
    tests = {
        f"a typical mean is {found['rms_z']:.2f} sds from MCMC's (the bound is {bounds.rms_z:g})": (
            found["rms_z"] <= bounds.rms_z
        ),
        f"some means are {found['high_z']:.2f} sds from MCMC's (the bound is {bounds.z:g})": (
            found["high_z"] <= bounds.z
        ),
        f"a typical interval is {found['median_r']:.2f} times as wide as MCMC's "
        f"(the bounds are {low:g} and {high:g})": low <= found["median_r"] <= high,
        f"some intervals are only {found['low_r']:.2f} times as wide (the bound is {least:g})": (
            found["low_r"] >= least
        ),
        f"some intervals are {found['high_r']:.2f} times as wide (the bound is {most:g})": (
            found["high_r"] <= most
        ),
    }
    return [text for text, holds in tests.items() if not holds]


def clade_table(em: Fit, mcmc: Fit) -> pd.DataFrame | None:
    """Each side's support for the clades that either gives some, where MCMC sampled the tree."""
    if not record_of(mcmc).posterior.learned:
        return None
    tasks = record_of(em).schema.tasks
    shares = {}
    for name, fit in (("em", em), ("mcmc", mcmc)):
        trees = record_of(fit).trees()
        counts = Counter(mask for tree in trees for mask in clade_masks(tree)[:-1])
        shares[name] = {mask: count / len(trees) for mask, count in counts.items()}
    masks = sorted({m for side in shares.values() for m, s in side.items() if s >= _LEAST_SUPPORT})
    clades = [tuple(task for k, task in enumerate(tasks) if mask >> k & 1) for mask in masks]
    columns = {name: [side.get(mask, 0.0) for mask in masks] for name, side in shares.items()}
    table = pd.DataFrame(columns, pd.Index(clades, name="clade", tupleize_cols=False), dtype=float)
    return table.sort_values("mcmc", ascending=False, kind="stable")


def pair_table(em: Fit, mcmc: Fit) -> pd.DataFrame:
    """Each side's probability that two tasks are alike."""
    tasks = np.array(record_of(em).schema.tasks)
    pairs = np.triu_indices(len(tasks), 1)
    index = pd.MultiIndex.from_arrays([tasks[side] for side in pairs], names=["task", "other"])
    columns = {"em": record_of(em).alike[pairs], "mcmc": record_of(mcmc).alike[pairs]}
    return pd.DataFrame(columns, index)
