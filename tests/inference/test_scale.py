"""Large tables take other ways through the code, and those must give the same fit."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import races
from numpy.testing import assert_allclose, assert_array_equal
from tables import fit, shops

import taskgrove as tg
from taskgrove._core import cores
from taskgrove._core.threads import threaded_map
from taskgrove.inference._gaussian import diffusion as _diffusion
from taskgrove.inference._sites import columns, ep, whole_tasks


def assert_same_fit(found, expected, sds):
    assert np.abs((found.weights - expected.weights) / expected.weights_sd).max().max() < sds
    assert_allclose(found.weights_sd, expected.weights_sd, rtol=sds)


def in_small_pieces(monkeypatch):
    for module in (columns, ep, whole_tasks):
        monkeypatch.setattr(module, "PIECE", 37)


def test_rows_in_pieces_give_the_fit_of_one_piece(monkeypatch):
    frame = shops("logistic").sample(frac=1, random_state=0)
    whole = fit(frame, "yu")
    in_small_pieces(monkeypatch)
    assert_same_fit(fit(frame, "yu"), whole, 1e-4)


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3), raising=False)
    in_small_pieces(monkeypatch)
    monkeypatch.setattr(_diffusion, "_LEAST_SHARED", 0)
    frame, found = shops("logistic"), []
    for threads in (1, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        assert cores() == threads
        result = fit(frame)
        found.append((result.weights, result.similarity, result.predict_interval(frame)))
    for one, three in zip(*found, strict=True):
        assert_array_equal(one, three)


def test_threads_work_at_once_and_take_only_what_they_need():
    taken, meeting = [], threading.Barrier(3, timeout=30)

    def work(item):
        meeting.wait()
        return -item

    items = (taken.append(item) or item for item in range(9))
    for done, result in enumerate(threaded_map(work, items, 3)):
        assert result == -done
        assert len(taken) <= done + 4


@pytest.mark.slow
def test_more_tasks_than_are_searched_exactly():
    (train, _), truth = races.clustered(np.full(1200, 30), 3)
    found = tg.fit(tg.Tasks.from_arrays(*train))
    z = ((found.weights - truth) / found.weights_sd).to_numpy()
    assert 0.86 < np.mean(np.abs(z) < 1.645) < 0.94


@pytest.mark.slow
def test_the_benchmark_races_a_peer(monkeypatch):
    table, _ = races.clustered(np.full(10, 100), 2)
    ours, theirs = (races.race(name, table, 600) for name in ("taskgrove yu", "MixedLM"))
    assert ours.loss == pytest.approx(theirs.loss, rel=0.01)
    monkeypatch.setattr(races, "_STARTING", 0)
    assert races.race("MixedLM", table, 0).stopped


PAST_THE_LIMITS = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2_000_000 * 1024,) * 2)
import numpy as np, pandas as pd, taskgrove as tg

def refusal(rows, tasks, features=1, levels=0, method="em"):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, features + 1))).add_prefix("x")
    frame["task"] = np.arange(rows) % tasks
    if levels:
        frame["item"] = rng.permutation(rows) % levels
    try:
        groupings = ["item"] if levels else None
        tg.fit(tg.Tasks.from_frame(frame, "x0", "task", groupings=groupings), method=method)
    except tg.InputError as error:
        print(error)

refusal(2000, 5, features=1000)
refusal(420_000, 210_000)
refusal(22_000, 11_000, method="nuts")
refusal(20_000, 50, levels=5001)
refusal(3000, 1500, features=200)
refusal(100_000, 50_000, levels=4500)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.slow
def test_every_limit_is_refused_under_a_memory_cap():
    # BLAS reserves addresses for each core, and Arrow's own allocator half of the cap.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    command = [sys.executable, "-c", PAST_THE_LIMITS]
    printed = subprocess.run(command, capture_output=True, text=True, env=env, check=True).stdout
    limits = ["1,000 weights", "is 200,000", "is 10,000", "is 5,000", "of 8 GB", "of 8 GB"]
    for limit, message in zip(limits, printed.splitlines(), strict=True):
        assert limit in message
