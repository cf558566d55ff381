"""Tables as people save them."""

import pytest

from taskgrove import InputError, TaskgroveWarning, Tasks
from taskgrove.datasets._tables import read_table

CLEAN = "site,y,x,kind\nZürich,1.5,10.25,a\nNA,2.25,-3,b\n03,3,1e3,a\n3,4.5,0.5,b\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Tasks.from_frame(read_table(path, ["site"], ["y"]), "y", "site")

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
        CLEAN.encode("cp1252"),
    ],
)
def test_each_form_gives_the_same_table(read, content):
    data = read(content)
    assert data.tasks == ("03", "3", "NA", "Zürich")
    assert data.features == ("x", "kind=a", "kind=b")
    assert list(data.y) == [1.5, 2.25, 3, 4.5]
    assert list(data._X[:, 0]) == [10.25, -3, 1000, 0.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("site,y,x\n", "no rows"),
        (CLEAN + "b,1\n", "line 6 has 2 cells"),
        (CLEAN + "b,1,2,a,extra\n", "line 6 has 5 cells"),
        (CLEAN + CLEAN, "line 6 repeats the header"),
        (CLEAN.replace("1e3,a", '1e3,"a'), "line 4.*quote"),
        (CLEAN.replace("-3", "oops"), "'x' looks numeric, but has 'oops' in line 3"),
        (CLEAN.replace("-3", "N/A"), r"'x' \(line 3\)"),
        (CLEAN.replace("-3", "-inf"), r"'x' \(line 3\)"),
        (CLEAN.replace("NA", ""), r"'site' \(line 3\)"),
        (CLEAN.replace("kind", "x"), "2 columns called 'x'"),
        ("site;y;x\na;1;1,200\nb;2;3,500\nb;4;7\n", "'x' looks numeric"),
        ("site;y;x\na;1,5;1.200\nb;2;3.500\nb;4;7\n", "thousands"),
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
