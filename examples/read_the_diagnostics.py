"""Let the diagnostics find a chain that is too short and a mistyped row, and then use ArviZ."""

import warnings

import arviz_plots
import arviz_stats

import taskgrove as tg
from taskgrove.inference import NUTS

model = tg.models.WeightDiffusion(scale=0.6, root_scale=0.5, noise=1.0, spread=0)
clean, _ = tg.simulate(model, tasks=6, features=2, rows=40, seed=1)
frame = clean.to_frame()
frame.loc[7, "x0"] *= 100  # a slipped decimal point

with warnings.catch_warnings():
    warnings.simplefilter("ignore", tg.TaskgroveWarning)  # the diagnostics repeat it
    data = tg.Tasks.from_frame(frame, "y", "task", smooth=[])  # a curve would bend to that row
    hasty = tg.fit(data, method=NUTS(chains=2, warmup=250, draws=50))
print(hasty.diagnostics, end="\n\n")

fit = tg.fit(clean, method=NUTS(chains=2, warmup=250, draws=800))
print(fit.diagnostics, end="\n\n")

draws = fit.to_arviz(log_likelihood=True)
print(arviz_stats.summary(draws, var_names=["scale", "noise", "tree_height"]), end="\n\n")
print(arviz_stats.loo(draws))
arviz_plots.plot_rank(draws, var_names=["scale", "noise"]).savefig("ranks.png")
arviz_plots.plot_ppc_dist(draws).savefig("predictive_check.png")
