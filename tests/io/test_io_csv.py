"""One table, as different programs and people save it."""

import csv
import gzip
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from jsoftmax.io import _csv, _files, load_dataset

CLEAN = "a,größe,label\n1.5,1200.25,café\n-2,3,007\n0.125,4,NA\n"
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": f'{HEADER}\n"1,5","1200,25",café\n-2,3,007\n"0,125",4,NA\n',
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "spaces": CLEAN.replace(",", ", ").replace("NA", '"NA"'),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n  \n\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after data rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "empty inner column": CLEAN.replace(",", ",,"),
    "title": "Results, spring\n\n" + SEMICOLONS,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "export details": "Exported by,Ada\nRows,3\n\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "pandas index": f",{HEADER}\n0,1.5,1200.25,café\n1,-2,3,007\n2,0.125,4,NA\n",
    "title and index": f"Results\n,{HEADER}\nx,1.5,1200.25,café\ny,-2,3,007\nz,0.125,4,NA\n",
    "R write.table": f'{HEADER}\n"1",1.5,1200.25,"café"\n"2",-2,3,"007"\n"3",0.125,4,"NA"\n',
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "quoted, with decimal commas": "".join(
        '"' + line.replace(";", '";"').replace(".", ",") + '"\n' for line in SEMICOLONS.split()
    ),
    "capitals": CLEAN.replace("label", "Target "),
}


def load(folder, text, name="t.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_dataset(folder / name, **options)


def assert_is_clean(data):
    expected = np.array([[1.5, 1200.25], [-2, 3], [0.125, 4]])
    np.testing.assert_array_equal(data.X, expected, strict=True)
    assert data.y.tolist() == ["café", "007", "NA"]
    assert data.schema.feature_names == ("a", "größe")


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_saved_forms(tmp_path, text):
    assert_is_clean(load(tmp_path, text))


def test_commas_in_names_above_decimal_commas(tmp_path):
    data = load(tmp_path, "Width, cm;Mass, kg;y\n1,5;2,5;x\n3,5;4,5;z\n")
    assert data.schema.feature_names == ("Width, cm", "Mass, kg")
    assert data.X.tolist() == [[1.5, 2.5], [3.5, 4.5]]


def test_gzip(tmp_path):
    assert_is_clean(load(tmp_path, gzip.compress(CLEAN.encode()), "t.CSV.gz"))


BAD = {
    "missing": ("a,b,y\n1,2,x\n\n3,,z\n", r"row 2 \(line 4\), column 'b': the value is missing"),
    "index": (",a,y\n0,,x\n1,2,y\n2,3,y\n", "row 1 .*'a': the value is missing"),
    "nan": ("a,b,y\n1,NaN,x\n", "row 1 .*'b': the value is missing"),
    "infinite": ("a,b,y\n-inf,1,x\n", "row 1 .*'a': the value is infinite"),
    "no label": ("a,b,y\n1,2,x\n3,4,\n5,6,z\n", "row 2 .*'y': the value is missing"),
    "text": ("a,b,y\n1,2,x\n3,n/a,z\n", "row 2 .*'b': 'n/a' is not a number.*--categorical"),
    "underscore": ("a,y\n2020_01,x\n", "'2020_01' is not a number"),
    "comment": ("a,b,y\n1,2,x\n#3,4,z\n5,6,z\n", "'#3' is not a number"),
    "units": ("a,b,y\ncm,kg,\n1,2,x\n3,4,z\n", "row 1 .*'cm' is not a number"),
    "long row": ("a,b,y\n1,2,x\n3,4,5,z\n5,6,z\n", "row 2 .*4 cells, but the header names 3"),
    "short row": ("a,b,y\n1,2,x\n3,z\n5,6,z\n", "row 2 .*2 cells"),
    "bare decimal commas": ("a,b,y\n1,5,2,0\n3,5,4,1\n", "row 1 .*4 cells"),
    "unnamed column": ("a,,y\n1,2,x\n3,4,z\n", "column 2 has a value but no name"),
    "thousands commas": ('a,y\n"1,200",x\n900,z\n', "'1,200' could mark thousands or decimals"),
    "thousands points": ("a;y\n1.200;x\n900;z\n", "'1.200' could mark thousands or decimals"),
    "both marks": ("a;b;y\n1.200;2,5;x\n", "'1.200'"),
    "point, then comma": ('a,y\n1.5,x\n"1,200",z\n', "row 2 .*one decimal mark"),
    "open quote": ('a,y\n1,"x\n2,z\n', "line 2: check the quotes"),
    "no header": ("1.5,2,0\n3,4,1\n", "header row"),
    "no rows": ("a,b,y\n", "no rows"),
    "blank": ("\n\n", "empty"),
    "same name": ("a,a,y\n1,2,x\n", "2 columns are named 'a'"),
    "cp1252": (CLEAN.encode("cp1252"), "UTF-8"),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-8"),
    "cut-off gzip": (gzip.compress(CLEAN.encode())[:-12], "cut off"),
    "html": ("<html><body>Sign in", "HTML page"),
}


@pytest.mark.parametrize(("text", "message"), BAD.values(), ids=BAD)
def test_bad_files(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"\A.*t\.csv.*{message}.*\Z"):
        load(tmp_path, text)


def test_late_changes_of_form(tmp_path, monkeypatch):
    monkeypatch.setattr(_csv, "_CHUNK_CELLS", 20)
    text = "a;y\n" + "1;0\n" * 300 + "2,5;1\n" + "300;0\n" * 30 + "-1;1\nTRUE;0\n"
    assert load(tmp_path, text).X.ravel().tolist() == [1] * 300 + [2.5] + [300] * 30 + [-1, 1]
    with pytest.raises(ValueError, match=r"row 334 \(line 335\).*one decimal mark"):
        load(tmp_path, text + "1.5;0\n")


def test_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "MAX_LINE_CHARACTERS", 10)
    with pytest.raises(ValueError, match="limit of 10 characters"):
        load(tmp_path, CLEAN)


def test_missing_duckdb(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ImportError, match="pip install duckdb"):
        load(tmp_path, CLEAN)


@given(
    X=hnp.arrays(float, (5, 3), elements=st.floats(allow_nan=False, allow_infinity=False)),
    inner=st.lists(st.text("ab,;\t\n\"'# |\\", max_size=4), min_size=5, max_size=5),
    marks=st.sampled_from([",.", ";,", "\t."]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    index=st.booleans(),
)
def test_whatever_pandas_writes(tmp_path_factory, X, inner, marks, quoting, index):
    y = [f"<{text}>" for text in inner]
    frame = pd.DataFrame(X).assign(label=y)
    text = frame.to_csv(sep=marks[0], decimal=marks[1], quoting=quoting, index=index)
    data = load(tmp_path_factory.mktemp("csv"), text)
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == y


@pytest.mark.parametrize("name", ["letter", "satellite"])
def test_real_tables_match_pandas(data_dir, name):
    data = load_dataset(path := data_dir / "tables" / f"{name}.csv")
    frame = pd.read_csv(path)
    assert data.y.tolist() == frame.pop("label").tolist()
    np.testing.assert_array_equal(data.X, frame.to_numpy(float))
