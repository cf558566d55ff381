"""Workbooks, Parquet files and frames of other libraries, against the same table in CSV."""

import datetime
import io
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from taskgrove import InputError, TaskgroveWarning, Tasks
from taskgrove.datasets._readers.tables import read_table
from taskgrove.datasets._tasks.tasks import table_of

COLUMNS = {
    "site": [3, 3, 10, 10],
    "y": [1.5, 2.25, 3.0, 4.5],
    "x": [10.25, -3.0, 1000.0, 0.1],
    "open": [True, False, False, True],
}
ROWS = [list(COLUMNS), *map(list, zip(*COLUMNS.values(), strict=True))]
DAYS = [datetime.datetime(2024, 3, day) for day in (1, 1, 2, 2)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def workbook(path, merge=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merge:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def save(frame, path, kind):
    buffer = io.BytesIO()
    getattr(frame, f"to_{kind}")(buffer, index=False)
    path.write_bytes(buffer.getvalue())
    return path


def read(path, **options):
    return Tasks.from_file(path, "y", "site", **options)


def assert_clean(data):
    assert (data.tasks, list(table_of(data).rows.task)) == (("3", "10"), [0, 0, 1, 1])
    assert data.features == ("x", "open=False", "open=True")
    assert list(data.y) == COLUMNS["y"]
    assert_array_equal(table_of(data).rows.X.T, [COLUMNS["x"], [0, 1, 1, 0], [1, 0, 0, 1]])


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet"])
class TestEachFormat:
    def test_regression(self, path, kind):
        frame = pd.DataFrame(COLUMNS).rename(columns={"site": " Site ", "y": "Y"})
        assert_clean(read(str(save(frame, path, kind))))

    def test_classification(self, path, kind):
        frame = pd.DataFrame(COLUMNS).assign(y=COLUMNS["open"], site=["EU", "EU", "03", "3"])
        data = read(save(frame, path, kind))
        assert (data.tasks, data.positive, list(data.y)) == (
            ("03", "3", "EU"),
            "True",
            [1, 0, 0, 1],
        )

    def test_dates_are_tasks_but_no_feature(self, path, kind):
        frame = pd.DataFrame(COLUMNS)
        assert read(save(frame.assign(site=DAYS), path, kind)).tasks == ("2024-03-01", "2024-03-02")
        with pytest.raises(InputError, match="'day' holds dates"):
            read(save(frame.assign(day=DAYS), path, kind))

    def test_a_misspelt_name(self, path, kind):
        with pytest.raises(InputError, match="Did you mean 'open'"):
            read(save(pd.DataFrame(COLUMNS), path, kind), features=["opne"])

    def test_new_rows_for_a_fit_to_a_frame(self, path, kind):
        frame = pd.DataFrame(COLUMNS)
        data = Tasks.from_frame(frame, "y", "site")
        rows = read_table(save(frame, path, kind), ["site"], ["x", "open"], rest=False)
        assert_array_equal(table_of(data).schema.read(rows).X, table_of(data).rows.X)

    def test_a_file_cut_short(self, path, kind):
        path.write_bytes(save(pd.DataFrame(COLUMNS), path, kind).read_bytes()[:14])
        with pytest.raises(InputError, match=r"no rows|Cannot read"):
            read(path)


def test_a_title_and_a_total_in_a_workbook(path):
    rows = [["Sales", 2024], [], *([None, *row] for row in ROWS), [None, "Total", 11.25]]
    with pytest.warns(TaskgroveWarning, match="sheet 'data': left out row 8, with totals"):
        assert_clean(read(workbook(path, data=rows)))


def test_merged_cells_and_numbers_as_text(path):
    rows = [[str(cell).replace(".", ",") for cell in row] for row in ROWS]
    assert_clean(read(workbook(path, ["A2:A3", "A4:A5"], data=rows)))


def test_the_sheet_is_the_one_with_the_columns(path):
    assert_clean(read(workbook(path, notes=[["site", "where"]], hidden=ROWS[:4], data=ROWS)))
    workbook(path, old=ROWS[:4], new=ROWS)
    assert_clean(read(path, sheet="New"))
    with pytest.raises(InputError, match=r"several sheets: 'old', 'new'.*--sheet"):
        read(path)
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read(path, sheet="news")
    with pytest.raises(InputError, match="is empty"):
        read(workbook(path))


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("#DIV/0!", r"Missing.*'x' \(row 6\)"),
        ("oops", "'oops' in row 6"),
        (True, "'True' in row 6"),
        (datetime.date(2024, 5, 1), "'2024-05-01' in row 6"),
    ],
)
def test_a_stray_cell_in_a_workbook(path, cell, message):
    with pytest.raises(InputError, match=message):
        read(workbook(path, data=[*ROWS, [3, 1, cell, True]]))


def test_a_parquet_index_is_a_column_only_if_named(path):
    frame = pd.DataFrame(COLUMNS, index=[7, 2, 5, 1])
    for indexed in (frame, frame.set_index("site")):
        indexed.to_parquet(path)
        assert_clean(read(path))


def test_parquet_types(path):
    columns = COLUMNS | {
        "site": pa.array(["3", "3", "10", "10"]).dictionary_encode(),
        "x": [Decimal(str(x)) for x in COLUMNS["x"]],
    }
    parquet.write_table(pa.table(columns), path)
    assert_clean(read(path))
    days = pa.array(["2024-03-01", "2024-03-02"] * 2).dictionary_encode()
    for extra, message in [(days, "dates"), ([[1]] * 4, "containers"), ([1, None, 2, 3], "row 1")]:
        parquet.write_table(pa.table(columns | {"extra": extra}), path)
        with pytest.raises(InputError, match=f"'extra'.*{message}"):
            read(path)


def test_long_whole_labels_keep_their_digits_beside_a_null(path):
    parquet.write_table(pa.table(COLUMNS | {"site": [2**60, None, 2**60 + 1, 2**60]}), path)
    with pytest.warns(TaskgroveWarning, match="Dropped 1 of 4"):
        assert read(path, missing="drop").tasks == (str(2**60), str(2**60 + 1))


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_frames_of_other_libraries(make):
    table = make(COLUMNS | {"kind": list("abab")})
    data = Tasks.from_frame(table, "y", "site")
    assert (data.tasks, data.features) == (("3", "10"), ("x", "open", "kind=a", "kind=b"))
    assert_array_equal(
        table_of(data).rows.X.T, [COLUMNS["x"], [1, 0, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1]]
    )
    rows = table_of(data).schema.read(table)
    np.testing.assert_equal((rows.X, rows.task), (table_of(data).rows.X, [0, 0, 1, 1]))


def test_polars_series():
    frame = pl.DataFrame(COLUMNS)
    y = pd.Series(COLUMNS["y"], index=[3, 2, 1, 0])
    data = Tasks.from_arrays(frame["x"], y, frame["site"].cast(str).cast(pl.Categorical))
    assert (data.tasks, data.features, list(data.y)) == (("3", "10"), ("x",), COLUMNS["y"])
    assert list(table_of(data).schema.read(frame.select("x"), frame["site"].reverse()).task) == [
        1,
        1,
        0,
        0,
    ]
    with pytest.raises(InputError, match=r"'y' \(row 1\)"):
        Tasks.from_arrays(frame.select("x"), pl.Series([1, None, 2, 3]), frame["site"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.slow
def test_an_id_column_is_refused_under_a_memory_cap(path):
    path.write_text("site,y,order\n" + "".join(f"{n % 9},{n % 7},A{n}\n" for n in range(50_000)))
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2_000_000 * 1024,) * 2)\n"
        "from taskgrove._cli.commands import main; main()"
    )
    command = ["fit", path, "--target", "y", "--task", "site", "--out", path.parent / "out"]
    # BLAS reserves memory for each core, which would make the outcome depend on the machine.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script, *command], capture_output=True, text=True, env=env
    )
    assert done.returncode == 2, done.stderr
    assert "Column 'order' has 50,000 levels" in done.stderr
