"""Simulation-based calibration of `nuts` (Talts and others 2018), under the priors of `simulate`.

    python benchmarks/sampler.py [--runs 100] [MODEL ...]

If the sampler is right, a true value drawn from the prior has a uniform rank among the draws from
its posterior. The rows go in unstandardised, so that the prior fitted is the prior drawn from.
"""

import argparse
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
from scipy.special import log_expit
from scipy.stats import chisquare, norm

import taskgrove as tg
from taskgrove.datasets._encoding.design import Design
from taskgrove.inference._base.job import Job
from taskgrove.inference._routines import run
from taskgrove.models._trees.shape import heights
from taskgrove.models._trees.tree import dendrogram_of
from taskgrove.models._zoo.names import MODELS

TASKS, FEATURES, ROWS = 4, 1, 8
KEPT, THINNING, BINS = 49, 6, 10
SAMPLER = tg.inference.NUTS(chains=1, warmup=150, draws=KEPT * THINNING)


def quantities(values, design):
    """Each is one number a draw. The log likelihood catches what the single sites may miss."""
    weights = values["weights"]
    f = (weights[:, design.task] * design.X).sum(2)
    if design.likelihood == "logistic":
        log_likelihood = log_expit((2 * design.y - 1) * f)
    else:
        log_likelihood = norm.logpdf(design.y, f, values["noise"][:, None])
    found = {
        "intercept": weights[:, 0, 0],
        "slope": weights[:, 1, 1],
        "contrast": weights[:, 2, 1] - weights[:, 3, 1],
        "log likelihood": log_likelihood.sum(1),
    }
    found |= {name: draws for name, draws in values.items() if draws.ndim == 1}
    found |= {name: values[name][:, 0, 1] for name in values if name.endswith("correlation")}
    return found


def ranks(name, likelihood, seed):
    model = MODELS[name]()
    if getattr(model, "root_scale", 1) is None:  # as `simulate` would draw it
        model = replace(model, root_scale=dist.HalfNormal(1.0))
    data, truth = tg.simulate(model, TASKS, FEATURES, ROWS, seed, likelihood=likelihood)
    X = np.column_stack([np.ones(len(data)), data.to_frame()[list(data.features)]])
    design = Design(X, np.repeat(range(TASKS), ROWS), np.array(data.y), TASKS, likelihood)
    chains = run(model, SAMPLER, Job(design, seed)).joint
    draws = {site: values[0, ::THINNING] for site, values in chains.values.items()}

    tree = truth.pop("tree", None)
    true = quantities({site: np.asarray(value)[None] for site, value in truth.items()}, design)
    drawn = quantities(draws, design)
    if tree is not None:
        for label, which in (("first merge", min), ("tree height", max)):
            true[label] = which(heights(dendrogram_of(tree).edges)[TASKS:])
            drawn[label] = np.array([which(merges[:, 2]) for merges in draws["tree"]])
    rng = np.random.default_rng(seed)  # for ties, as when two tasks share an atom
    found = {
        key: (drawn[key] < value).sum() + rng.integers((drawn[key] == value).sum() + 1)
        for key, value in true.items()
    }
    return found, chains.stats["diverging"].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    every_model = ["weight-diffusion", "scale-diffusion", "yu", "xue"]
    parser.add_argument("models", nargs="*", default=every_model)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    for name in options.models:
        for likelihood in ("gaussian", "logistic"):
            runs, divergent = zip(
                *(ranks(name, likelihood, seed) for seed in range(options.runs)), strict=True
            )
            bins = {
                key: np.array([run[key] for run in runs]) * BINS // (KEPT + 1) for key in runs[0]
            }
            p = {key: chisquare(np.bincount(b, minlength=BINS)).pvalue for key, b in bins.items()}
            middle = np.mean([(b > 0) & (b < BINS - 1) for b in bins.values()])
            worst = min(p, key=p.get)
            print(
                f"{name}, {likelihood}: {len(p)} quantities, least p {p[worst]:.3f} ({worst}), "
                f"{middle:.1%} in the middle 80%, {np.mean(divergent):.2%} of draws divergent",
                flush=True,
            )


if __name__ == "__main__":
    main()
