"""The command line's second process."""

import operator
import os
import time
from concurrent.futures import wait

import psutil
import pytest
from pandas.testing import assert_frame_equal

from taskgrove._core.helper import Helper
from taskgrove._evaluation import cross_validation
from taskgrove._fit.result import training_of
from taskgrove._report.checking import check, start_checking


def until_it_ends(helper):
    assert not wait(helper._jobs.values(), 300).not_done


@pytest.mark.slow
def test_its_folds_are_the_commands_own(fitted, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pickle.py").write_text("raise SystemExit")  # a user's file is no module of ours
    table = training_of(fitted)
    with Helper(True) as helper:
        start_checking(helper, table, fitted.model, "em", 0)
        alone = check(fitted, table, False)
        until_it_ends(helper)
    assert all(helper.result(fold) for fold in range(5))

    del helper._jobs[1]
    tried, try_fold = [], cross_validation._try_fold
    monkeypatch.setattr(
        cross_validation, "_try_fold", lambda *job: tried.append(job[2]) or try_fold(*job)
    )
    helped = check(fitted, table, False, helper)
    assert tried == [1]
    assert_frame_equal(helped.comparison.per_task, alone.comparison.per_task, rtol=1e-9)
    assert_frame_equal(helped.sensitivity.table, alone.sensitivity.table, rtol=1e-9)


@pytest.mark.slow
def test_a_job_that_fails_is_left_to_the_command():
    with Helper(True) as helper:
        helper.begin(operator.truediv, [(1, 1), (1, 0), (1, 4)])
        until_it_ends(helper)
    assert [helper.result(number) for number in range(3)] == [1, None, 0.25]


@pytest.mark.parametrize("jobs", [None, [(1000,)], [(bytes(10**7),)] * 5])
def test_it_ends_with_the_command(jobs):
    with Helper(True) as helper:
        (process,) = helper._pool._processes
        if jobs:
            helper.begin(time.sleep, jobs)
    assert not psutil.pid_exists(process)
    assert not helper.running


@pytest.mark.slow
def test_a_command_whose_helper_dies_goes_on():
    with Helper(True) as helper:
        helper.begin(os._exit, [(1,)])
        until_it_ends(helper)
        helper.begin(operator.neg, [(1,)])
    assert helper.result(0) is None


def test_bad_input_is_left_for_the_fit_to_report(fitted):
    with Helper(True) as helper:
        start_checking(helper, training_of(fitted), fitted.model, "no such method", 0)
        assert not helper.running
