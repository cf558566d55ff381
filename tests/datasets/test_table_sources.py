"""Encodings, compression, stdin, other formats, and labels that a reader could change."""

import bz2
import gzip
import io
import lzma
import sys
import tarfile
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import python_calamine
from hypothesis import given
from hypothesis import strategies as st
from partitioned import cut, dask_frame
from pyarrow import parquet
from sklearn.model_selection import KFold
from tables import shops, tasks

import taskgrove as tg
from taskgrove import InputError, TaskgroveWarning, Tasks
from taskgrove._core.text_files import decoded
from taskgrove.datasets._readers import workbooks as _workbooks
from taskgrove.datasets._tasks.tasks import table_of
from taskgrove.inference import _routines

FRAME = pd.DataFrame({"site": ["Łódź", "Poznań"] * 3, "y": np.arange(6) / 4, "x": [1, 5, 2] * 2})
CSV = FRAME.to_csv(index=False).encode()
LONG = 95_000_000_000_000_001


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content)
    return Tasks.from_file(path, "y", "site", **options)


def assert_clean(data):
    assert data.tasks == ("Poznań", "Łódź")
    assert list(data.y) == list(FRAME["y"])


def zipped(**rows_by_task):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in rows_by_task.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@given(
    st.lists(st.sampled_from(["°C", "€5", "É", "Ñuñoa", "\u200b", "北京", "ab", "½"]), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_taken_for_a_code_page(cells, encoding):
    text = "site\tx\n" + "".join(f"{cell}\t0.613\n" for cell in cells)
    assert decoded("table", text.encode(encoding), None) == text


def test_another_code_page_is_warned_of_and_can_be_named(path):
    content = CSV.decode().encode("cp1250")
    with pytest.warns(TaskgroveWarning, match=r"Windows-1252, which gives '£ódŸ'.*--encoding"):
        read(path, content)
    assert_clean(read(path, encoding="cp1250"))
    with pytest.raises(InputError, match="not in the encoding 'utf-8'"):
        read(path, encoding="utf-8")
    with pytest.raises(InputError, match="no encoding 'polish'"):
        read(path, encoding="polish")


def test_utf_16_without_its_mark_must_be_named(path):
    with pytest.raises(InputError, match=r"NUL.*encoding="):
        read(path, CSV.decode().encode("utf-16-le"))
    assert_clean(read(path, encoding="utf-16-le"))


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda raw: zipped(table=raw)]
)
def test_a_compressed_table(path, pack):
    assert_clean(read(path, pack(CSV)))
    assert_clean(read(path, pack(FRAME.to_parquet())))
    with pytest.raises(InputError, match=r"Cannot (unpack|read)"):
        read(path, pack(CSV)[:-12])


def test_an_archive_of_several_files(path):
    assert_clean(read(path, zipped(**{"t.csv": CSV, "__MACOSX/._t.csv": b"\0"})))
    with pytest.raises(InputError, match="2 files: 'a', 'b'"):
        read(path, zipped(a=CSV, b=CSV))
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    with pytest.raises(InputError, match="tar archive"):
        read(path)


def test_the_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    assert_clean(read("-"))


def test_a_name_that_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~old.csv").write_bytes(CSV)
    assert_clean(read("~old.csv"))


def test_a_huge_cell_and_a_column_called_par1(path):
    frame = FRAME.assign(note="word " * 60_000)
    assert_clean(read(path, frame.to_csv(index=False).encode(), features=["x"]))
    frame = FRAME.assign(PAR1=FRAME["x"])[["PAR1", "site", "y"]]
    assert read(path, frame.to_csv(index=False).encode()).features == ("PAR1",)


@pytest.mark.parametrize(
    ("save", "kind"),
    [
        (lambda frame, path: frame.to_json(path), "JSON"),
        (lambda frame, path: frame.to_json(path, orient="split"), "JSON"),
        (lambda frame, path: frame.to_json(path, orient="values"), "JSON"),
        (lambda frame, path: frame.to_json(path, orient="records", indent=2), "JSON"),
        (lambda frame, path: frame.to_json(path, orient="records", lines=True), "JSON"),
        (lambda frame, path: frame.to_feather(path), "Feather"),
        (lambda frame, path: frame.to_stata(path), "Stata"),
        (lambda frame, path: frame.to_stata(path, version=118), "Stata"),
        (lambda frame, path: frame.to_pickle(path), "pickle"),
        (lambda frame, path: frame.to_html(path), "web page"),
    ],
)
def test_other_formats_are_named(path, save, kind):
    save(FRAME.assign(site="a"), path)
    with pytest.raises(InputError, match=f"is .*{kind}.*Tasks.from_frame"):
        read(path)


def test_a_header_in_brackets_is_not_json(path):
    assert read(path, b"[kg],site,y\n1,a,1\n2,a,2\n3,b,4\n").features == ("[kg]",)


def test_only_the_first_rows_of_an_unused_sheet_are_loaded(path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["T900000"] = "notes", 1
    sheet = book.create_sheet("data")
    for row in [list(FRAME), *FRAME.to_numpy().tolist() * 300]:
        sheet.append(row)
    book.save(path)
    heights, rows_of = [], _workbooks._rows

    def watched(sheet: python_calamine.CalamineSheet, *most):
        heights.append(sheet.height)
        return rows_of(sheet, *most)

    monkeypatch.setattr(_workbooks, "_rows", watched)
    assert len(read(path)) == 1800
    assert heights == [1, 1000, 1801]


def test_long_ids_beside_a_null_keep_their_digits():
    ids = [None, LONG, LONG + 1, LONG + 1]
    columns = {"site": ids, "y": [1.0, 2, 3, 5], "x": [1, 2, 4, 3]}
    X, y = np.c_[columns["x"]], columns["y"]
    masked = np.ma.masked_equal([0, *ids[1:]], 0)
    labels = [ids, [np.nan, *ids[1:]], pl.Series(ids), pa.array(ids), masked]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dropped 1 of 4")
        found = [Tasks.from_arrays(X, y, each, missing="drop") for each in labels]
        for make in (pl.DataFrame, pl.LazyFrame, pa.table):
            found.append(Tasks.from_frame(make(columns), "y", "site", missing="drop"))
    assert {data.tasks for data in found} == {(str(LONG), str(LONG + 1))}
    assert {data.features for data in found} == {("x0",), ("x",)}


@pytest.mark.parametrize("ids", [np.float64([LONG, LONG + 64]), np.float32([2e7, 3e7])])
def test_long_ids_that_are_floats_already(ids):
    with pytest.warns(TaskgroveWarning, match="'site' holds long IDs as floating-point"):
        Tasks.from_frame(FRAME.assign(site=np.tile(ids, 3)), "y", "site")


@pytest.mark.parametrize("levels", [[10, 20, 30], [0.5, 1.0, 2.0], ["0.5", "1", "2"]])
def test_parquet_categories_are_levels(path, levels):
    frame = FRAME.assign(zone=pd.Categorical(levels * 2))
    expected = Tasks.from_frame(frame, "y", "site").features
    assert len(expected) == 4
    assert read(path, frame.to_parquet()).features == expected
    parquet.write_table(pa.Table.from_pandas(frame).replace_schema_metadata(), path)
    assert read(path).features == expected
    for name, keys in (("by_site", ["site"]), ("by_zone", ["zone"])):
        frame.to_parquet(path.with_name(name), partition_cols=keys)
        assert read(path.with_name(name)).features == expected


@pytest.mark.parametrize(
    "keys",
    [
        pd.date_range("2024-01-01", periods=2),
        pd.date_range("2024-01-01 06:30", periods=2, freq="500ms"),
        pd.date_range("2024-01-01", periods=2, freq="12h", tz="Europe/Paris"),
        pd.date_range("2024-01-01", periods=2, freq="12h", tz="UTC"),
        pd.Index([False, True]),
    ],
)
def test_partition_keys_match_the_same_values_in_a_frame(path, keys):
    frame = FRAME.assign(site=keys[[0, 1] * 3])
    frame.to_parquet(path, partition_cols=["site"])
    (path / "desktop.ini").write_text("[.ShellClassInfo]")
    (path / "Thumbs.db").write_bytes(b"\0")
    assert list(table_of(read(path)).schema.read(frame).task) == [0, 1] * 3


def test_a_value_that_would_rule_the_fit_is_warned_of():
    frame = shops()
    frame.loc[230, "sales"] = 12345.6
    message = "Column 'sales' has 12345.6 in 1 row, far from"
    with pytest.warns(TaskgroveWarning, match=message):
        data = tasks(frame)
    with pytest.warns(TaskgroveWarning, match=message):
        lazy = Tasks.from_dask(dask_frame(cut(frame, 50, 150)), "sales", "shop")
    assert table_of(data).doubts == table_of(lazy).doubts


def test_skewed_and_sparse_columns_are_not_warned_of():
    rng = np.random.default_rng(0)
    columns = [
        *rng.lognormal(0, 1.5, (20, 240)),
        *rng.poisson(0.05, (20, 240)),
        rng.choice([0, 1, 100], 240),
        rng.integers(0, 1000, 240),
    ]
    data = Tasks.from_arrays(np.transpose(columns), rng.normal(size=240), [0] * 240)
    assert table_of(data).doubts == ()


def test_lists_and_arrays_in_the_wrong_place_get_true_advice(path):
    path.write_bytes(CSV)
    for make, source in ((Tasks.from_frame, FRAME), (Tasks.from_file, path)):
        with pytest.raises(InputError, match="each combination of 'site', 'x', join"):
            make(source, "y", ["site", "x"])
        with pytest.raises(InputError, match=r"one column's name.*melt"):
            make(source, ["y", "x"], "site")
        with pytest.raises(InputError, match=r"For values, use Tasks\.from_arrays"):
            make(source, "y", list(FRAME["site"]))
    with pytest.raises(InputError, match="each combination"):
        tg.MultitaskRegressor(["site", "x"]).fit(FRAME[["site", "x"]], FRAME["y"])
    for folds in (np.arange(240) % 3, [0, 1] * 120, KFold()):
        with pytest.raises(InputError, match="For folds of your own"):
            tg.compare(tasks(shops()), folds=folds)
    with pytest.raises(InputError, match="seed must be a whole number"):
        tasks(shops()).split(5, seed=np.arange(3))


def test_the_memory_that_a_table_needs_depends_on_the_model(monkeypatch):
    rng = np.random.default_rng(0)
    wide = Tasks.from_arrays(
        rng.normal(size=(10_000, 100)), rng.normal(size=10_000), [*range(5000)] * 2
    )
    with pytest.raises(InputError, match=r"GB, past the limit.*such as 'yu'"):
        tg.fit(wide)

    def stop(*_):
        raise TimeoutError("past the checks")

    monkeypatch.setitem(_routines._EM_ROUTINES, "weights", stop)
    with pytest.raises(TimeoutError):
        tg.fit(wide, "pooled")
