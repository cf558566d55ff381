"""How often `em` agrees with `nuts`, by the bounds of `taskgrove.validate`.

    python benchmarks/agreement.py [--problems 20] [--from-prior] [MODEL ...]

Each problem has 6 tasks, 3 weights and 40 rows a task. Its truth is in turn a coalescent tree, a
star and clusters, or with --from-prior a draw from the model's own default prior.
"""

import argparse
import warnings
from dataclasses import fields, replace

import jax
import numpy as np
import pandas as pd
from simulation import TRUTHS, simulate

import taskgrove as tg
from taskgrove.inference import NUTS
from taskgrove.models._zoo.names import MODELS

# The strict bounds need more draws, or Monte Carlo error alone would break them.
SAMPLERS = {
    "fixed": NUTS(chains=2, warmup=250, draws=2000),
    "sampled": NUTS(chains=2, warmup=250, draws=600),
}
FIXED = {"scale": 0.5, "root_scale": 0.7, "noise": 0.7, "spread": 0, "correlation": None}
# The other models have latent values besides the weights, whatever is fixed.
CAN_BE_FIXED = ("weight-diffusion", "yu", "independent", "pooled", "feda")


def fixed(model, data, seed):
    """The model with numbers for its priors, and with a random known tree."""
    values = {each.name: FIXED[each.name] for each in fields(model) if each.name in FIXED}
    if hasattr(model, "tree"):
        merges = tg.models.Coalescent(len(data.tasks)).sample(jax.random.key(seed))
        values["tree"] = tg.Tree.from_merges(merges, data.tasks).rescaled()
    return replace(model, **values)


def check(model, data, method, seed, sampler):
    """A chain that has not converged gets one more try, at four times the length."""
    fit = tg.fit(data, model, method, seed, progress=False)
    found = tg.validate(fit, method=sampler, progress=False)
    if found.agrees is None:
        found = tg.validate(fit, method=replace(sampler, draws=4 * sampler.draws), progress=False)
    return {"agrees": found.agrees is True, "no verdict": found.agrees is None, **found.figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[name for name in MODELS if name != "bickel"])
    parser.add_argument("--problems", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--method", default="em")
    parser.add_argument("--from-prior", action="store_true")
    parser.add_argument("--settings", nargs="+", default=["fixed", "sampled"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", tg.TaskgroveWarning)

    print("model, likelihood, setting: agree (no verdict); medians over the problems")
    for name in options.models:
        for likelihood in ("gaussian", "logistic"):
            for setting in options.settings:
                if setting == "fixed" and name not in CAN_BE_FIXED:
                    continue
                rows = []
                for seed in range(options.first_seed, options.first_seed + options.problems):
                    model = MODELS[name]()
                    if options.from_prior:
                        data, _ = tg.simulate(model, 6, 2, 40, seed, likelihood=likelihood)
                    else:
                        data, _ = simulate(TRUTHS[seed % 3], likelihood, seed, 6, 3, 40)
                    model = fixed(model, data, seed) if setting == "fixed" else model
                    rows.append(check(model, data, options.method, seed, SAMPLERS[setting]))
                table = pd.DataFrame(rows)
                agree, unsure = table.pop("agrees").sum(), table.pop("no verdict").sum()
                medians = ", ".join(f"{k} {np.median(v):.2f}" for k, v in table.items())
                line = f"{name}, {likelihood}, {setting}: {agree} of {len(rows)} ({unsure})"
                print(f"{line}; {medians}", flush=True)


if __name__ == "__main__":
    main()
