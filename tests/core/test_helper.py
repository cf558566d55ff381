"""The command line's second process."""

import os
import time

import pytest
from pandas.testing import assert_frame_equal

from taskgrove._core.helper import Helper
from taskgrove._evaluation import cross_validation, left_out
from taskgrove._fit.result import training_of
from taskgrove._report import checking
from taskgrove._report.checking import check, start_checking


def until_it_ends(helper):
    assert helper.wait(600)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "job", "count"), [(cross_validation, "_try_fold", 5), (left_out, "fit_record", 5)]
)
def test_its_fits_are_the_commands_own(fitted, monkeypatch, tmp_path, module, job, count):
    monkeypatch.setattr(checking, "loo_is_close", lambda *_: module is left_out)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pickle.py").write_text("raise SystemExit")  # a user's file is no module of ours
    table = training_of(fitted)
    with Helper(True) as helper:
        start_checking(helper, table, fitted.model, "em", 0)
        start_checking(helper, table, fitted.model, "em", 0, fitted._record)
        alone = check(fitted._record, table, False)
        until_it_ends(helper)
    assert all(helper.result(number) for number in range(count))

    del helper._results[0]
    tried, work = [], getattr(module, job)
    monkeypatch.setattr(module, job, lambda *given: tried.append(given) or work(*given))
    helped = check(fitted._record, table, False, helper)
    assert len(tried) == 1
    assert_frame_equal(helped.comparison.per_task, alone.comparison.per_task, rtol=1e-9)
    assert_frame_equal(helped.sensitivity.table, alone.sensitivity.table, rtol=1e-9)


@pytest.mark.slow
def test_no_trouble_of_its_own_reaches_the_user(capfd):
    jobs = [
        "1",
        "1 / 0",
        "lambda: 'which cannot be sent back'",
        "print('out', flush=True) or __import__('os').write(2, b'err')",
        "__import__('warnings').warn('careful') or __import__('taskgrove')._core.tell('half') or 5",
    ]
    with Helper(True) as helper:
        helper.begin(eval, [(job,) for job in jobs])
        until_it_ends(helper)
        assert [helper.result(number) for number in range(5)] == [1, None, None, 3, 5]
        assert helper.news == ("half",)
        for _ in ("it dies", "it is dead"):
            helper.begin(os._exit, [(1,)])
            while not helper.wait(0.1):
                pass
            assert helper.result(0) is None
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("jobs", [None, [(1000,)], [(bytes(10**7),)] * 5])
def test_it_ends_with_the_command(jobs, capfd):
    with Helper(True) as helper:
        process = helper._process
        if jobs:
            helper.begin(time.sleep, jobs)
    assert process.returncode is not None
    assert not helper.running
    assert capfd.readouterr() == ("", "")


def test_bad_input_is_left_for_the_fit_to_report(fitted):
    with Helper(True) as helper:
        start_checking(helper, training_of(fitted), fitted.model, "no such method", 0)
        assert not helper.running
