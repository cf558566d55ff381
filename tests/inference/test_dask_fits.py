"""Fits and predictions on Dask against those in memory: on threads, and on two workers."""

import logging
import pickle

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from dask.utils import key_split
from distributed import Client, LocalCluster, SchedulerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from partitioned import cut, dask_frame, dealt_shops, on_dask
from tables import LIKELIHOODS, TRIALS, fit, noisy_shops, shops, tasks

import taskgrove as tg
from taskgrove import InputError
from taskgrove._core.errors import collected_warnings
from taskgrove._fit.result import training_of
from taskgrove.datasets._tasks.tasks import table_of, tasks_of
from taskgrove.inference._sites import on_dask as _partition_sites
from taskgrove.models import LinearMultitask, WeightDiffusion


def local_cluster():
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as workers:
        yield workers


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


@pytest.fixture(scope="module")
def lazy_fit():
    return tg.fit(on_dask(dealt_shops()))


def warnings_of(found):
    """All but the note that a fit on Dask does not search for terms."""
    return [text for text in found.diagnostics.warnings if "has lines only" not in text]


def assert_same_fit(found, expected, sds=1e-6):
    assert_allclose((found.weights - expected.weights) / expected.weights_sd, 0, atol=sds)
    assert_allclose(found.weights_sd, expected.weights_sd, rtol=sds)
    objectives = found.diagnostics.objective[-1], expected.diagnostics.objective[-1]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-6, abs=sds)
    assert warnings_of(found) == warnings_of(expected)
    assert found._record.row_counts == expected._record.row_counts


# The tree sampler can turn a difference within EP's tolerance into one of Monte Carlo error.
MODEL_FOR = {"gaussian": "weight-diffusion", "logistic": "yu"}


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_two_workers_give_the_fit_in_memory(client, likelihood):
    model = MODEL_FOR[likelihood]
    found = tg.fit(on_dask(dealt_shops(likelihood)), model)
    sds = 1e-6 if likelihood == "gaussian" else 5e-3
    assert_same_fit(found, fit(shops(likelihood), model), sds)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_persisted_and_shuffled_frames(client, likelihood):
    frame = dd.from_pandas(shops(likelihood), 4)
    model = MODEL_FOR[likelihood]
    expected = fit(shops(likelihood), model)
    for table in (
        frame.persist(),
        frame.shuffle("shop").persist(),
        frame.repartition(npartitions=3),
    ):
        assert_same_fit(tg.fit(tg.Tasks.from_dask(table, "sales", "shop"), model), expected, 1e-2)
        mean = expected.predict(table).compute()
        assert_allclose(mean.sort_index(), expected.predict(shops(likelihood)))


def test_a_workers_warnings_and_errors_reach_the_client(client, fitted):
    parts = cut(shops().replace({"f": "new"}), 120)
    with pytest.warns(tg.TaskgroveWarning, match="not seen in training: 'new'"):
        fitted.predict(dask_frame(parts)).compute()
    with pytest.raises(InputError, match=r"In partition 1: Missing.*'size'"):
        fitted.predict(dask_frame([parts[0], parts[1].assign(size=np.nan)])).compute()


def test_the_command_line_on_a_cluster(cluster, run, fitted, tmp_path):
    fitted.save("fit.nc")
    dask_frame(cut(shops(), 50, 100, 150)).to_parquet("folder")
    printed = run("predict", "fit.nc", "folder", "--scheduler", cluster.scheduler_address).out
    (tmp_path / "out.csv").write_text(printed)
    assert_allclose(pd.read_csv("out.csv")["prediction"], fitted.predict(shops()))
    assert any("lines" in name for name in cluster.scheduler.task_prefixes)


@pytest.mark.parametrize(
    "backend",
    [
        "threading",
        "dask",
        "loky",
    ],
)
@pytest.mark.dask
def test_folds_that_are_spread_give_the_same_comparison(backend, request):
    data, options = tasks(shops()), {"folds": 2, "progress": False}
    serial = tg.compare(data, ["independent"], **options)
    if backend == "dask":
        request.getfixturevalue("client").wait_for_workers(2)
    with joblib.parallel_config(backend=backend):
        spread = tg.compare(data, ["independent"], n_jobs=2, **options)
    assert_frame_equal(spread.per_task, serial.per_task, rtol=1e-9)
    assert spread.verdict == serial.verdict
    if backend == "dask":
        names = request.getfixturevalue("cluster").scheduler.task_prefixes
        assert any("try_fold" in name for name in names)
    with pytest.raises(InputError, match="number of jobs"):
        tg.compare(data, n_jobs=0)


def test_the_command_line_fits_and_compares_on_a_cluster(cluster, run, fitted):
    shops().to_parquet("folder", partition_cols=["shop"])
    columns = "--target", "sales", "--task", "shop"
    scheduler = "--scheduler", cluster.scheduler_address
    run("fit", "folder", *columns, "--out", "out", *scheduler)
    assert_same_fit(tg.load("out/fit.nc"), fitted)
    compare = "compare", "table.csv", *columns, "--models", "yu", "--folds", "2"
    assert run(*compare, *scheduler).out == run(*compare).out == run(*compare, "--jobs", "2").out


# After the cluster's other tests, which then need not wait for a new worker to import.
class Killer(SchedulerPlugin):
    """Kills the worker that finishes a certain piece of work."""

    def __init__(self, pids, work, number):
        self.pids, self.work, self.left = pids, work, number

    def transition(self, key, start, finish, *_, worker=None, **__):
        if key_split(key) == self.work and (start, finish) == ("processing", "memory"):
            self.left -= 1
            if self.left == 0:
                psutil.Process(self.pids[worker]).kill()


@pytest.mark.parametrize(
    ("likelihood", "work", "number"),
    [
        ("logistic", "ep_sweep", 23),
        ("gaussian", "exact_sums", 2),
    ],
)
def test_losing_a_worker_changes_nothing(cluster, client, likelihood, work, number):
    client.wait_for_workers(2)
    calm = tg.fit(on_dask(dealt_shops(likelihood)))
    pids = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}
    cluster.scheduler.add_plugin(Killer(pids, work, number), name="killer")
    upset = tg.fit(on_dask(dealt_shops(likelihood)))
    cluster.scheduler.remove_plugin("killer")
    assert len(pids.keys() & cluster.scheduler.workers.keys()) == 1
    assert_frame_equal(upset.weights, calm.weights, check_exact=True)
    assert_array_equal(upset.diagnostics.objective, calm.diagnostics.objective)


def test_a_gaussian_fit_reads_the_rows_three_times_and_a_refit_once():
    reads = []

    def read(part):
        reads.append(len(part))
        return part

    data = tg.Tasks.from_dask(dask_frame(dealt_shops(), read), "sales", "shop")
    assert sum(reads) == 240
    first = tg.fit(data)
    assert sum(reads) == 3 * 240
    first.refit(scale=0.3)
    assert sum(reads) == 4 * 240


def test_only_a_partitions_own_tasks_travel():
    data = on_dask(parts := cut(shops(rows=1000), 2000))
    sums = _partition_sites._exact_sums(parts[0], "", table_of(data).reader)
    assert sums.totals.keys.tolist() == [0, 1]
    assert len(pickle.dumps(sums)) < 1500


def test_the_result_does_not_depend_on_the_scheduler(lazy_fit):
    with dask.config.set(scheduler="synchronous"):
        assert_frame_equal(
            tg.fit(on_dask(dealt_shops())).weights, lazy_fit.weights, check_exact=True
        )


def test_features_of_size_1e9(fitted):
    frame = shops().assign(price=shops()["price"] + 1e9, size=shops()["size"] * 1e9)
    found = tg.fit(on_dask(cut(frame, 100, 170))).weights
    assert_allclose(found[["price", "size"]] * [1, 1e9], fitted.weights.iloc[:, 1:], atol=1e-4)


def test_tasks_that_differ_in_noise_get_their_own_as_in_memory():
    frame = noisy_shops().sample(frac=1, random_state=0)
    found, expected = tg.fit(on_dask(cut(frame, len(frame) // 2)), "yu"), fit(frame, "yu")
    assert found.noise.max() > 3 * found.noise.min()
    assert_allclose(found.noise, expected.noise, rtol=1e-4)


ODD = {
    "never vary": shops().assign(size=3.0),
    "one class only": shops("logistic").assign(sales=lambda f: f["sales"] * (f["shop"] != "b")),
    "has one row": shops().iloc[::40],
}


@pytest.mark.parametrize("warning", ODD)
def test_the_diagnostics_survive(warning):
    frame = ODD[warning].sample(frac=1, random_state=0)
    with collected_warnings():
        found, expected = tg.fit(on_dask(cut(frame, len(frame) // 2))), fit(frame)
    assert warning in " ".join(found.diagnostics.warnings)
    assert warnings_of(found) == warnings_of(expected)


MODELS = [
    *("scale-diffusion", "yu", "xue", "matrix-stick-breaking", "independent", "pooled", "feda"),
    LinearMultitask(noise_spread=0.3),
    WeightDiffusion(tree="((f:1,(e:.5,d:.5):.5):1,((c:1,extra:1):.5,(b:1,a:1):.5):.5);"),
]


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize(
    "model", MODELS, ids=lambda m: m if isinstance(m, str) else type(m).__name__
)
@pytest.mark.slow
def test_every_model_of_sites(model, likelihood):
    if likelihood == "logistic" and isinstance(model, LinearMultitask):
        model = LinearMultitask(correlation=None)
    with collected_warnings():
        found = tg.fit(on_dask(dealt_shops(likelihood)), model)
        expected = fit(shops(likelihood), model)
    if likelihood == "logistic" and model in ("xue", "matrix-stick-breaking"):
        # Gibbs chains part ways over a difference within EP's tolerance, as with another seed.
        assert_allclose((found.weights - expected.weights) / expected.weights_sd, 0, atol=0.4)
        assert_allclose(found.weights_sd, expected.weights_sd, rtol=0.15)
    else:
        assert_same_fit(found, expected, 1e-2)


def test_a_task_with_no_labels_keeps_its_place():
    frame = shops().assign(sales=lambda f: f["sales"].mask(f["shop"] == "c"))
    with collected_warnings():
        found = tg.fit(on_dask(cut(frame, 80, 120), missing="unlabelled"))
        assert_same_fit(found, tg.fit(tasks(frame, missing="unlabelled")))


@pytest.mark.parametrize(
    ("likelihood", "change", "message"),
    [
        ("gaussian", lambda part: part.iloc[1:], "other numbers of rows"),
        ("gaussian", lambda part: part.replace({"a": "z"}), "new tasks, 'z'"),
        ("logistic", lambda part: part.assign(sales=part["sales"] * 2), "new levels or classes"),
        ("logistic", lambda part: part.sample(frac=1), "their order"),
    ],
)
def test_a_table_that_changes_between_reads_is_refused(likelihood, change, message):
    changes = [lambda part: part]
    frame = dask_frame(dealt_shops(likelihood), lambda part: changes[-1](part))
    data = tg.Tasks.from_dask(frame, "sales", "shop")
    changes.append(change)
    with pytest.raises(InputError, match=f"changed after it was first read.*{message}"):
        tg.fit(data)


def test_predictions_are_lazy_and_keep_the_index(fitted):
    reads, parts = [], dealt_shops()
    frame, whole = dask_frame(parts, lambda part: reads.append(1) or part), pd.concat(parts)
    mean, bounds = fitted.predict(frame), fitted.predict_interval(frame, prob=0.5)
    assert isinstance(mean, dd.Series)
    assert not reads
    assert_allclose(mean.compute(), fitted.predict(whole))
    expected = fitted.predict_interval(whole, prob=0.5)
    assert_frame_equal(bounds.compute(), pd.DataFrame(expected, whole.index, ["lower", "upper"]))
    assert_allclose(frame.assign(p=mean).compute()["p"], fitted.predict(whole))
    assert_allclose(fitted.predict(on_dask(parts)).compute(), fitted.predict(whole))

    bare = frame.drop(columns="shop")
    assert_allclose(fitted.predict(bare, frame["shop"]).compute(), fitted.predict(whole))
    assert_allclose(fitted.predict(bare, "b").compute(), fitted.predict(whole.assign(shop="b")))
    of_all = whole.drop(columns="shop")
    assert_allclose(fitted.predict(bare).compute(), fitted.predict(of_all))
    lazy = fitted.predict_interval(bare, kind="mean").compute()
    assert_allclose(lazy, fitted.predict_interval(of_all, kind="mean"))
    with pytest.raises(InputError, match="no column 'size'"):
        fitted.predict(bare.drop(columns="size"))
    with pytest.raises(InputError, match="one label for all"):
        fitted.predict(bare, whole["shop"])


def test_refitting_saving_and_exporting(lazy_fit, fitted, tmp_path):
    expected = fitted.refit(scale=0.3)
    assert_same_fit(lazy_fit.refit(scale=0.3), expected)
    lazy_fit.save(tmp_path / "fit.nc")
    loaded = tg.load(tmp_path / "fit.nc")
    for data in (None, on_dask(cut(shops(), 7)), tasks(shops())):
        assert_same_fit(loaded.refit(data=data, scale=0.3), expected)
    with pytest.raises(InputError, match="its values differ"):
        loaded.refit(data=on_dask([shops(seed=1)]))
    groups = lazy_fit.to_arviz(draws=10, prior=False)
    assert set(groups.children) == set(loaded.to_arviz(draws=10, prior=False).children)
    assert groups["posterior"]["weights"].shape == (2, 5, 6, 3)


NEEDS_ROWS = {
    "nuts": lambda data, _: tg.fit(data, method="nuts"),
    "hard-em": lambda data, _: tg.fit(data, method="hard-em"),
    "laplace-em": lambda _, fit: fit.refit(method="laplace-em"),
    "bickel": lambda data, _: tg.fit(data, "bickel"),
    "inputs=": lambda data, _: tg.fit(data, WeightDiffusion(inputs="joint")),
    "compare": lambda data, _: tg.compare(data),
    "explore": lambda data, _: tg.explore(data),
    "prepare": lambda data, _: tg.prepare(data),
    "split": lambda data, _: data.split(0.5),
    "to_frame": lambda data, _: data.to_frame(),
    "y": lambda data, _: data.y,
    "validate": lambda _, fit: tg.validate(fit),
    "folds=None": lambda _, fit: tg.sensitivity(fit),
    "log likelihood": lambda _, fit: fit.to_arviz(log_likelihood=True),
    "predictive group": lambda _, fit: fit.to_arviz(predictive=True),
}


def test_what_needs_the_rows_says_so(lazy_fit):
    way_out = "needs the rows in memory.*a sample that fits"
    for name, call in NEEDS_ROWS.items():
        with pytest.raises(InputError, match=way_out) as error:
            call(tasks_of(training_of(lazy_fit)), lazy_fit)
        assert name in str(error.value)
    for plot in (tg.plots.calibration, tg.plots.residuals, tg.plots.prior_predictive):
        with pytest.raises(InputError, match=way_out):
            plot(lazy_fit)
    with pytest.raises(InputError, match=way_out):
        tg.plots.data(tasks_of(training_of(lazy_fit)))


@pytest.mark.slow
def test_what_needs_only_fits_works(lazy_fit, fitted, tmp_path):
    found, expected = (tg.sensitivity(each, folds=None) for each in (lazy_fit, fitted))
    assert_frame_equal(found.table, expected.table, atol=1e-5)
    assert tg.plots.shrinkage(lazy_fit).has_data()
    assert tg.plots.calibration(lazy_fit, tasks(shops(seed=1))).has_data()
    assert "prior" in lazy_fit.to_arviz(draws=10).children
    lazy_fit.report(tmp_path / "report.html")
    assert "stay on Dask" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("options", [{}, {"varying": ["price"]}], ids=["unasked", "asked"])
def test_shared_weights_are_as_in_memory(options, likelihood):
    floors = dict(zip("abcdef", [1, 2, 2, 3, 1, 5], strict=True))
    parts = [part.assign(floors=part["shop"].map(floors)) for part in dealt_shops(likelihood)]
    found = tg.fit(on_dask(parts, **options), "yu")
    expected = tg.fit(tasks(pd.concat(parts), smooth=[], **options), "yu")
    assert found.weights["floors"].nunique() == 1
    assert_allclose((found.weights - expected.weights) / expected.weights_sd, 0, atol=0.01)


@pytest.mark.parametrize("name", ["gaussian", "logistic", "poisson", "binomial"])
def test_counts_links_offsets_and_weights_are_fitted_as_in_memory(name):
    rng = np.random.default_rng(0)
    frame = shops(name).assign(w=rng.choice([0, 0.5, 2], 240), o=rng.normal(2, 0.05, 240), n=TRIALS)
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    options = {
        "features": ["price", "size"],
        "likelihood": name,
        "sample_weight": "w",
        "offset": "o",
    }
    options |= {"trials": "n", "link": "cloglog"} if name == "binomial" else {}
    lazy = dd.from_pandas(frame, npartitions=3)
    there = tg.fit(tg.Tasks.from_dask(lazy, "sales", "shop", **options), "yu")
    here = tg.fit(tg.Tasks.from_frame(frame, "sales", "shop", smooth=[], **options), "yu")
    assert (np.abs(there.weights - here.weights) < 5e-3 * here.weights_sd).all(axis=None)
    assert warnings_of(there) == warnings_of(here)
    assert_allclose(there.predict(lazy).compute(), here.predict(frame), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": "ordinal"}, "'ordinal' needs the rows in memory.*Dask serves .*'poisson'"),
        ({"se": "size"}, "se= needs the rows in memory"),
        ({"censored": "size"}, "Censoring needs the rows in memory"),
        ({"likelihood": "poisson"}, "In partition .*Counts are whole numbers"),
    ],
)
def test_what_dask_cannot_read_is_refused_by_name(options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.Tasks.from_dask(dd.from_pandas(shops(), npartitions=2), "sales", "shop", **options)
