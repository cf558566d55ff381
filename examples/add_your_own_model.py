"""Write a NumPyro model, and get predictions, diagnostics and ArviZ for it from taskgrove."""

import numpy as np
import numpyro
import numpyro.distributions as dist

import taskgrove as tg


def own_noise(X, task, y=None, *, num_tasks, likelihood):
    """Tasks stray from a shared mean with heavy tails, and each has its own noise.

    X is standardised and starts with a column of ones. A fit needs the sites "weights" and "y".
    """
    with numpyro.plate("feature", X.shape[1]):
        shared = numpyro.sample("shared", dist.Normal())
        scales = numpyro.sample("scales", dist.HalfNormal(0.5))
        with numpyro.plate("task", num_tasks):
            weights = numpyro.sample("weights", dist.StudentT(4, shared, scales))
    noise = numpyro.sample("noise", dist.HalfNormal().expand([num_tasks]).to_event(1))
    numpyro.sample("y", dist.Normal((X * weights[task]).sum(1), noise[task]), obs=y)


rng = np.random.default_rng(0)
task, X = np.repeat(range(6), 340), rng.normal(size=(2040, 2))
weights, sds = rng.normal(size=(6, 2)), np.array([0.2, 0.2, 0.5, 0.5, 2, 2])
y = rng.normal(task + (X * weights[task]).sum(1), sds[task])
train, test = tg.Tasks.from_arrays(X, y, task).split(40)

fits = {
    "yu": tg.fit(train, "yu"),
    "own_noise": tg.fit(train, own_noise, tg.inference.NUTS(chains=2, draws=500)),
}
print(fits["own_noise"].diagnostics)
for name, fit in fits.items():
    lower, upper = fit.predict_interval(test, prob=0.9).T
    covered = ((lower <= test.y) & (test.y <= upper)).reshape(6, -1).mean(1)
    print(f"{name:10}90% intervals cover, by task: {', '.join(f'{c:.0%}' for c in covered)}")
