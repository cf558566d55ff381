"""Folders of Parquet files, against the same rows in one file."""

import io
import socket
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from partitioned import cut
from tables import odd_shops, shops

import taskgrove as tg
from taskgrove import InputError
from taskgrove.datasets._tasks.tasks import table_of

COLUMNS = "--target", "sales", "--task", "shop"


def write(parts, folder="folder"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, part in enumerate(parts):
        part.to_parquet(f"{folder}/part.{number}.parquet")


def read(path="folder", **options):
    return tg.Tasks.from_file(path, "sales", "shop", **options)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def varied():
    row = np.arange(240)
    return shops().assign(
        shop=np.repeat(["03", "3", "a/b c", "Zürich=1", "NA", "100%"], 40),
        year=2020 + row % 3,
        open=row % 7 == 0,
        colour=np.array(["red", "blue"])[row // 200],
    )


WRITERS = {
    "files": lambda frame: write(cut(frame, 0, 100, 200)),
    "columns in any order": lambda frame: write([frame[:100], frame.iloc[100:, ::-1]]),
    "other types": lambda frame: write(
        [frame[:100], frame[100:].astype({"year": float, "colour": "category"})]
    ),
    "hive": lambda frame: frame.to_parquet("folder", partition_cols=["shop", "year", "colour"]),
    "polars": lambda frame: pl.from_pandas(frame).write_parquet("folder", partition_by="shop"),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("categorical", [(), ("year",)])
def test_a_folder_is_read_as_one_file_is(writer, categorical):
    varied().to_parquet("one.parquet")
    WRITERS[writer](varied())
    Path("folder/_SUCCESS").touch()
    Path("folder/.part.0.parquet.crc").write_text("x")
    options = {"features": ["price", "year", "open", "colour"], "categorical": categorical}
    found, expected = read(**options), read("one.parquet", **options)
    assert table_of(found).schema == table_of(expected).schema
    assert_allclose(table_of(found).reader.scaling.centre, table_of(expected).rows.X.mean(0))
    assert sorted(read().features) == sorted(read("one.parquet").features)


def test_a_large_file_is_read_in_pieces_that_keep_their_row_numbers(monkeypatch):
    monkeypatch.setattr("taskgrove.datasets._dask.parquet_folders._MOST_CELLS", 400)
    Path("folder").mkdir()
    frame = shops()
    frame.loc[230, "size"] = np.nan
    frame.to_parquet("folder/all.parquet", row_group_size=50)
    with pytest.raises(InputError, match=r"'size' \(row 230 of all.parquet\)"):
        read()
    assert "in 3 partitions" in repr(read(features=["price"]))


def test_a_time_is_one_label_whatever_else_its_file_holds():
    times = pd.to_datetime(np.repeat(["2024-01-01 00:00", "2024-01-01 12:00"], 120))
    write(cut(shops().assign(shop=times), 60))
    assert read().tasks == ("2024-01-01", "2024-01-01 12:00:00")


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


def garble(path):
    raw = path.read_bytes()
    path.write_bytes(raw[:4] + b"\xff" * 200 + raw[204:])


SPOILT = {
    r"notes\.txt as Parquet.*move anything else": lambda _: Path("folder/notes.txt").write_text(
        "x"
    ),
    r"part\.1\.parquet as Parquet": truncate,
    r"part\.1\.parquet as Parquet.*deserialize": garble,
    r"part\.0\.parquet has 'size', and part\.1": shops().drop(columns="size").to_parquet,
    r"part\.1\.parquet has 'more', and part\.0": shops().assign(more=1).to_parquet,
    r"'size': it holds numbers in part\.0.*text in": shops().astype({"size": str}).to_parquet,
    r"year=1/part\.0\.parquet has 'year'": lambda _: write([shops()], "folder/year=1"),
    "Delta Lake": lambda _: Path("folder/_delta_log").mkdir(),
    "the same, by a link": lambda path: Path("folder/again.parquet").symlink_to(path.resolve()),
}


@pytest.mark.parametrize("message", SPOILT)
def test_a_doubtful_folder_is_refused(message):
    write(cut(shops(), 120))
    SPOILT[message](Path("folder/part.1.parquet"))
    with pytest.raises(InputError, match=message):
        read()


def test_a_key_with_no_value_is_missing():
    write([shops().drop(columns="shop")], "folder/shop=__HIVE_DEFAULT_PARTITION__")
    write([shops().drop(columns="shop")], "folder/shop=a")
    with pytest.raises(InputError, match="Missing or infinite values in column 'shop'"):
        read()


def test_fit_takes_a_folder(run, fitted):
    shops().to_parquet("folder", partition_cols=["shop"])
    printed = run("fit", "folder", *COLUMNS, "--out", "out").out
    assert "240 rows in 6 tasks" in printed
    assert_allclose(tg.load("out/fit.nc").weights, fitted.weights, atol=1e-7)
    assert "stay on Dask" in Path("out/report.html").read_text("utf-8")


def test_predict_streams_a_folder_in_the_files_order(run):
    frame = odd_shops()
    tg.fit(tg.Tasks.from_frame(frame, frame.columns[1], frame.columns[0])).save("fit.nc")
    frame.iloc[::9, 0] = "new"
    frame.to_parquet("one.parquet")
    write(cut(frame, 0, *range(20, 240, 20)))
    found, expected = run("predict", "fit.nc", "folder"), run("predict", "fit.nc", "one.parquet")
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(x.out)) for x in (found, expected)))
    assert found.err.count("not seen in training") == 1


@pytest.mark.dask
def test_the_command_lines_refusals(run, fitted, monkeypatch):
    def error(*arguments):
        printed = run(*arguments, status=2)
        assert not printed.out
        return printed.err

    Path("folder").mkdir()
    fit = "fit", "folder", *COLUMNS, "--out"
    assert "holds no Parquet files" in error(*fit, "out")
    write([shops().drop(columns="size")])
    fitted.save("fit.nc")
    assert "no column 'size'" in error("predict", "fit.nc", "folder")
    assert "have no separator" in error(*fit, "out", "--separator", ";")
    assert "Choose another --out" in error(*fit, "folder/out")
    assert "only fit and predict" in error("compare", "folder", *COLUMNS)
    assert "is one file" in error("predict", "fit.nc", "table.csv", "--scheduler", "unused")
    monkeypatch.setattr("taskgrove._cli.schedulers._PATIENCE", 0.2)
    with socket.socket() as ours:  # bound, and not listening
        ours.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{ours.getsockname()[1]}", "", "nonsense://"):
            assert "Cannot reach a Dask scheduler" in error(*fit, "out", "--scheduler", address)


STORED_LABELS = {
    "integers": (np.arange(6), "5"),
    "fractions": (np.arange(6, dtype="float32") / 10, "0.5"),
    "dates": (pd.date_range("2024-01-01", periods=6).date, "2024-01-06"),
    "midnights": (pd.date_range("2024-01-01", periods=6, tz="CET"), "2024-01-06"),
    "times": (pd.date_range("2024-01-01", periods=6, freq="12h"), "2024-01-03 12:00:00"),
}


@pytest.mark.parametrize("kind", STORED_LABELS)
@pytest.mark.slow
def test_a_stored_label_is_the_same_task_by_any_door(kind, run, fitted):
    labels, last = STORED_LABELS[kind]
    frame, expected = shops().assign(shop=labels.repeat(40)), fitted.predict(shops())
    Path("folder").mkdir()
    frame.to_parquet("folder/only.parquet")
    for data in (read(), tg.Tasks.from_frame(frame, "sales", "shop")):
        (found := tg.fit(data)).save("fit.nc")
        assert_allclose(found.predict(frame), expected, atol=1e-6)
        for source in ("folder", "folder/only.parquet"):
            printed = pd.read_csv(io.StringIO(run("predict", "fit.nc", source).out), dtype=str)
            assert printed["shop"].iloc[-1] == last
            assert_allclose(printed["prediction"].astype(float), expected, atol=1e-6)


@pytest.mark.parametrize("source", ["folder", "folder/only.parquet"])
def test_odd_types_as_levels(source):
    Path("folder").mkdir()
    frame = shops().assign(half=np.float16([1.5, 2] * 120), lists=[[1]] * 240)
    frame.to_parquet("folder/only.parquet")
    data = tg.Tasks.from_file(source, "sales", "shop", ["half"], categorical=["half"])
    assert data.features == ("half=1.5", "half=2")
    with pytest.raises(InputError, match="'lists' holds lists"):
        tg.Tasks.from_file(source, "sales", "shop", ["lists"], categorical=["lists"])


def test_a_column_of_the_files_can_be_given_as_the_task(fitted):
    frame = shops().rename(columns={"shop": "site"}).assign(a=1.0, b=2.0, c=3.0)
    dd.from_pandas(frame, 7).to_parquet("folder", write_index=False)
    stored = dd.read_parquet("folder")
    assert_allclose(fitted.predict(stored, stored["site"]).compute(), fitted.predict(shops()))
