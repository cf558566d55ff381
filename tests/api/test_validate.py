"""`validate`, which must be able to say yes, no, and that it cannot tell."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulation import simulate
from tables import SAMPLER, fit, shops, tasks

import taskgrove as tg
from taskgrove import InputError
from taskgrove._fit.result import training_of
from taskgrove._judging import agreement as _agreement
from taskgrove._judging import subsampling as _subsample
from taskgrove.datasets._tasks.tasks import tasks_of
from taskgrove.models import WeightDiffusion
from taskgrove.models._trees.paths import shared_paths
from taskgrove.models._trees.tree import dendrogram_of

FIXED = {"scale": 1.5, "root_scale": 0.5, "spread": 0, "correlation": None}


@pytest.fixture(scope="module")
def checked():
    data, _ = simulate("coalescent", "gaussian", seed=0, tasks=6, size=3, rows=40)
    return tg.validate(tg.fit(data), method=SAMPLER)


def test_em_agrees_with_everything_sampled(checked):
    assert checked.agrees is True
    assert checked.verdict.startswith("EM agrees with MCMC, with everything sampled")
    assert checked.subsample is None
    assert min(checked.seconds.values()) > 0
    row, em, mcmc = checked.table.loc["2", "x1"], checked.em, checked.mcmc
    gap, sd = (
        em.weights.loc["2", "x1"] - mcmc.weights.loc["2", "x1"],
        mcmc.weights_sd.loc["2", "x1"],
    )
    assert_allclose([row["z"], row["r"]], [gap / sd, em.weights_sd.loc["2", "x1"] / sd])
    assert "The means by each feature agree" in checked.verdict
    assert_allclose(checked.means.loc["x1", "mcmc_mean"], mcmc.means("x1")["mean"])
    for clade, support in mcmc.tree.clades().items():
        if support >= 0.2:
            assert checked.clades["mcmc"].to_dict()[tuple(sorted(clade))] == support
    assert [axes.get_title("left")[:4] for axes in checked.plot().axes] == ["Mean", "Inte", "Tree"]


def test_it_says_no_to_a_wrong_fit_and_where(checked):
    record = checked.em._record
    means = record.posterior.weights.means.copy()
    means[:, 4, 2] += 0.3
    weights = record.posterior.weights._replace(means=means)
    wrong = tg.Fit(replace(record, posterior=record.posterior._replace(weights=weights)))
    found = tg.Validation(wrong, checked.mcmc)
    assert found.agrees is False
    assert "does not agree" in found.verdict
    assert "most in:\n  task '4', 'x1'" in found.verdict
    assert list(found.table.index[~found.table["agrees"]]) == [("4", "x1")]


def test_it_names_the_clades_of_a_wrong_tree(checked):
    first, last = checked.mcmc.similarity.stack().idxmin()
    others = ",".join(f"{task}:1" for task in checked.em.weights.index.difference([first, last]))
    wrong = checked.em.refit(tree=f"(({first}:0,{last}:0):1,{others});")
    found = tg.Validation(wrong, checked.mcmc)
    assert found.agrees is False
    assert "The trees differ" in found.verdict
    assert found.clades["em"].to_dict()[first, last] == 1


@pytest.mark.mcmc
def test_the_strict_bounds_pass_ep_and_refuse_laplace():
    frame = shops("logistic")
    frame["sales"] = frame["sales"].where(frame["shop"] > "a", frame["price"] < 0)
    model = WeightDiffusion(tree="((a,b,c),(d,e,f));", noise=1.0, **FIXED)
    found = tg.validate(fit(frame, model), method=replace(SAMPLER, draws=1500))
    assert found.agrees is True
    assert "the tree and the hyperparameters fixed" in found.verdict
    assert found.clades is None
    with pytest.warns(tg.TaskgroveWarning, match="ignore"):
        assert tg.Validation(found.em.refit(method="laplace-em"), found.mcmc).agrees is False


def test_mcmc_that_has_not_converged_gives_no_verdict(checked):
    without_rows, rows = tg.Fit(checked.em._record), tasks_of(training_of(checked.em))
    found = tg.validate(without_rows, rows, method=replace(SAMPLER, draws=15))
    assert found.agrees is None
    assert found.verdict.startswith("No verdict")
    assert "Try NUTS(warmup=500, draws=60)" in found.verdict


@pytest.mark.parametrize(
    ("count", "z", "r", "broken"),
    [
        (18, 0.3, 1.0, 0),
        (18, 0.5, 1.0, 1),
        (18, 0, 0.85, 1),
        (18, 0, 1.15, 1),
        (18, [1.1] + [0] * 17, 1.0, 1),
        (18, 0, [0.6, 1.4] + [1] * 16, 2),
        (100, [1.1] * 3 + [0] * 97, [0.6] * 3 + [1] * 97, 0),
        (100, [1.1] * 7 + [0] * 93, 1.0, 1),
    ],
)
def test_each_bound(count, z, r, broken):
    table = pd.DataFrame({"z": z, "r": r}, range(count))
    assert len(_agreement.breaches(_agreement.figures(table), _agreement.SAMPLED)) == broken


@pytest.mark.mcmc
def test_a_large_table_is_subsampled_and_both_are_refitted(monkeypatch):
    for name, limit in {"WEIGHTS": 3, "TASKS": 6, "VALUES": 720}.items():
        monkeypatch.setattr(_subsample, f"_MOST_{name}", limit)
    frame = pd.concat([shops(rows=60), shops(rows=60, seed=1).assign(shop=lambda f: f["shop"] * 2)])
    frame.insert(2, "idle", np.random.default_rng(5).normal(size=720))
    found = tg.validate(fit(frame.reset_index(drop=True)), method=replace(SAMPLER, draws=150))
    assert found.subsample.startswith("240 of 720 rows, 6 of 12 tasks and 2 of 3 feature columns")
    assert found.subsample in found.verdict
    for part in (found.em, found.mcmc):
        assert list(part.weights) == ["intercept", "price", "size"]
        assert part._record.row_counts == (40,) * 6
    assert found.figures["rms_z"] < 0.4


def test_a_pruned_tree_keeps_its_paths():
    tree = tg.Tree.from_newick("(((a:1,b:2):3,c:1):0.5,(d:1,e:4):1,f:2);")
    kept = shared_paths([dendrogram_of(tree).edges])[np.ix_([0, 2, 4], [0, 2, 4])]
    assert_allclose(shared_paths([dendrogram_of(tree).pruned("ace").edges]), kept)


def test_what_cannot_be_validated(checked, fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    for arguments, message in {
        (tg.load(tmp_path / "fit.nc"),): "Pass them as data=",
        (fitted, tasks(shops(seed=1))): "its values differ",
        (checked.mcmc,): "MCMC already",
        (fit(shops(), "bickel"),): "'nuts' does not fit 'bickel'",
        (tasks(shops()),): "takes a Fit",
    }.items():
        with pytest.raises(InputError, match=message):
            tg.validate(*arguments)
