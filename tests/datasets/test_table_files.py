"""Tables as people save them, in text."""

import pytest
from numpy.testing import assert_array_equal

from taskgrove import InputError, TaskgroveWarning, Tasks
from taskgrove.datasets._readers.tables import read_table
from taskgrove.datasets._tasks.tasks import table_of

CLEAN = "site,y,x,kind\nZürich,1.5,10.25,a\nEU,2.25,-3,b\n03,3,1e3,a\n3,4.5,0.5,b\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Tasks.from_file(path, "y", "site", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
        CLEAN.replace("site,y", "SITE,Y"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        pytest.param(
            CLEAN.encode("cp1252"), marks=pytest.mark.filterwarnings("ignore:.*as Windows-1252")
        ),
        CLEAN.replace(",", "  "),
        CLEAN.replace("\n", ",\n").replace("kind,", "kind"),
        CLEAN.replace("\n", ",,\n").replace("a,,", "a"),
        CLEAN.replace(",a", ',"a" '),
        CLEAN.replace("-3", "−3").replace("10.25", "１０．２５"),
        CLEAN.replace("1e3", '"1,000"'),
        CLEAN.replace("1e3", "1'000.0"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1e3", "1.000"),
        CLEAN.replace(",", "\t").replace(".", ",").replace("1e3", "1\u202f000,0"),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "y by site\n\n" + CLEAN,
        "site, y\n" + CLEAN,
        '"Best" sales; 2024,,,\nExported:,today,,\n,,,\n' + CLEAN,
        "Sales, by site, by kind, by day, in full\n" * 30 + CLEAN.replace(",", ";"),
        "Where,Outcome,Inputs,Inputs\n" + CLEAN,
    ],
)
def test_each_form_gives_the_same_table(read, content):
    assert_clean(read(content))


def assert_clean(data):
    assert data.tasks == ("03", "3", "EU", "Zürich")
    assert data.features == ("x", "kind=a", "kind=b")
    assert list(data.y) == [1.5, 2.25, 3, 4.5]
    assert list(table_of(data).rows.X[:, 0]) == [10.25, -3, 1000, 0.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nSource: the tills\n(4 rows)\n", "lines 7, 8, a note.*'Source: the tills'"),
        (CLEAN + "Total,11.25,1007.75,\n", "line 6, with totals"),
        (CLEAN + "Sum,11.25,251.9,a\nAverage,2.69,251.94,a\n", "lines 6, 7, with totals"),
        (CLEAN.replace("03,", "Subtotal,3.75,7.25,a\n03,") + "Subtotal,7.5,1000.5,a", "4, 7, with"),
        (CLEAN.replace("kind\n", "kind\n,EUR,kg,\n"), "line 2.*units: 'EUR', 'kg'"),
        ("Bern,1,2,a\n" + CLEAN, "line 1, above the header"),
    ],
)
def test_rows_that_are_not_data_are_left_out_with_a_warning(read, content, message):
    with pytest.warns(TaskgroveWarning, match=message):
        assert_clean(read(content))


def test_the_numbers_say_whether_a_row_is_a_total(read):
    rows = "site,y,x\n" + "".join(f"a,{n},{n * n}\n" for n in range(1, 7))
    with pytest.warns(TaskgroveWarning, match="line 8, with totals"):
        assert read(rows + "合計,21,91\n").tasks == ("a",)
    assert read(rows + "b,7,49\n").tasks == ("a", "b")
    assert len(read(rows + "Total,21,91\nTotal,3,4\n")) == 8
    with pytest.warns(TaskgroveWarning, match="line 8 is marked 'Total', but is read as data"):
        assert read(rows + "Total,3,4\n").tasks == ("a", "Total")


def test_a_short_row_lacks_its_last_cells(read):
    with pytest.warns(TaskgroveWarning, match="line 6 has fewer cells"):
        assert table_of(read(CLEAN + "b,1,2\n", features=["x"])).rows.X[-1, 0] == 2
    with pytest.warns(TaskgroveWarning), pytest.raises(InputError, match=r"'kind' \(line 6\)"):
        read(CLEAN + "b,1,2\n")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,200", "3,500", "0,125"], {}, [1.2, 3.5, 0.125]),
        (["1,200", "3,500", "7"], {"decimal": ","}, [1.2, 3.5, 7]),
        (["1,200", "3,500", "7"], {"decimal": "."}, [1200, 3500, 7]),
        (["1.200", "3.500", "7"], {"decimal": ","}, [1200, 3500, 7]),
        (["1.200", "3.500.000", "7"], {}, [1200, 3.5e6, 7]),
        (["1,200", "3,500.5", "7"], {}, [1200, 3500.5, 7]),
    ],
)
def test_the_decimal_mark_is_proved_or_given(read, cells, options, expected):
    rows = "".join(f"a;{n};{cell}\n" for n, cell in enumerate(cells))
    assert list(table_of(read("site;y;x\n" + rows, **options)).rows.X[:, 0]) == expected


@pytest.mark.parametrize("word", ["", "NULL", "n.a.", "#DIV/0!", "–", "missing", "\\N"])
def test_spellings_of_missing(read, word):
    with pytest.warns(TaskgroveWarning, match=r"Dropped 1 of 5.*'x' \(line 6\)"):
        assert_clean(read(CLEAN + f"b,1,{word},a\n", missing="drop"))


def test_numbers_among_levels_stay_as_written(read):
    rows = "".join(f"a;{n},5;{cell}\n" for n, cell in enumerate(["1,5", "2,5", "none", "-", "big"]))
    assert read("site;y;x\n" + rows).features == ("x=1,5", "x=2,5", "x=-", "x=big", "x=none")


def test_options(read):
    assert_clean(read(CLEAN.replace(",", "~"), separator="~"))
    assert_clean(read(CLEAN.replace(",", "\t"), separator="tab"))
    data = read(
        "site,y,Zip,day\na,1,01,2024-03\na,2,1,2024-04\nb,4,1,2024-03\n", categorical=["zip", "day"]
    )
    assert data.features == ("zip=01", "zip=1", "day=2024-03", "day=2024-04")
    assert_array_equal(table_of(data).rows.X[0], [1, 0, 1, 0])
    for options, message in [
        ({"separator": ";;"}, "one character"),
        ({"decimal": "comma"}, "decimal mark is"),
        ({"sheet": "data"}, "not a workbook"),
        ({"categorical": "kinds"}, "Did you mean 'kind'"),
    ]:
        with pytest.raises(InputError, match=message):
            read(CLEAN, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("site,y,x\n", "no rows"),
        (CLEAN.replace("x,", "x, in kg,"), "line 2 has 4 cells"),
        (CLEAN + "b,1,2,500,\n", "line 6 has 5 cells"),
        ("Sales by site\n" + CLEAN.replace("site", "sites"), "Did you mean 'sites'"),
        (CLEAN.replace(",", ";").replace("site;y", "sites;ys"), "Did you mean 'sites'"),
        (CLEAN + "b,1,2,a,extra\n", "line 6 has 5 cells"),
        (CLEAN + CLEAN, "line 6 repeats the header"),
        (CLEAN.replace("1e3,a", '1e3,"a'), "line 4.*quote"),
        (CLEAN.replace("-3", "oops"), "'x' looks numeric, but has 'oops' in line 3"),
        (CLEAN.replace("-3", "N/A"), r"'x' \(line 3\)"),
        (CLEAN.replace("-3", "-inf"), r"'x' \(line 3\)"),
        (CLEAN.replace("EU", ""), r"'site' \(line 3\)"),
        (CLEAN.replace("kind", "x"), "2 columns called 'x'"),
        ("site;y;x\na;1;1,200\nb;2;3,500\nb;4;7\n", "'1,200' in line 2.*--decimal"),
        ("site;y;x\na;1,5;1.200\nb;2;3.500\nb;4;7.125\n", "thousands"),
        ('site,y,x\na,"1,5",1.200\nb,2,3.500\nb,4,7\n', "thousands"),
        ("site;y;x\na;1;2.5\nb;2;3,5\nb;4;7\n", "'3,5' in line 3, but the file's decimal mark"),
        ("site;y;x\na;1;2,5\nb;2;oops\nb;4;7,5\n", "but has 'oops' in line 3"),
        ("site;y;x\na;1;1.200\nb;2;950\nb;4;7\n", "thousands"),
        (b"PK\x03\x04rest", "Excel"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_a_doubtful_file_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["≥65", "€5", "تهران", "東京", "é"])
def test_utf8_is_never_taken_for_another_encoding(read, name):
    assert read(f"site,y,x\n{name},1,2\n{name},2,3\n{name},4,4\n").tasks == (name,)


def test_an_unused_column_has_no_say(tmp_path):
    (tmp_path / "t.csv").write_text('site,x,note\na,1.250,"1,2"\nb,2.375,ok\n')
    assert list(read_table(tmp_path / "t.csv", ["site"], ["x"], rest=False)["x"]) == [1.25, 2.375]


def test_row_numbers_are_not_a_feature(read):
    with pytest.warns(TaskgroveWarning, match="left out column 1"):
        assert read(",site,y,x\n0,a,1,5\n1,a,2,7\n2,b,4,6\n").features == ("x",)
