"""The components' draws of Λ's scales, which are the same however the evidence is worked out."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import taskgrove as tg
from taskgrove._fit import record_of
from taskgrove.inference._mstep import BlockEvidence, scale_draws


def crossed(tasks, items, rows):
    rng = np.random.default_rng(0)
    task, item, x = rng.integers(tasks, size=rows), rng.integers(items, size=rows), rng.random(rows)
    y = rng.normal(0, 0.5, tasks)[task] + rng.normal(0, 0.5, items)[item] + rng.normal(x)
    return pd.DataFrame({"y": y, "x": x, "task": task, "item": item})


def log_ratios(fit):
    return np.log(record_of(fit).posterior.joint.scale_ratios)


def test_all_at_once_they_are_pulled_in_as_they_are_one_by_one(monkeypatch):
    formulas = "y ~ x + (x | task)", "y ~ x + (1 | task) + (1 | item)"
    tables = [tg.Tasks.from_formula(formula, crossed(6, 4, 40)) for formula in formulas]
    at_once = [log_ratios(tg.fit(data)) for data in tables]
    monkeypatch.setattr(scale_draws, "_MOST_CELLS", 0)
    for data, found in zip(tables, at_once, strict=True):
        assert_allclose(found, log_ratios(tg.fit(data)), atol=1e-8)
        assert np.abs(found[::2] + found[1::2]).max() > 0.1  # so some were pulled in


def test_a_large_block_draws_them_from_its_rough_evidence_and_is_saved_whole(monkeypatch, tmp_path):
    data = tg.Tasks.from_formula("y ~ x + (1 | task) + (1 | item)", crossed(330, 310, 4000))
    method = tg.inference.EM(trees=4, sweeps=6)
    fit = tg.fit(data, method=method)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(tg.load(tmp_path / "fit.nc").effects, fit.effects)
    monkeypatch.setattr(BlockEvidence, "rough", lambda *_: None)
    assert_allclose(log_ratios(fit), log_ratios(tg.fit(data, method=method)), rtol=0.05, atol=1e-3)
