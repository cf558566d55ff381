"""A long file is cut by Arrow, and must give just what the csv module and `float` would."""

import warnings
from random import Random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from taskgrove import InputError, Tasks
from taskgrove.datasets._columns import Codes
from taskgrove.datasets._readers import FileOptions, delimited, read_table, regular, tables

ROWS = 420
KINDS = [
    lambda rng: f"{rng.gauss(0, 1)}",
    lambda rng: f"{rng.gauss(0, 1):.2f}",
    lambda rng: f"{rng.uniform(1, 900):.3f}",  # whose point might separate thousands
    lambda rng: f"{rng.gauss(0, 1):.1f}".replace(".", ","),
    lambda rng: f"{rng.uniform(1, 900):.3f}".replace(".", ","),
    lambda rng: f"{rng.randrange(30)}",
    lambda rng: f"{rng.randrange(30):03}",
    lambda rng: f"{2**63 + rng.randrange(9)}",
    lambda rng: f"{rng.gauss(0, 1):.1e}",
    lambda rng: f"2024-01-{rng.randrange(10, 29)}",
    lambda rng: rng.choice(["TRUE", "true", "False"]),
    lambda rng: rng.choice(["a", "b c", "Zürich", "NA"]),
    lambda rng: rng.choice(["", "NA"]),
]
STRAYS = [
    *("", "NA", '"NA"', " NA", '" NA"', "nan", "NaN", "nAn", "null", "N/A", ".", "-", "?", "inf"),
    *("nan(1)", "1e999", "1e", "+-1", "+1", "1.", ".5", ",5", "0x10", "1_0", "−3", "１", "1 000"),
    *("999", "999.0", "9990", "1.200", "1,200", "1.234,5", "1,234.5", "unknown", "Total", "kg"),
    *(
        " 1",
        "1\xa0",
        "\x1f2",
        "\t3",
        '""',
        '"a""b"',
        '"a\nb"',
        '"a\rb"',
        '"a" ',
        ' "a"',
        '"a"b',
        '5"',
    ),
]


def awkward_file(seed):
    """Make a file's text, and the arguments with which to read it."""
    rng = Random(seed)
    separator = rng.choice(",,;;\t|")
    header = ["site", "y", "x", "z"]
    kinds = [rng.choice(KINDS[5:12]), *rng.choices(KINDS, [4, 4, 3, 2, 2, 4, *[1] * 7], k=3)]
    rows = [[kind(rng) for kind in kinds] for _ in range(ROWS)]
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        place = rng.choice([0, -1, rng.randrange(ROWS), rng.randrange(ROWS)])
        rows[place][rng.randrange(4)] = rng.choice(STRAYS)
    total = [f"{pd.to_numeric([x[j] for x in rows], 'coerce').sum():.1f}" for j in (1, 2, 3)]
    asides = [[], [""] * 4, header, ["a", "1"], ["", "kg", "m", ""], ["A note", "", "", ""]]
    if rng.random() < 0.5:
        aside = rng.choice([*asides, ["Total", *total], ["Yhteensä", *total]])
        rows.insert(rng.choice([0, ROWS - 9, ROWS, ROWS]), aside)
    if rng.random() < 0.1:
        header[3] = ""
    quotes_all = rng.random() < 0.2

    def written(cell):
        return f'"{cell}"' if '"' not in cell and (quotes_all or separator in cell) else cell

    titles = rng.choice([[], [], ['"Best" sales', ""], [separator.join("1234")]])
    end = rng.choice(["\n", "\n", "\r\n", "\r"])
    lines = [*titles, *(separator.join(map(written, row)) for row in [header, *rows])]
    arguments = {
        "options": FileOptions(decimal=rng.choice([None] * 5 + [".", ","])),
        "rest": rng.random() < 0.7,
        "na": Codes.of(rng.choice([None, None, [], [999, "unknown", 7], {"y": [1.2, "NA"]}])),
    }
    return end.join(lines) + end * rng.randrange(3), arguments


def outcome(path, arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            frame = read_table(path, ["site"], ["y"], **arguments)
            cells = [(name, str(values.tolist())) for name, values in frame.items()]
            found = cells, frame.index.tolist(), frame.attrs
        except InputError as error:
            found = str(error)
    return found, [str(each.message) for each in caught]


def test_awkward_files_give_the_same_cells_and_messages_either_way(tmp_path, monkeypatch):
    path = tmp_path / "table.csv"
    in_arrow = []
    numerals_in = tables.numerals_in
    monkeypatch.setattr(
        tables, "numerals_in", lambda *x: in_arrow.append(numerals_in(*x)) or in_arrow[-1]
    )
    monkeypatch.setattr(regular, "_BLOCK", 3000)
    for seed in range(80):
        text, arguments = awkward_file(seed)
        path.write_bytes(text.encode())
        monkeypatch.setattr(delimited, "_MANY_LINES", 2 * ROWS)
        expected = outcome(path, arguments)
        monkeypatch.setattr(delimited, "_MANY_LINES", ROWS - 10)
        assert outcome(path, arguments) == expected, seed
    assert {"", ".", ",", None} == {each and each.mark for each in in_arrow}


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}])
def test_a_file_of_several_megabytes_keeps_every_digit_and_label(tmp_path, options):
    rng = np.random.default_rng(0)
    count = 50_000
    site = np.array(["007", "7", "9007199254740993", "9007199254740992", "a, b; c"])
    frame = pd.DataFrame({"site": rng.choice(site, count), "y": rng.normal(size=count)})
    frame["x"] = rng.lognormal(0, 0.1, count) * 1e-300
    frame.loc[count - 2, "y"] = np.nan
    frame.to_csv(tmp_path / "long.csv", index=False, **options)
    with pytest.warns(match=rf"Dropped 1 of 50,000 rows.*'y' \(line {count}\)"):
        found = Tasks.from_file(tmp_path / "long.csv", "y", "site", missing="drop")
    assert set(found.tasks) == set(site)
    assert_array_equal(found.to_frame(), frame.dropna())
