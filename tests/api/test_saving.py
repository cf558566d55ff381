import dataclasses
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from tables import POSITIVE_FAMILIES, fit, shops

import taskgrove as tg
from taskgrove import InputError
from taskgrove._storage.file import FORMAT_VERSION
from taskgrove._storage.models import model_from_json, model_to_json
from taskgrove.models import (
    LKJ,
    Barnard,
    InverseWishart,
    LinearMultitask,
    ScaleDiffusion,
    WeightDiffusion,
)
from taskgrove.models._priors import FORMS

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_loaded_fit_is_whole(fitted, path):
    loaded = tg.load(path)
    for name in ("weights", "weights_sd", "similarity"):
        assert_frame_equal(getattr(loaded, name), getattr(fitted, name), check_exact=True)
    assert (loaded.tree, loaded.method, repr(loaded)) == (fitted.tree, fitted.method, repr(fitted))
    np.testing.assert_equal(vars(loaded.diagnostics), vars(fitted.diagnostics))
    assert_array_equal(fit(shops(), loaded.model).weights, fitted.weights)


@pytest.mark.filterwarnings("ignore:Tasks not seen")
@pytest.mark.slow
def test_a_new_process_predicts_identically(fitted, path):
    frame = shops(seed=1).replace("f", "unseen")
    frame.to_pickle(path.with_name("rows.pickle"))
    code = (
        "import numpy as np, pandas as pd, taskgrove as tg; "
        "fit, rows = tg.load('fit.nc'), pd.read_pickle('rows.pickle'); "
        "np.save('found', np.column_stack([fit.predict(rows), fit.predict_interval(rows)]))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=path.parent, check=True, capture_output=True)
    expected = np.column_stack([fitted.predict(frame), fitted.predict_interval(frame)])
    assert_array_equal(np.load(path.with_name("found.npy")), expected)


def test_the_file_holds_no_rows(path):
    fit(shops(rows=4000)).save(path.with_name("long.nc"))
    assert path.with_name("long.nc").stat().st_size < 1.05 * path.stat().st_size
    with xr.open_dataset(path) as stored:
        assert {values.dtype.kind for values in stored.values()} <= {"f", "i"}


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.5, 0.999])
def test_a_truncated_file(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="damaged or cut short"):
        tg.load(path)


def test_a_changed_number_is_noticed(path):
    with h5py.File(path, "r+") as file:
        file["means"][0, 0, 0] += 1e-9
    with pytest.raises(InputError, match="damaged"):
        tg.load(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text("a,b\n1,2\n"),
        lambda path: path.write_bytes(pickle.dumps({"a": 1})),
        lambda path: xr.Dataset({"a": ("x", [1])}).to_netcdf(path, engine="h5netcdf"),
    ],
)
def test_a_foreign_file(tmp_path, write):
    write(tmp_path / "other.nc")
    with pytest.raises(InputError, match=r"other\.nc is not a saved taskgrove fit"):
        tg.load(tmp_path / "other.nc")


def test_a_newer_file(path):
    with h5netcdf.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(InputError, match=r"newer taskgrove.*upgrade"):
        tg.load(path)


def test_paths_that_cannot_work(fitted, tmp_path):
    with pytest.raises(InputError, match="No such file"):
        tg.load(tmp_path / "absent.nc")
    with pytest.raises(InputError, match="no folder"):
        fitted.save(tmp_path / "absent" / "fit.nc")
    with pytest.raises(InputError, match="it is a folder"):
        fitted.save(tmp_path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch, step, failure):
    def fail(*_):
        raise failure

    before, other = path.read_bytes(), fit(shops(), seed=1)
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(failure)):
        other.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("family", POSITIVE_FAMILIES)
def test_each_listed_prior_comes_back(family):
    prior = family(*(0.25, 1.5)[: len(FORMS[family.__name__].arguments)])
    again = model_from_json(model_to_json(LinearMultitask(scale=prior))).scale
    assert type(again) is family
    assert again.log_prob(0.5) == prior.log_prob(0.5)


@pytest.mark.filterwarnings("ignore:The prior holds")
def test_a_known_tree_and_fixed_values_come_back(tmp_path):
    tree = "((a:1,b:1)0.9:1,c:1,d:1,e:1,f:1);"
    model = WeightDiffusion(scale=0.5, root_scale=1, noise=2, correlation=LKJ(4), tree=tree)
    fit(shops(), model).save(tmp_path / "fit.nc")
    assert tg.load(tmp_path / "fit.nc").model == model


def test_the_matrix_priors_come_back():
    model = ScaleDiffusion(covariance=InverseWishart(5, 0.3), weight_correlation=Barnard())
    again = model_from_json(model_to_json(model))
    assert (again.covariance, again.weight_correlation) == (model.covariance, Barnard())
    model = LinearMultitask(covariance=InverseWishart(scale=dist.Exponential(2.0)))
    assert model_from_json(model_to_json(model)).covariance.scale.rate == 2


def test_an_unlisted_prior_still_predicts_and_refuses_only_to_be_fitted_again(path):
    result = fit(shops(), LinearMultitask(scale=dist.TruncatedNormal(0.5, 0.2, low=0.0)))
    result.save(path)
    tg.load(path).save(path)
    loaded = tg.load(path)
    assert_array_equal(loaded.predict(shops()), result.predict(shops()))
    with pytest.raises(InputError, match=r"saved only as text.*Normal\(loc=0.5, scale=0.2\)"):
        fit(shops(), loaded.model)
    with pytest.raises(InputError, match="saved only as text"):
        loaded.refit(noise=0.5)
    assert loaded.refit(scale=dist.HalfNormal(1)).diagnostics.converged
    assert "prior" not in loaded.to_arviz().children
    assert fit(
        shops(), dataclasses.replace(loaded.model, scale=dist.HalfNormal(1))
    ).diagnostics.converged


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
@pytest.mark.parametrize("kind", ["gaussian", "logistic"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_still_opens(version, kind):
    loaded = tg.load(SAVED / f"format-{version}-{kind}.nc")
    rows = pd.read_csv(SAVED / f"format-{version}-{kind}.csv")
    assert_allclose(loaded.predict(rows), rows["prediction"], rtol=1e-9)
    assert_allclose(loaded.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-7)
    assert loaded.tree.clades()[frozenset("abc")] > 0.5
    assert loaded.similarity.loc["a", "b"] > loaded.similarity.loc["a", "f"]
    assert loaded.model.scale.scale == 0.5
    assert loaded.diagnostics.converged
    draws = loaded.to_arviz(prior=kind == "gaussian")["posterior"]["weights"]
    assert_allclose(draws.std(("chain", "draw")), loaded.weights_sd, rtol=0.15)


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
@pytest.mark.parametrize("form", ["scales", "atoms", "chains"])
@pytest.mark.slow
def test_the_other_forms_of_version_2_still_open(form):
    loaded, rows = (
        tg.load(SAVED / f"format-2-{form}.nc"),
        pd.read_csv(SAVED / f"format-2-{form}.csv"),
    )
    assert_allclose(loaded.predict(rows), rows["prediction"], rtol=1e-9)
    assert_allclose(loaded.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-7)
    assert_allclose(loaded.similarity["a"].reindex(rows["shop"]), rows["similarity"])
    weights = loaded.to_arviz()["posterior"]["weights"]
    assert_allclose(weights.std(["chain", "draw"]), loaded.weights_sd, rtol=0.15)


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
def test_a_formula_with_a_grouping_and_a_curve_from_version_4_still_opens():
    loaded = tg.load(SAVED / "format-4-formula.nc")
    rows = pd.read_csv(SAVED / "format-4-formula.csv")
    assert_allclose(loaded.predict(rows), rows["prediction"], rtol=1e-9)
    assert_allclose(loaded.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-7)
    assert list(loaded.effects.index) == ["intercept", "price", "size", "log(age)"]
    assert set(rows["rater"]) - {"new"} <= set(loaded.levels("rater").index)
    assert len(loaded.curve("size")) > 1


def test_a_noise_for_each_task_from_version_3_still_opens():
    loaded, rows = tg.load(SAVED / "format-3-noise.nc"), pd.read_csv(SAVED / "format-3-noise.csv")
    with pytest.warns(tg.TaskgroveWarning, match="not seen"):
        assert_allclose(loaded.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-7)
    assert loaded.model.noise_spread.scale == 0.5
    assert loaded.noise["f"] > 1.5 * loaded.noise["a"]


def test_a_task_set_apart_in_version_3_is_still_apart():
    loaded, rows = tg.load(SAVED / "format-3-apart.nc"), pd.read_csv(SAVED / "format-3-apart.csv")
    assert_allclose(loaded.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-7)
    assert loaded.unrelated == ("f",)
    assert "set apart" in str(loaded.diagnostics)
    assert loaded.tree.clades()[frozenset("abcde")] == 1


def test_a_version_2_fit_refits_from_its_one_sum_of_squares(path):
    tg.load(SAVED / "format-2-gaussian.nc").save(path)
    loaded = tg.load(path)
    assert loaded.model.noise_spread == 0
    assert_allclose(loaded.refit().noise, loaded.noise, rtol=1e-3)
    with pytest.raises(InputError, match="only totals, needs the training rows"):
        loaded.refit(noise_spread=0.3)


def test_a_version_1_fit_can_be_saved_again(path):
    loaded = tg.load(SAVED / "format-1-gaussian.nc")
    with pytest.raises(InputError, match="This refit needs the training rows"):
        loaded.refit()
    loaded.save(path)
    assert_frame_equal(tg.load(path).weights_sd, loaded.weights_sd)
    assert tg.load(path).tree == loaded.tree


def test_weighted_ratings_with_an_offset_from_version_4_still_open():
    loaded = tg.load(SAVED / "format-4-ordinal.nc")
    rows = pd.read_csv(SAVED / "format-4-ordinal.csv")
    assert_allclose(loaded.predict(rows), rows["prediction"], rtol=1e-9)
    assert_allclose(loaded.predict_proba(rows)["poor"], rows["poor"], rtol=1e-9)
    assert_allclose(loaded.weights_sd["price"][rows["shop"]], rows["sd"], rtol=1e-9)


def test_the_file_does_not_give_back_the_row_of_a_rare_level(tmp_path):
    """That row's target would be its task's sum at the level."""
    frame = shops().assign(kind=np.where(np.arange(240) % 40 == 0, "rare", "common"))
    result = tg.fit(tg.Tasks.from_frame(frame, "sales", "shop", varying=["price"]), "yu")
    result.save(tmp_path / "fit.nc")
    shared = [2, 3, 4]
    with xr.open_dataset(tmp_path / "fit.nc") as stored:
        assert not np.ptp(stored["site_shift"].values[:, shared], axis=0).any()
        assert not np.ptp(stored["site_precision"].values[:, shared][..., shared], axis=0).any()
    loaded = tg.load(tmp_path / "fit.nc")
    assert_frame_equal(loaded.effects, result.effects, rtol=1e-8)
    assert_frame_equal(loaded.refit(scale=0.1).weights, result.refit(scale=0.1).weights, atol=1e-4)


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
def test_a_mixed_basis_and_the_doubt_from_version_5_still_open():
    loaded = tg.load(SAVED / "format-5-formula.nc")
    rows = pd.read_csv(SAVED / "format-5-formula.csv")
    assert_allclose(loaded.predict(rows), rows["prediction"], rtol=1e-9)
    assert_allclose(loaded.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-7)
    assert_allclose(loaded.effects["upper"][: len(rows)], rows["effect"].dropna(), rtol=1e-7)


@pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")
@pytest.mark.parametrize("form", ["nested", "found", "zeros", "series", "censored"])
def test_the_other_forms_of_version_5_still_open(form):
    loaded = tg.load(SAVED / f"format-5-{form}.nc")
    rows = pd.read_csv(SAVED / f"format-5-{form}.csv")
    assert_allclose(loaded.predict(rows), rows["prediction"], rtol=1e-9)
    assert_allclose(loaded.predict_interval(rows), rows[["lower", "upper"]], rtol=1e-7)
    assert "price" in str(loaded.summary())


def test_an_old_files_warnings_get_their_subjects():
    caveats = tg.load(SAVED / "format-2-chains.nc")._record.caveats
    assert [(each.subject, each.text.split()[0]) for each in caveats] == [
        ("fit", "MCMC"),
        ("mixing", "R-hat"),
        ("mixing", "The"),
        ("fit", "Pareto"),
    ]


def test_a_refit_without_the_rows_keeps_the_warnings_about_them_and_no_others(tmp_path):
    with pytest.warns(tg.TaskgroveWarning, match="stopped before it converged"):
        first = fit(shops().assign(one=1.0), "yu", tg.inference.EM(max_iterations=1))
    first.save(tmp_path / "fit.nc")
    (kept,) = tg.load(tmp_path / "fit.nc").refit(method="em").diagnostics.warnings
    assert "never vary" in kept
    assert len(first.diagnostics.warnings) == 2
