"""Check EM against MCMC on a simulated table, and both against the truth."""

import numpy as np

import taskgrove as tg

model = tg.models.WeightDiffusion(scale=0.6, root_scale=0.5, noise=1.0, spread=0)
data, truth = tg.simulate(model, tasks=6, features=2, rows=40, seed=1)

check = tg.validate(tg.fit(data), method=tg.inference.NUTS(chains=2, warmup=250, draws=500))
print(check, check.table.head(6).round(2), check.clades.round(2), sep="\n\n")
check.plot().savefig("validation.png")

for name, fit in (("EM", check.em), ("MCMC", check.mcmc)):
    error = np.sqrt(np.mean((fit.weights - truth["weights"]).to_numpy() ** 2))
    print(f"{name}'s weights are {error:.3f} from the true ones.")
