"""The command line's second process."""

import operator
import os
import sys
import time

import pytest
from pandas.testing import assert_frame_equal

from taskgrove._core.helper import Helper
from taskgrove._evaluation import cross_validation as _cross_validation
from taskgrove._report.checking import check, start_checking


def until_it_ends(helper):
    helper._talk.join(300)
    assert not helper._talk.is_alive()


def test_its_folds_are_the_commands_own(fitted, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pickle.py").write_text("raise SystemExit")  # a user's file is no module of ours
    with Helper(True) as helper:
        start_checking(helper, fitted._data, fitted.model, "em", 0)
        alone = check(fitted, fitted._data, False)
        until_it_ends(helper)
    assert sorted(helper.done) == [0, 1, 2, 3, 4]

    del helper.done[1]
    tried, try_fold = [], _cross_validation._try_fold
    monkeypatch.setattr(
        _cross_validation, "_try_fold", lambda *job: tried.append(job[2]) or try_fold(*job)
    )
    helped = check(fitted, fitted._data, False, helper)
    assert tried == [1]
    assert_frame_equal(helped.comparison.per_task, alone.comparison.per_task, rtol=1e-9)
    assert_frame_equal(helped.sensitivity.table, alone.sensitivity.table, rtol=1e-9)


def test_a_job_that_fails_is_left_to_the_command():
    with Helper(True) as helper:
        helper.begin(operator.truediv, [(1, 1), (1, 0), (1, 4)])
        until_it_ends(helper)
    assert helper.done == {2: 0.25}


@pytest.mark.parametrize("jobs", [None, [(1000,)], [(bytes(10**7),)]])
def test_it_ends_with_the_command(jobs):
    with Helper(True) as helper:
        process = helper._process
        if jobs:
            helper.begin(time.sleep, jobs)
    assert process.poll() is not None
    assert not helper.running


def test_a_command_that_cannot_start_one_goes_on(fitted, monkeypatch):
    monkeypatch.setattr(sys, "executable", os.devnull)
    with Helper(True) as helper:
        start_checking(helper, fitted._data, fitted.model, "em", 0)
    assert helper.done == {}


def test_bad_input_is_left_for_the_fit_to_report(fitted):
    with Helper(True) as helper:
        start_checking(helper, fitted._data, fitted.model, "no such method", 0)
        assert not helper.running
