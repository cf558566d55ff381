"""The code in the manual and the examples."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib.image import imread

ROOT = Path(__file__).parents[2]
# The others need the public data sets, and test_experiments.py runs them.
SELF_CONTAINED = [
    path
    for path in sorted(ROOT.glob("examples/*.py"))
    if "--data-dir" not in path.read_text("utf-8")
]


def figures(pattern, printed):
    return [float(each) for each in re.findall(pattern, printed)]


def own_model(printed):
    by_yu, by_own = (figures(r"(\d+)%(?! int)", x) for x in printed.splitlines()[-2:])
    assert "NUTS converged" in printed
    assert max(by_yu) > 97
    assert len(by_own) == 6
    assert all(80 < share < 97 for share in by_own)


def own_structure(printed):
    alone, joint = figures(r"(\d+)% of new", printed)
    assert joint > max(alone + 20, 70)


def priors(printed):
    usual, nearly_alike, *others = figures(r"RMSE ([\d.]+)", printed)
    assert nearly_alike > 1.2 * usual
    assert others == pytest.approx([usual] * 3, rel=0.1)
    assert 85 < figures(r"cover ([\d.]+)%", printed)[0] < 95


def em_and_mcmc(printed):
    by_em, by_mcmc = figures(r"([\d.]+) from the true", printed)
    assert printed.startswith("EM agrees with MCMC")
    assert by_em == pytest.approx(by_mcmc, rel=0.1)
    assert by_em < 0.25
    assert imread("validation.png").std() > 0.05


def known_tree(printed):
    as_new, by_its_place = figures(r"RMSE ([\d.]+)", printed)
    assert by_its_place < 0.8 * as_new


def diagnostics(printed):
    hasty, sound, *_ = printed.split("\n\n")
    assert hasty.startswith("NUTS did not converge")
    assert re.search(r"Pareto k is above .* positions[\d, ]* 7\b", hasty)
    assert sound.startswith("NUTS converged")
    assert "elpd_loo" in printed
    assert all(imread(name).std() > 0.05 for name in ("ranks.png", "predictive_check.png"))


CLAIMS = {
    "add_your_own_model.py": own_model,
    "add_your_own_structure.py": own_structure,
    "choose_priors.py": priors,
    "compare_em_with_mcmc.py": em_and_mcmc,
    "known_tree.py": known_tree,
    "read_the_diagnostics.py": diagnostics,
}


@pytest.mark.parametrize("script", SELF_CONTAINED, ids=lambda p: p.name)
@pytest.mark.slow
def test_an_example_shows_what_it_claims(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    print(printed)  # for the report of a failure
    CLAIMS[script.name](printed)


def test_the_readmes_example_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    readme = (ROOT / "README.md").read_text("utf-8")
    code, shown = (re.findall(rf"```{x}\n(.*?)```", readme, re.S)[0] for x in ("python", "text"))
    exec(code, {})
    printed = capsys.readouterr().out
    assert (tmp_path / "fit.nc").exists()

    def estimates(summary):
        return figures(r"\n \w+ +(-?[\d.]+) ", summary.partition("Fixed effects:")[2])

    assert len(estimates(shown)) == 4
    assert estimates(printed) == pytest.approx(estimates(shown), abs=0.02)
    groups = re.findall(r"^  \d\. (.*)", shown, re.M)
    assert groups
    assert set(groups) <= set(re.findall(r"^  \d\. (.*)", printed, re.M))
