"""Terms that the rows cannot identify are refused by name, and their near neighbours are not."""

import numpy as np
import pandas as pd
import pytest

from taskgrove import InputError, TaskgroveWarning, Tasks


def visits(count, rows=1):
    """Twelve people at each of some visits, in four sites."""
    rng = np.random.default_rng(0)
    person, time = np.divmod(np.arange(12 * count * rows) // rows, count)
    return pd.DataFrame(
        {
            "id": person,
            "site": rng.integers(4, size=len(person)),
            "time": 2000 + time,
            "late": time + rng.random(len(person)),
            "phase": np.array(list("abcd"))[time],
            "age": rng.normal(40, 10, 12)[person],
            "arm": np.where(person % 2, "drug", "placebo"),
            "y": rng.normal(size=len(person)),
        }
    )


@pytest.mark.parametrize(
    ("bars", "term", "slope"),
    [
        ("(age | id)", r"\(age \| id\)", "age"),
        ("(time + log(age) || id)", r"log\(age\)", r"log\(age\)"),
        ("(0 + arm | id)", r"\(0 \+ arm \| id\)", "arm"),
        ("(time * arm | id)", r"\(time \* arm \| id\)", "arm"),
        ("(1 | site) + (arm | id)", r"\(arm \| id\)", "arm"),
        ("(1 | site) + (ave(late, id) | id)", r"ave\(late, id\)", r"ave\(late, id\)"),
    ],
)
def test_a_slope_that_is_constant_within_its_grouping_is_refused(bars, term, slope):
    with pytest.raises(
        InputError, match=f"{term}.*'{slope}' is constant within every level of 'id'"
    ):
        Tasks.from_formula(f"y ~ time + {bars}", visits(4, rows=2))


def test_a_slope_that_varies_in_one_late_level_is_served():
    frame = pd.concat([visits(4)] * 50, ignore_index=True)
    frame.loc[len(frame) - 1, "age"] += 1
    assert "age" in Tasks.from_formula("y ~ age + (age | id)", frame).features


@pytest.mark.parametrize(
    ("count", "bars"),
    [(3, "(0 + phase | id)"), (3, "(phase || id)"), (2, "(1 | site) + (time | id)")],
)
def test_effects_that_can_pass_for_the_noise_are_refused(count, bars):
    with pytest.raises(InputError, match=r"id\) gives 'id' \d+ random effects for \d+ rows"):
        Tasks.from_formula(f"y ~ phase + {bars}", visits(count))
    Tasks.from_formula(f"y ~ phase + {bars}", visits(count, rows=2))
    Tasks.from_formula(f"y ~ phase + {bars}", visits(count).assign(se=0.5), se="se")
    Tasks.from_formula(f"I(y > 0) ~ phase + {bars}", visits(count))


@pytest.mark.parametrize("bars", ["(late | id)", "(time || id)", "(1 | site) + (late | id)"])
def test_as_many_effects_as_rows_are_served_where_the_rows_tell_them_from_the_noise(bars):
    assert not Tasks.from_formula(f"y ~ time + late + {bars}", visits(2))._table.doubts


def test_the_tasks_one_bar_on_so_few_rows_is_fitted_with_a_warning():
    with pytest.warns(TaskgroveWarning, match="cannot be told from the noise's"):
        Tasks.from_formula("y ~ time + (time | id)", visits(2))
