"""What a strict build of the manual cannot check."""

import re
from inspect import ismodule
from pathlib import Path
from pkgutil import resolve_name

import pytest
from public_interface import public_objects

ROOT = Path(__file__).parents[2]


def run_page(path, blocks=None):
    """The names that its first blocks of Python leave behind."""
    page = (ROOT / "docs" / path).read_text("utf-8")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.S)[:blocks]:
        exec(block, names)
    return names


@pytest.mark.slow
def test_the_tutorial_runs_and_finds_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page("tutorial.md")
    assert {path.name for path in tmp_path.iterdir()} == {"tree.png", "report.html", "fit.nc"}
    working_day = names["again"].weights["workingday"]
    assert working_day["3"] < 0 < working_day["8"]
    assert 0.85 < names["covered"].mean() < 0.95
    assert set(names["comparison"].index[:2]) == {"weight-diffusion", "yu"}


def test_the_readmes_relative_links_point_to_files():
    links = re.findall(r"\]\(([^)#]+)[^)]*\)", (ROOT / "README.md").read_text("utf-8"))
    relative = [link for link in links if "://" not in link]
    assert relative
    assert [link for link in relative if not (ROOT / link).is_file()] == []


def test_the_api_reference_has_everything_public():
    pages = "\n".join(path.read_text("utf-8") for path in ROOT.glob("docs/reference/api/*.md"))
    shown = [resolve_name(name) for name in re.findall(r"^::: (\S+)", pages, re.M)]
    absent = [
        name for name, value in public_objects().items() if not (ismodule(value) or value in shown)
    ]
    assert absent == []


@pytest.mark.slow
def test_the_page_on_time_runs():
    names = run_page("how-to/time.md")
    lower, upper = names["forecast"].T
    assert 0.85 < names["future"]["lifeExp"].between(lower, upper).mean() < 0.95


@pytest.mark.slow
def test_the_page_on_shared_terms_runs():
    names = run_page("how-to/shared.md", 1)
    assert names["fit"].weights["rain"].nunique() == 1
    assert len(names["fit"].levels("week")) > 50


@pytest.mark.slow
def test_the_page_for_users_of_lme4_runs_and_finds_what_it_says():
    names = run_page("how-to/lme4.md")
    days = names["sleep"].effects.loc["Days", ["mean", "sd", "between"]]
    assert list(days) == pytest.approx([10.5, 1.5, 6], rel=0.1)
    assert names["sleep"].task_effects("Days")["rank"]["308"] == 1
    assert list(names["apart"].components["sd"].round(1)) == [25.1, 6.0]
    assert list(names["stools"].effects["mean"].round(1)[:2]) == [8.6, 12.4]
    assert names["items"].levels("item").shape == (48, 2)
    schools = names["schools"].effects
    assert schools.loc["sector=Public", "upper"] < 0 < schools.loc["cses:sector=Public", "lower"]
    assert names["use"].effects.loc["urban=Y", "odds_ratio"] == pytest.approx(2, rel=0.1)
    curve = names["use"].curve("age")
    assert abs(curve["x"][curve["mean"].idxmax()]) < 5


@pytest.mark.slow
def test_the_page_on_likelihoods_runs_and_finds_what_it_says():
    names = run_page("how-to/likelihoods.md")
    assert names["ticks"].effects.loc["YEAR=96", "rate_ratio"] == pytest.approx(3, rel=0.1)
    assert names["verdict"].index[0] == "yu, negative-binomial"
    assert list(names["schools"].effects.iloc[0, :2]) == pytest.approx([8, 4.5], abs=0.4)
    size = names["outcomes"].task_effects("Sector=Public").loc["Size"]
    assert size["mean"] > 5 * size["sd"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["how-to/trial", "how-to/split-plot", "how-to/survey", "reference/means"]
)
def test_a_whole_analysis_prints_what_its_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_page(f"{page}.md")
    shown = re.findall(
        r"```text\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text("utf-8"), re.S
    )
    printed, expected = (
        [float(x) for x in re.findall(r"-?\d+\.\d+", text)]
        for text in (capsys.readouterr().out, "".join(shown))
    )
    assert printed == pytest.approx(expected, rel=0.02, abs=0.011)
    assert all((ROOT / "docs" / "how-to" / path.name).is_file() for path in tmp_path.iterdir())


@pytest.mark.slow
def test_the_page_on_power_runs():
    assert run_page("how-to/power.md", 1)["power"](60, 12, repeats=3) == 1
