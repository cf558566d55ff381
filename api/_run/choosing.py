"""What a fit chooses from the rows before it runs: the shared features, the basis and the noise."""

from typing import NamedTuple

import numpy as np

from taskgrove._advice import Census
from taskgrove._core import listing, quoted
from taskgrove._run.mixing import with_basis
from taskgrove._run.noises import (
    UnequalNoise,
    pilot_autocorrelation,
    scatters_beyond_se,
    typical_sampling_variance,
    unequal_noise,
)
from taskgrove._run.setup import Setup
from taskgrove._run.sharing import with_sharing
from taskgrove.datasets._encoding import collinear_features, root_of_moments, root_of_rows
from taskgrove.datasets._terms import INTERCEPT
from taskgrove.inference._base import EM, FixedSites, Job, Method, PaperEM, Summariser, takes_block
from taskgrove.inference._routines import check_job
from taskgrove.inference._runtime import numerics
from taskgrove.inference._sites import PartitionedSites, SerialRows, exact_summary
from taskgrove.models._priors import InUnits, field_of, is_zero
from taskgrove.models._zoo import AnyModel, Model, changed, is_built_in, traits_of


class Choices(NamedTuple):
    setup: Setup
    rows: Summariser | None  # the sites, where they have been summed already
    census: Census | None = None
    observations: np.ndarray | None = None  # of each task, where its rows are on Dask
    collinear: tuple[str, ...] = ()  # features
    unequal: UnequalNoise | None = None
    learns_noise: bool = False  # beyond the table's default: one for each task, or beside the se
    root: np.ndarray | None = None  # of the second moments of the standardised columns


def _summed(setup: Setup) -> tuple[Choices, Census, np.ndarray]:
    """Sum the rows, for the census and a root of their second moments. Nothing is chosen yet."""
    if setup.partitioned is None:
        census = Census.of(setup.design, setup.target_squares)
        return Choices(setup, None, census), census, root_of_rows(setup.design)
    sums = setup.partitioned
    rows = sums.summarised()
    census = Census(rows.weights, rows.squares, sums.table.constant, sums.residual_sums)
    setup = setup._replace(target_squares=tuple(rows.squares.tolist()))
    found = Choices(setup, rows, census, observations=rows.moments[:, INTERCEPT, INTERCEPT])
    return found, census, root_of_moments(rows.moments.sum(0))


def _in_basis(found: Choices, root: np.ndarray) -> Choices:
    setup = with_basis(found.setup, root)
    basis = setup.scaling.basis
    census = found.census
    if basis is None or census is None:
        return found._replace(setup=setup)
    sums = census.residual_sums
    census = census._replace(
        residual_sums=lambda weights, terms=None: sums(weights @ basis.T, terms)
    )
    if isinstance(found.rows, PartitionedSites):
        found.rows.mix(basis)
    return found._replace(setup=setup, census=census)


def _leaves_noise_open(model: Model) -> bool:
    """A prior on the noise still lets the tasks differ in it, and a fixed value does not."""
    noise = field_of(model, "noise")
    noise = noise.prior if isinstance(noise, InUnits) else noise
    return model.noise_spread is None and not isinstance(noise, float)


def _learns_each(model: Model, unequal: UnequalNoise | None) -> bool:
    """Say whether to fit a noise for each task."""
    return _leaves_noise_open(model) and unequal is not None and not unequal.would_sway


def _with_noise(model: Model, method: Method, found: Choices) -> Choices:
    setup, rows, census = found[:3]
    design = setup.design
    target = setup.schema.target
    if design.se is not None:
        scaling = setup.scaling._replace(sampling_variance=typical_sampling_variance(design))
        learns = not changed(model, "noise") and scatters_beyond_se(design)
        return found._replace(setup=setup._replace(scaling=scaling), learns_noise=learns)
    is_gaussian = target.family.is_conjugate and not target.extras.se
    if not is_gaussian or census is None or not is_zero(model.noise_spread):
        return found
    if traits_of(model).borrows_rows or (target.outcomes and model.noise_spread is None):
        return found

    if design.times is not None:
        whitened = SerialRows(design)
        whitened.move_to(pilot_autocorrelation(whitened))
        unequal = unequal_noise(whitened.summary, design.layout, whitened.residual_sums)
        return found._replace(unequal=unequal, learns_noise=_learns_each(model, unequal))

    sites = rows or FixedSites(exact_summary(design))
    unequal = unequal_noise(sites.summary, design.layout, census.residual_sums)
    rows = sites if isinstance(method, EM) else rows
    return found._replace(rows=rows, unequal=unequal, learns_noise=_learns_each(model, unequal))


@numerics()
def choices_for(model: AnyModel, method: Method, setup: Setup) -> Choices:
    """Make every choice for a table whose rows are at hand, in memory or on Dask."""
    found, census, root = _summed(setup)
    setup = found.setup
    if not setup.schema.structure.settled:
        setup = with_sharing(setup, takes_block(model, method), census, found.rows)
    check_job(model, method, Job(setup.design, 0, task_column=setup.schema.task_column))
    shares = bool(setup.schema.structure.shared)
    collinear = collinear_features(root, setup.schema, setup.scaling) if shares else []
    found = found._replace(setup=setup, collinear=tuple(collinear), root=root)
    # The paper's routines keep its priors, and a user's own model reads the columns as they are.
    if not is_built_in(model) or isinstance(method, PaperEM):
        return found
    return _with_noise(model, method, _in_basis(found, root))


def on_collinear_features(found: Choices) -> list[str]:
    if not set(found.collinear) & set(found.setup.schema.structure.shared):
        return []
    return [
        f"The features {listing(found.collinear, 8)} are collinear: one follows exactly from the "
        "others. So only the prior says how their effect is divided among their shared weights, "
        "which mean little alone. Leave one of them out."
    ]


def on_unequal_noise(model: AnyModel, found: Choices) -> list[str]:
    """Warn if the tasks clearly differ in noise, and yet were fitted with one."""
    if found.unequal is None or found.learns_noise:
        return []
    sds = np.where(np.array(found.setup.row_counts) > 0, found.unequal.sds, np.nan)
    least, most = (
        quoted(found.setup.schema.tasks[k]) for k in (np.nanargmin(sds), np.nanargmax(sds))
    )
    opening = f"The tasks differ in noise, from {least} (least) to {most} (most)"
    if predicts_with_own_noises(model, found):
        return [
            f"{opening}, and with a noise for each the quiet ones would rule the fit. So the "
            "weights were fitted with one noise, and only the predictions' intervals use each "
            "task's own."
        ]
    return [
        f"{opening}, so the one noise that was asked for gives some of them wrong intervals. Leave "
        "noise and noise_spread at their defaults, or set noise_spread=0.3."
    ]


def predicts_with_own_noises(model: AnyModel, found: Choices) -> bool:
    """Say whether one noise fits the weights, and each task's own its predictions."""
    if found.unequal is None or not found.unequal.would_sway or not isinstance(model, Model):
        return False
    return _leaves_noise_open(model)
