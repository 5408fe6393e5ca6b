"""One table, as different programs and people save it."""

import csv
import gzip
import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from jsoftmax.io import Schema, _files, load_dataset, read_blocks
from jsoftmax.io._tables import csv as _csv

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
    "single spaces": CLEAN.replace(",", " "),
    "aligned": "  " + CLEAN.replace(",", "    ").replace("\n", " \n "),
    "R, with spaces": '"a" "größe" "label"\n'
    '"1" 1.5 1200.25 "café"\n"2" -2 3 "007"\n"3" 0.125 4 "NA"\n',
    "R, unquoted": f"{HEADER}\n" + "".join(f"{i},{row}\n" for i, row in enumerate(BODY.split(), 1)),
    "savetxt": f"# {CLEAN}",
    "savetxt, with spaces": f"# {HEADER}\n" + BODY.replace(",", " "),
    "savetxt, with spaces throughout": "# " + CLEAN.replace(",", " "),
    "comments": f"# made on Monday, by hand, twice\n#\n{CLEAN}",
    "comments and savetxt": f"# made on Monday\n# {CLEAN}",
}


def load(folder, text, name="t.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_dataset(folder / name, not_missing="NA", **options)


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
    "infinite": ("a,b,y\n-inf,1,x\n", "row 1 .*'a': the value is infinite"),
    "text": ("a,b,y\n1,2,x\n\n3,oops,z\n", r"row 2 \(line 4\), column 'b': 'oops' is not a number"),
    "underscore": ("a,y\n1,x\n2020_01,x\n", "'2020_01' is not a number"),
    "money": ("a,y\n" + "".join(f'"${i},200.50",x\n' for i in range(1, 30)), "is not a number"),
    "comment": ("a,b,y\n1,2,x\n#3,4,z\n5,6,z\n", "'#3' is not a number"),
    "units": ("a,b,y\ncm,kg,-\n1,2,x\n3,4,z\n", "row 1 .*'cm' is not a number"),
    "long row": ("a,b,y\n1,2,x\n3,4,5,z\n5,6,z\n", "line 3: .*4 cells, but the header names 3"),
    "short row": ("a,b,y\n1,2,x\n3,z\n5,6,z\n", "line 3: .*2 cells"),
    "short row with quotes": ('a,b,y\n1,"p,q",x\n3,z\n5,r,z\n', "line 3: .*2 cells"),
    "arff": ("% iris\n@RELATION r\n@attribute x real\n@data\n0,a\n1,b\n", "ARFF"),
    "bare decimal commas": ("a,b,y\n1,5,2,0\n3,5,4,1\n", "line 2: .*4 cells"),
    "unnamed column": ("a,,y\n1,2,x\n3,4,z\n", "column 2 has a value but no name"),
    "thousands commas": ('a,y\n"1,200",x\n900,z\n', "'1,200' could mark thousands or decimals"),
    "thousands points": ("a;y\n1.200;x\n900;z\n", "'1.200' could mark thousands or decimals"),
    "both marks": ("a;b;y\n1.200;2,5;x\n", "'1.200'"),
    "point, then comma": ('a,y\n1.5,x\n"1,200",z\n', "row 2 .*one decimal mark"),
    "open quote": ('a,y\n1,"x\n2,z\n', "line 2: check the quotes"),
    "no header": ("1.5,2,0\n3,4,1\n", "--no-header"),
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
    monkeypatch.setattr(_csv, "_BLOCK_BYTES", 200)
    text = "a;y\n" + "1;0\n" * 300 + "2,5;1\n" + "300;0\n" * 30 + "-1;1\nTRUE;0\n"
    assert load(tmp_path, text).X.ravel().tolist() == [1] * 300 + [2.5] + [300] * 30 + [-1, 1]
    with pytest.raises(ValueError, match=r"row 334 \(line 335\).*one decimal mark"):
        load(tmp_path, text + "1.5;0\n")


def test_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "MAX_LINE_CHARACTERS", 10)
    with pytest.raises(ValueError, match="limit of 10 characters"):
        load(tmp_path, CLEAN)


HEADLESS = {
    "numbers and a label": "0,a\n1,b\n2,a\n",
    "a label that stands once": "0.5,3,c\n1,2,b\n2,2,a\n",
    "zeros and ones": "0,1\n1,0\n2,1\n",
    "text alone": "p,a\nq,b\np,a\n",
    "a blank at the top": "?,a\n1,b\n2,a\n",
    "vectors": '"[1, 2]",a\n"[3, 4]",b\n"[5, 6]",a\n',
}


@pytest.mark.parametrize("text", HEADLESS.values(), ids=HEADLESS)
def test_a_first_row_of_data_is_no_header(tmp_path, text):
    rows = list(csv.reader(text.splitlines()))
    with pytest.raises(ValueError, match=r"line 1: .*--no-header"):
        load(tmp_path, text, label=rows[0][-1])
    data = load(tmp_path, "\ufeff" + text, header=False, label=str(len(rows[0])))
    assert list(map(str, data.y)) == [row[-1] for row in rows]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ("2019,2020,kind", {"label": "kind"}),
        ("7,3,label", {}),
        ("0,1,2", {"label": "2"}),
        ("7,3,kind", {"label": "kind", "header": True}),
    ],
)
def test_numbers_as_names(tmp_path, names, options):
    data = load(
        tmp_path, f"{names}\n0.5,1,a\n2,3,b\n".replace(",a", ",0").replace(",b", ",1"), **options
    )
    assert data.X.tolist() == [[0.5, 1], [2, 3]]
    (path := tmp_path / "new.csv").write_text(names.rpartition(",")[0] + "\n4,5\n")
    assert next(read_blocks(path, data.schema, with_labels=False)).X.tolist() == [[4, 5]]


def test_a_model_of_a_file_without_a_header_reads_others_so(tmp_path):
    schema = load(tmp_path, "a,0,1\nb,2,3\n", header=False, label="1").schema
    for text in "2,3\n4,5\n", "?,2,3\n?,4,5\n":
        (path := tmp_path / "new.csv").write_text(text)
        assert next(read_blocks(path, schema, with_labels=False)).X.tolist() == [[2, 3], [4, 5]]


def test_without_a_header_the_width_shows_which_columns_there_are(tmp_path):
    schema = load(tmp_path, "a,1,5,7\nb,3,,8\n", header=False, label="1", ignore="4").schema
    path = tmp_path / "new.csv"
    for text in "b,4,,9", "4,,9", "4,":
        path.write_text(text)
        assert next(read_blocks(path, schema, with_labels=False)).X.tolist() == [[4, 5, 1]]
    path.write_text("0,b,4,,9")
    with pytest.raises(ValueError, match="5 columns; expected 4 or 3 or 2"):
        next(read_blocks(path, schema, with_labels=False))


def test_only_features_decide_the_decimal_mark(tmp_path):
    with pytest.raises(ValueError, match="could mark thousands"):
        load(tmp_path, "price;day;y\n1.200;01.02;a\n950;04.02;b\n", ignore="day")


@pytest.mark.parametrize("text", ["petal length\n0.5\n1\n", "petal length\n0,5\n1\n"])
def test_a_single_column(tmp_path, text):
    (path := tmp_path / "t.csv").write_text(text)
    (block,) = read_blocks(path, Schema(1, ("petal length",)), with_labels=False)
    assert block.X.tolist() == [[0.5], [1]]


def test_a_given_separator(tmp_path):
    data = load(tmp_path, "a,b:y\n1,5:p,q\n2,5:r,s\n", separator=":")
    assert (data.X.tolist(), data.y.tolist()) == ([[1.5], [2.5]], ["p,q", "r,s"])
    with pytest.raises(ValueError, match="one ASCII character"):
        load(tmp_path, CLEAN, separator="::")


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("x\ty\n0\t{0}\n1\t{0}\n", "a,b,c,d"),
        ('x,y\n0,"{0}"\n1,"{0}"\n', "\n".join(["a;b;c"] * 200)),
        ("x,y\n0,{0}\n1,{0}\n", 'a 5" nail'),
        ("y,x\n{0},0\n{0},1\n", "x^2"),  # the first bytes of zlib's format
    ],
    ids=["commas", "lines", "stray quote", "zlib"],
)
@pytest.mark.parametrize("size", [8, 2**22])
def test_marks_within_cells(tmp_path, monkeypatch, text, cell, size):
    monkeypatch.setattr(_csv, "_BLOCK_BYTES", size)
    data = load(tmp_path, text.format(cell))
    assert (data.X.tolist(), data.y.tolist()) == ([[0], [1]], [cell] * 2)


def test_savetxt(tmp_path):
    np.savetxt(tmp_path / "t.txt", [[0, 0.5], [1, 2]], header="label x")
    data = load_dataset(tmp_path / "t.txt")
    assert (data.X.tolist(), data.y.tolist(), data.schema.label) == ([[0.5], [2]], [0, 1], "label")


def test_words_that_come_late_leave_earlier_cells_as_written(tmp_path, monkeypatch):
    monkeypatch.setattr(_csv, "_BLOCK_BYTES", 50)
    data = load(tmp_path, "a,b,y\n" + "01,1,0\n" * 30 + "p,?,1\n" * 30)
    assert data.schema.feature_names == ("a=01", "a=p", "b", "b is missing")
    assert data.X.tolist() == [[1, 0, 1, 0]] * 30 + [[0, 1, 1, 1]] * 30


@given(
    blank=st.lists(st.booleans(), min_size=1, max_size=30),
    size=st.integers(8, 60),
    rows=st.integers(1, 9),
)
def test_blank_rows_keep_their_places_in_any_blocks(tmp_path_factory, blank, size, rows):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    lines = ["," if gap else f"{i},p" for i, gap in enumerate([*blank, False])]
    path.write_text("\n".join(["a,b", *lines, ",", ""]))
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(_csv, "_BLOCK_BYTES", size)
        blocks = list(read_blocks(path, Schema(1, ("a",)), with_labels=False, rows=rows))
    found = np.concatenate([np.insert(b.X[:, 0], b.blank_rows, -1) for b in blocks])
    assert found.tolist() == [-1 if gap else i for i, gap in enumerate([*blank, False])]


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
