"""`simulate`: a table drawn from a model's prior, with the truth behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from taskgrove._core import InputError, dist, whole_number
from taskgrove.datasets._bases import Tally, spline_for
from taskgrove.datasets._columns import Column, estimated_bytes
from taskgrove.datasets._encoding import (
    AUTO,
    MOST_RATINGS,
    Design,
    Extras,
    Roles,
    Rows,
    Scaling,
    Schema,
    Search,
    Target,
    check_shared_size,
    likelihood_for,
    structure_of,
)
from taskgrove.datasets._families import RATINGS, SUCCESSES, family_named, with_link
from taskgrove.datasets._joint import CLASSES
from taskgrove.datasets._series import Autoregression
from taskgrove.datasets._tables import encoded
from taskgrove.datasets._tasks import Tasks, tasks_of
from taskgrove.datasets._terms import INTERCEPT, SLOPES, Grouping, SplineCurve, Term
from taskgrove.inference._base import (
    NUTS,
    check_memory,
    check_pairing,
    check_priors,
    check_table,
    has_tree_variable,
)
from taskgrove.inference._predict import prior_draws, replicate
from taskgrove.models._editing import in_standard_units, with_priors
from taskgrove.models._priors import field_of, specs_of
from taskgrove.models._trees import Tree, dendrogram_of, shared_paths
from taskgrove.models._zoo import (
    AnyModel,
    as_model,
    is_built_in,
    known_edges,
    known_tree,
    reads_inputs,
    traits_of,
)


def _labels(model: AnyModel, tasks: int | None) -> tuple[str, ...]:
    count = None if tasks is None else whole_number(tasks, "tasks", 1)
    tree = known_tree(model)
    if tree is None:
        return tuple(map(str, range(count or 8)))
    if count not in (None, len(tree.labels)):
        raise InputError(f"The tree has {len(tree.labels)} leaves, for {count} tasks.")
    return tree.labels


def _dealt_levels(
    groupings: Mapping[str, int] | None, rows: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    if not isinstance(groupings, Mapping | None):
        raise InputError("groupings takes each one's number of levels, as in {'rater': 12}.")
    counts = {
        str(k): whole_number(v, f"The levels of {k}", 2) for k, v in (groupings or {}).items()
    }
    if max(counts.values(), default=0) > rows:
        raise InputError(f"A grouping cannot have more levels than the table's {rows:,} rows.")
    return {name: rng.permutation(rows) % count for name, count in counts.items()}


def _standard_table(
    frame: pd.DataFrame, task: np.ndarray, roles: Roles, target: Target, labels: tuple[str, ...]
) -> tuple[Schema, Scaling]:
    """Describe features that count as standardised already, and give each curve the usual basis."""
    roles.among(dict.fromkeys(roles.names))  # refuses a name that is used twice
    columns = tuple(map(Column, roles.features or ()))
    structure = structure_of(roles).with_levels_of(frame, task)
    if roles.smooth == AUTO:
        structure = replace(structure.changed(smooth=roles.features), search=Search.OFF)
    for term in structure.smooths:
        term.check(frame)
    schema = Schema(target, "task", labels, columns, False, structure)
    check_shared_size(schema.layout.dense_width, structure.groupings, "task")
    curves = tuple(
        SplineCurve(x, spline_for(Tally.of(frame[x].to_numpy()))) for x in structure.smooth
    )
    shares = (1 / len(target.ratings),) * len(target.ratings) if target.ratings else ()
    centre, unit = np.zeros(len(columns)), np.ones(len(columns))
    return schema, Scaling(centre, unit, 0.0, 1.0, curves, rating_shares=shares)


def _target(
    likelihood: str, trials: int | None, ratings: int | None, rows: int
) -> tuple[Target, dict[str, Any]]:
    """With its extras' columns."""
    kind = family_named(likelihood).target_kind
    if kind == CLASSES:
        raise InputError(
            "taskgrove.simulate draws tables of one predictor, which 'categorical' is not. For new "
            "classes from a fit, use fit.simulate."
        )
    if ratings is not None and kind != RATINGS:
        raise InputError(f"ratings= goes with the likelihood 'ordinal', not {likelihood!r}.")
    levels = 5 if ratings is None else whole_number(ratings, "ratings", 2)
    if levels > MOST_RATINGS:
        raise InputError(f"ratings must be at most {MOST_RATINGS}, not {levels:,}.")
    extras = {}
    if trials is not None or kind == SUCCESSES:
        likelihood_for(likelihood, ["trials"])
        extras["trials"] = np.full(
            rows, 10 if trials is None else whole_number(trials, "trials", 1)
        )
    return Target.simulated(likelihood, levels, Extras(**{x: x for x in extras})), extras


def _true_terms(terms: np.ndarray, design: Design, spans: dict[Term, slice]) -> dict[str, Any]:
    levels = {}
    curves = {}
    for term, span in spans.items():
        if isinstance(term, Grouping):
            levels[term.name] = pd.Series(terms[span], term.levels)
        elif isinstance(term, SplineCurve):
            curves[term.name] = design.block.basis[:, span] @ terms[span]
    return {"levels": levels, "curves": curves}


def _with_moderate_priors(model: AnyModel) -> AnyModel:
    """The default priors on the overall effects, and on most families' parameters, are wide so as
    never to overrule the rows. Tables drawn from them would be of no use, so these replace them."""
    moderate = {"root_scale": dist.HalfNormal(1.0), "shared_scale": 2.5}
    unset = [name for name in specs_of(model) if field_of(model, name) is None]
    moderate |= {
        "shape": dist.LogNormal(1.0, 0.5),
        "sigma": dist.LogNormal(-0.7, 0.4),
        "precision": dist.LogNormal(2.5, 0.5),
        "phi": dist.LogNormal(0.0, 0.5),
        "power": dist.Uniform(1.2, 1.8),
    }
    return with_priors(model, {name: prior for name, prior in moderate.items() if name in unset})


def simulate(
    model: str | AnyModel = "weight-diffusion",
    tasks: int | None = None,
    features: int = 3,
    rows: int = 50,
    seed: int = 0,
    *,
    likelihood: str = "gaussian",
    varying: Sequence[str] | None = None,
    groupings: Mapping[str, int] | None = None,
    smooth: Sequence[str] | str | None = None,
    trials: int | None = None,
    ratings: int | None = None,
    ar: bool = False,
    link: str | None = None,
) -> tuple[Tasks, dict[str, Any]]:
    """Draw a table from a model's prior, with the truth behind it.

    The features are standard normal. Under `inputs=`, each task's mean features diffuse on the tree
    as well. Where `root_scale` and `shared_scale` are left at their very wide defaults, they are
    drawn from HalfNormal(1) and fixed at 2.5. A `shape`, `sigma`, `precision`, `phi` or `power`
    that is left at its default is likewise drawn from a narrower prior.

    Args:
        model: A name, an object from `taskgrove.models`, or a NumPyro model of your own.
        tasks: How many tasks. The default is 8, or the leaves of the model's known tree.
        features: How many features, besides the intercept.
        rows: How many rows each task has.
        seed: The same seed gives the same table.
        likelihood: Any that `Tasks.from_frame` takes.
        varying: The features, of x0, x1 and so on, whose weights vary by task. The default is all.
        groupings: The number of levels of each further grouping, by its name. Rows are dealt to
            them evenly, at random.
        smooth: The features that get a curve, or "auto" for all.
        trials: Under "binomial" or "beta-binomial", how many each row has. The default is 10.
        ratings: Under "ordinal", how many there are, from 1. The default is 5.
        ar: Whether each task's residuals are correlated in time, as under a formula's `ar()`. The
            table then has a column "time", and the truth has "autocorrelation".
        link: Any that `Tasks.from_frame` takes.

    Returns:
        The table, and the true values by site name. Of these, "weights" is a frame like
            `fit.weights`, and "tree", where the model has one, is a `Tree`. "levels" has a
            series of effects for each grouping, and "curves" what each curve adds to each row.

    Raises:
        InputError: If the model is not a generative one, as "bickel" is not.

    Examples:
        >>> import taskgrove as tg
        >>> data, truth = tg.simulate("yu", tasks=4, features=2, rows=10)
        >>> len(data), data.tasks, data.features
        (40, ('0', '1', '2', '3'), ('x0', 'x1'))
        >>> truth["weights"].shape
        (4, 3)
    """
    model = _with_moderate_priors(in_standard_units(as_model(model), 1.0))
    if not traits_of(model).is_generative:
        name = type(model).__name__
        raise InputError(f"{name} is not a generative model, so there is nothing to simulate from.")
    check_pairing(model, NUTS())
    check_priors(model)
    family = family_named(likelihood)
    family = family if link is None else with_link(family, link)
    likelihood = family.spelling
    labels = _labels(model, tasks)
    rng = np.random.default_rng([whole_number(seed, "seed", 0), 3])
    size = whole_number(features, "features", 0) + 1
    rows = whole_number(rows, "rows", 1)
    check_memory(estimated_bytes(len(labels) * rows, len(labels), size), "Ask for a smaller table.")

    task = np.repeat(np.arange(len(labels)), rows)
    X = rng.standard_normal((len(task), size - 1))
    names = [f"x{j}" for j in range(size - 1)]
    dealt = _dealt_levels(groupings, len(task), rng)
    roles = Roles.of(
        "y",
        "task",
        names,
        varying=varying,
        groupings=[*dealt],
        smooth=() if smooth is None else smooth,
    )
    target, extras = _target(likelihood, trials, ratings, len(task))
    in_time = {}
    if ar:
        roles = replace(roles, autoregression=Autoregression("ar(time, task)", "time", "task"))
        in_time = {"time": np.tile(np.arange(rows), len(labels))}
    frame = pd.DataFrame(dict(zip(names, X.T, strict=True)) | dealt | in_time)
    frame["task"] = np.array(labels)[task]
    schema, scaling = _standard_table(frame, task, roles, target, labels)
    lowest = np.full(len(task), float(target.first_rank))
    unobserved = Rows(X, task, lowest, **schema.encode_terms(frame) | extras)
    if ar:
        unobserved = replace(unobserved, series=task, times=in_time["time"].astype(float))
    design = scaling.standardise(unobserved, schema)
    check_table(model, NUTS(), schema)
    known = known_edges(model, len(labels)) if is_built_in(model) else None
    draws = prior_draws(model, known, design, 1, rng)
    if "weights" not in draws or draws["weights"].shape != (1, len(labels), size):
        raise InputError("The model needs a site called 'weights', of shape (tasks, features + 1).")

    truth: dict[str, Any] = {name: value[0] for name, value in draws.items()}
    if has_tree_variable({name: value[None] for name, value in draws.items()}):
        truth["tree"] = Tree.from_merges(truth["tree"], labels)
        if is_built_in(model) and reads_inputs(model):
            factor = np.linalg.cholesky(shared_paths([dendrogram_of(truth["tree"]).edges]))
            design.X[:, SLOPES] += (factor @ rng.standard_normal((len(labels), size - 1)))[task]
    elif (tree := known_tree(model)) is not None:
        truth["tree"] = tree

    y = replicate(model, draws, design, rng)[0]
    if not np.isfinite(y).all():
        raise InputError("The prior drew weights too large to compute with. Use firmer priors.")
    y = y.astype(int if family.is_discrete else float)
    if target.ratings is not None:
        # A fit centres the cut points by the ratings that were drawn, and so must the truth.
        seen = np.bincount(y, minlength=len(target.ratings)) / len(y)
        centred = family.parameter_from(truth["cut_spacing"], seen)
        truth["weights"][:, INTERCEPT] += centred[0] - truth["cut_points"][0]
        truth["cut_points"] = centred
        y += target.first_rank
    columns = dict(zip(names, design.X[:, SLOPES].T, strict=True))
    frame = pd.DataFrame(
        {"task": np.array(labels)[task], "y": y, **columns, **dealt} | in_time | extras
    )
    # Built directly, since a draw may well have one class only, which a user's table may not.
    data = tasks_of(encoded(frame, target, False, schema.structure))
    index = pd.Index(labels, name="task")
    truth["weights"] = pd.DataFrame(truth["weights"], index, list(schema.weight_names))
    if "terms" in truth:
        truth |= _true_terms(truth.pop("terms"), design, scaling.spans(schema))
    return data, truth
