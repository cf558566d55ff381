"""What `--out` may replace."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tables import rated_shops

import taskgrove as tg
from taskgrove._cli import outputs
from taskgrove._cli.destinations import (
    COMPARISON_FILES,
    FILES,
    VALIDATION_FILES,
    check_folder,
    check_tagger_file,
    write_results,
)

TABLE = ("table.csv", "--target", "sales", "--task", "shop", "--out", ".")
FIT = ("fit", *TABLE, "--quick")
CASES = [
    *((FIT, name) for name in FILES),
    ((*FIT, "--groupings", "rater"), "levels.csv"),
    ((*FIT, "--smooth", "age"), "curves.csv"),
    (("demo", "--quick", "--out", "."), "tree.nwk"),
    *((("compare", *TABLE), name) for name in COMPARISON_FILES),
    *((("validate", *TABLE), name) for name in VALIDATION_FILES),
    (("tagger", "train", "table.csv", "--out", "notes.txt"), "notes.txt"),
]


@pytest.mark.parametrize(("command", "name"), CASES)
def test_a_users_file_is_named_before_any_fit(run, monkeypatch, command, name):
    monkeypatch.setattr(tg, "fit", None)
    monkeypatch.setattr(tg, "compare", None)
    rated_shops().to_csv("table.csv", index=False)
    Path(name).write_text("the only copy")
    assert name in run(*command, status=2).err
    assert Path(name).read_text() == "the only copy"


def test_earlier_results_are_replaced_until_they_are_edited(run):
    Path("levels.csv").write_text("mine, and not in this fit's way")
    run(*FIT)
    run("compare", *TABLE, "--models", "pooled", "--folds", "2")
    assert Path("levels.csv").read_text().startswith("mine")
    shutil.copytree(".", "copy", ignore=shutil.ignore_patterns(".*"))
    for folder in (Path(), Path("copy")):
        check_folder(folder, files=(*FILES, *COMPARISON_FILES))
        with pytest.raises(tg.InputError, match=r"levels\.csv"):
            check_folder(folder, files=["levels.csv"])
        write_results(folder, {"fit.nc": b"another", "report.html": None, "levels.csv": None})
        assert (folder / "levels.csv").exists()
        assert not (folder / "report.html").exists()
        with (folder / "groups.csv").open("a") as file:
            file.write("a note\n")
        with pytest.raises(tg.InputError, match=r"overwrite \S*groups\.csv, which"):
            check_folder(folder)


def test_a_saved_tagger_may_be_replaced():
    check_tagger_file(Path(__file__).parents[1] / "saved" / "tagger-2.npz")


def test_a_report_is_not_put_beside_another_commands_fit(run, monkeypatch):
    def overtaken(fit, write, *_):
        write_results(Path(), dict.fromkeys(FILES, b"the other's"))
        write("this one's")

    monkeypatch.setattr(outputs, "_report", overtaken)
    assert "report.html was not written" in run(*FIT, status=2).err
    assert {Path(name).read_text() for name in FILES} == {"the other's"}


def test_sets_that_are_written_at_once_do_not_mix(tmp_path):
    def write(number):
        write_results(tmp_path, dict.fromkeys(FILES, bytes([number])))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(12)))
    assert len({(tmp_path / name).read_bytes() for name in FILES}) == 1
