"""Every sentence of the report and of the verdicts, on random small tables."""

import re

import numpy as np
import pandas as pd
import pytest
from report_pages import Page

import taskgrove as tg
from taskgrove._answers.summary import group_lines
from taskgrove._cli.outputs import gain_lines
from taskgrove._evaluation.conclusions import Change
from taskgrove._evaluation.cross_validation import HeldOut
from taskgrove._evaluation.scoring import Scores
from taskgrove.datasets._families.gaussian import Normal

pytestmark = pytest.mark.filterwarnings("ignore::taskgrove.TaskgroveWarning")

# What a figure or a name looks like when it reaches a sentence unformatted.
SLIPS = re.compile(r"\bnan\b|\binf\b|np\.|\bNone\b|array\(|[{}]|\b1 (tasks|groups|pairs|rounds)\b")
QUICK = tg.inference.EM(trees=8)


def random_table(seed, clusters, likelihood):
    rng = np.random.default_rng(seed)
    count = rng.integers(4, 25)
    task = np.repeat(range(count), rng.integers(2, 30, count))
    centres = rng.normal(0, 1.5, (clusters, 3))[np.arange(count) % clusters]
    weights = centres + rng.normal(0, rng.choice([0, 0.2, 1]), (count, 3))
    weights[0, 1:] *= rng.choice([1, -3])
    X = rng.normal(size=(len(task), 2))
    f = weights[task, 0] + (X * weights[task, 1:]).sum(1)
    y = f + rng.normal(size=len(f)) if likelihood == "gaussian" else f > rng.logistic(size=len(f))
    return tg.Tasks.from_arrays(X, y, task)


CASES = [
    (seed, 1 + seed % 3, ("gaussian", "logistic")[seed % 4 == 3], model)
    for seed, model in enumerate(["weight-diffusion"] * 6 + ["yu", "independent", "xue", "pooled"])
    if seed not in (1, 5)
]


@pytest.mark.parametrize(("seed", "clusters", "likelihood", "model"), CASES)
@pytest.mark.slow
def test_every_verdict_of_a_random_table(tmp_path, seed, clusters, likelihood, model):
    data = random_table(seed, clusters, likelihood)
    fit = tg.fit(data, model, QUICK, seed)
    fit.report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    summary = page.words[page.words.index("Does sharing help?") :][:3000]
    by = ("rows", "tasks", "labels")[seed % 3]
    comparison = tg.compare(data, [fit, "pooled"], folds=2, by=by)
    sensitivity = tg.sensitivity(fit, factor=100, folds=2)
    lines = [str(fit.diagnostics), *group_lines(fit._record), *gain_lines(comparison, "task")[:1]]
    for text in (summary, comparison.verdict, sensitivity.verdict, *lines):
        assert not SLIPS.search(text), text
    assert sensitivity.verdict.startswith("No conclusion" if sensitivity.robust else "These")
    assert re.search("Sharing (helps|hurts|makes no clear difference)", summary)


@pytest.mark.parametrize(
    ("kind", "one", "two"),
    [
        ("group", "1 group of tasks", "2 groups of tasks"),
        ("pair", "1 pair of tasks", "2 pairs of tasks"),
        ("sign", "the sign of 1 of the 18 weights", "the sign of 2 of the 18 weights"),
        ("size", "the size of 1 of the 18 weights", "the size of 2 of the 18 weights"),
        ("sharing", "whether sharing helps", "whether sharing helps"),
    ],
)
def test_each_kind_of_change_is_counted(fitted, monkeypatch, kind, one, two):
    for count, expected in ((1, one), (2, two)):
        found = [Change(kind, f"subject {number}", "so", "not") for number in range(count)]
        monkeypatch.setattr(
            "taskgrove._evaluation.prior_sensitivity.changes", lambda *_, found=found: found
        )
        verdict = tg.Sensitivity(fitted, {"other priors": fitted}, None).verdict
        assert f"depend on the priors: {expected}." in verdict


@pytest.mark.parametrize(
    ("inside", "judgement"),
    [(860, "too narrow"), (870, "about right"), (930, "about right"), (931, "too wide")],
)
def test_the_judgement_of_the_intervals(inside, judgement):
    quantile, zeros = np.where(np.arange(1000) < inside, 0.5, 0.99), np.zeros(1000)
    scores = {"model": Scores(zeros, zeros, quantile)}
    held = HeldOut(("a",), zeros, zeros, Normal(), "squared", False, "", scores)
    assert held.on_calibration("model").endswith(f"{judgement}.")


def test_the_report_lists_only_the_priors_that_bear_on_the_fit():
    frame = pd.DataFrame({"task": [0, 1, 2] * 8, "x": np.sin(range(24)), "z": np.cos(range(24))})
    data = tg.Tasks.from_frame(frame.assign(y=np.sqrt(range(24))), "y", "task")
    fit = tg.fit(data, tg.models.LinearMultitask(covariance=tg.models.InverseWishart()))
    from taskgrove._report.pages import _findings

    assert set(_findings(fit._record, fit.diagnostics, None).priors) == {
        "root_scale",
        "noise",
        "noise_spread",
        "covariance",
    }
