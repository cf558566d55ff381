"""Codes for a missing value, and NA among labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from partitioned import cut, dask_frame
from tables import shops, tasks

import taskgrove as tg
from taskgrove._core import collected_warnings
from taskgrove._storage.schemas import schema_from_json, schema_to_json
from taskgrove.datasets._tasks import table_of

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")


def aged(code=999, rows=(3, 50, 200)):
    frame = shops().assign(age=np.random.default_rng(0).integers(18, 80, 240).astype(type(code)))
    frame.loc[list(rows), "age"] = code
    return frame


def saved(frame, path):
    writers = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    writers[path.suffix](path, index=False)
    return path


READERS = {
    "pandas": lambda frame, _, **given: tasks(frame, **given),
    "polars": lambda frame, _, **given: tasks(pl.from_pandas(frame), **given),
    "dask": lambda frame, _, **given: tg.Tasks.from_dask(
        dask_frame(cut(frame, 50, 150)), "sales", "shop", **given
    ),
    "arrays": lambda frame, _, **given: tg.Tasks.from_arrays(
        frame[["age"]], frame["sales"], frame["shop"], **given
    ),
    "formula": lambda frame, _, **given: tg.Tasks.from_formula(
        "sales ~ sqrt(abs(age)):price + (1 | shop)", frame, **given
    ),
    **{
        kind: lambda frame, folder, kind=kind, **given: tg.Tasks.from_file(
            saved(frame, folder / f"t.{kind}"), "sales", "shop", **given
        )
        for kind in ("csv", "xlsx", "parquet")
    },
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_code_is_missing_unless_na_says_otherwise(read, tmp_path):
    with pytest.raises(tg.InputError, match=r"In 'age', 999 is taken to mean missing.*na=\[\]"):
        read(aged(), tmp_path)
    data = read(aged(), tmp_path, missing="drop")
    assert len(data) == 237
    assert "999" in table_of(data).schema.target.choices[0]
    with collected_warnings():
        for na, rows in (([], 240), ({"age": []}, 240), ([55], 240 - (aged()["age"] == 55).sum())):
            data = read(aged(), tmp_path, missing="drop", na=na)
            assert (len(data), table_of(data).schema.target.choices) == (rows, ())


@pytest.mark.parametrize("code", [-9, -99, -999.0, 998, 9999, 999.9, np.float32(999.9), 99999999])
def test_the_usual_codes_are_found(code):
    assert len(tasks(aged(code), missing="drop")) == 237


@pytest.mark.parametrize(("code", "rows"), [(99, [3, 50]), (88, [3]), (-9, [3]), (-1, [3, 5, 7])])
def test_a_value_near_the_others_is_real(code, rows):
    assert len(tasks(aged(code, rows))) == 240


def test_labels_are_not_searched_but_targets_are():
    frame = aged().assign(shop=np.repeat([1, 2, 3, 4, 5, 999], 40))
    assert "999" in tg.Tasks.from_formula("sales ~ C(age) + (1 | shop)", frame).tasks
    classes = shops("logistic")
    classes.loc[7, "sales"] = -99
    assert tasks(classes, missing="drop").likelihood == "logistic"
    assert np.isnan(tasks(classes, missing="unlabelled").y[7])
    assert len(tg.Tasks.from_frame(aged(), ["sales", "age"], None, [], missing="drop")) == 477
    with pytest.raises(tg.InputError, match="Did you mean 'age'"):
        tasks(aged(), na={"ages": [999]})


def test_new_rows_are_held_to_the_same_codes():
    row = aged().iloc[[0]]
    data = tg.Tasks.from_formula("sales ~ log(age) + (1 | shop)", aged(30))
    schema = schema_from_json(schema_to_json(table_of(data.split(10)[0]).schema))
    with pytest.raises(tg.InputError, match="In 'age', 999 is taken to mean missing"):
        schema.read(row.assign(age=999))
    assert len(schema.read(row.assign(age=500))) == 1
    old = aged().assign(age=np.arange(240) % 10 + 90)
    assert len(table_of(tasks(old)).schema.read(old.loc[[0, 1, 9]])) == 3
    assert len(schema.read(aged().assign(age=np.linspace(20, 999, 240)))) == 240
    assert len(table_of(tasks(aged(30), na=[])).schema.read(row.assign(age=999))) == 1
    with pytest.raises(tg.InputError, match="Missing or infinite values in column 'age'"):
        table_of(tasks(aged(30), na=[-1])).schema.read(row.assign(age=-1))


AS_R_WRITES = '"g","kind","y"\nNA,"a",1.5\n"NA","NA",2.5\n"b",NA,0.5\n"b","a",4.5\n"b","a","NA"\n'


@pytest.mark.parametrize("separator", [",", "\t", ";", " "])
def test_a_bare_na_is_missing_and_a_quoted_one_is_a_label(tmp_path, separator):
    path = tmp_path / "t.csv"
    path.write_text(AS_R_WRITES.replace(",", separator))
    with pytest.raises(tg.InputError, match=r"'g' \(line 2\).*NA without quotes"):
        tg.Tasks.from_file(path, "y", "g")
    for formula in ("y ~ kind + (1 | g)", "y ~ C(kind) + (1 | g)"):
        options = {"missing": "drop", "likelihood": "gaussian"}
        data = tg.Tasks.from_formula(formula, path, **options)
        assert (data.tasks, data.features) == (("b", "NA"), ("kind=a", "kind=NA"))
        assert_array_equal(data.y, [2.5, 4.5])
        assert_array_equal(
            tg.Tasks.from_formula(formula, path, na=[], **options).y, [1.5, 2.5, 0.5, 4.5]
        )


def test_na_is_text_where_the_source_has_its_own_gaps(tmp_path):
    frame = shops().replace({"shop": {"a": "NA"}})
    assert "NA" in tasks(frame).tasks
    assert "NA" in READERS["parquet"](frame, tmp_path).tasks
    assert "NA" not in READERS["xlsx"](frame, tmp_path, missing="drop").tasks
    assert "NA" not in tasks(frame, na="NA", missing="drop").tasks


def test_the_commands_take_na(run):
    frame = shops().replace({"shop": {"a": "NA"}})
    frame.to_csv("table.csv", index=False)
    command = ["fit", "table.csv", "--target", "sales", "--task", "shop", "--quick", "--out", "out"]
    assert "NA without quotes" in run(*command, status=2).err
    assert "'shop' (lines 42" in run(*command, "--na", "b,-1", status=2).err
    tg.fit(tasks(frame), "yu").save("fit.nc")
    assert run("predict", "fit.nc", "table.csv").out.splitlines()[1].startswith("NA,")


def test_a_cell_that_names_a_charset_is_only_text(tmp_path):
    frame = pd.DataFrame({"g": ["a", "ü"] * 3, "y": range(6), "kind": "charset=windows-1252"})
    data = tg.Tasks.from_file(saved(frame, tmp_path / "t.csv"), "y", "g", features=[])
    assert data.tasks == ("a", "ü")
