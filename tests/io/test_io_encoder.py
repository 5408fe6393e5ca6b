"""Blanks, categories and identifiers, in files and frames alike. Nothing here compiles."""

import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import passengers, table_pipeline

import jsoftmax as js
from jsoftmax.io._tables import encoder, frames

TRAIN, NEW = passengers(200, seed=0), passengers(50, seed=1).drop(columns="Survived")
FEATURES = TRAIN.drop(columns="Survived")
FRAMES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars, with NA as text": lambda f: pl.read_csv(
        io.StringIO(f.to_csv(na_rep="NA", index=False))
    ),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def learn(frame):
    return frames.learn_frame(frame, np.ones(len(frame), bool), js.io.ProcessGroup())


def load(folder, text, **options):
    (folder / "t.csv").write_text(text)
    return js.load_dataset(folder / "t.csv", **options)


def assert_as_scikit_learn(schema, X, X_new):
    pipeline = table_pipeline().fit(TRAIN)
    names = [name.replace("_nan", " is missing") for name in pipeline.get_feature_names_out()]
    names = ["Age is missing" if "indicator" in name else name.replace("_", "=") for name in names]
    order = [names.index(name) for name in schema.feature_names]
    assert sorted(order) == list(range(len(names)))
    np.testing.assert_allclose(X, pipeline.transform(TRAIN)[:, order], rtol=1e-14)
    np.testing.assert_allclose(X_new, pipeline.transform(NEW)[:, order], rtol=1e-14)
    assert schema.left_out == {"Name": "identifier", "Boarded": "date"}
    assert schema.counters == ("PassengerId",)


@pytest.mark.parametrize("missing", ["", "NA", "NaN", "null", "?", "parquet"])
def test_files(tmp_path, missing):
    for name, frame in ("train", TRAIN), ("new", NEW):
        if missing == "parquet":
            frame.to_parquet(tmp_path / name)
        else:
            frame.to_csv(tmp_path / name, na_rep=missing)
    data = js.load_dataset(tmp_path / "train", label="Survived")
    (block,) = js.read_blocks(tmp_path / "new", data.schema, with_labels=False)
    assert_as_scikit_learn(data.schema, data.X, block.X)


@pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
def test_frames(convert):
    X, schema = learn(convert(FEATURES))
    assert_as_scikit_learn(schema, X, frames.encode_frame(convert(NEW.iloc[:, ::-1]), schema))
    assert frames.encode_frame(convert(NEW[:0]), schema).shape == (0, schema.n_features)


def test_notes():
    assert learn(FEATURES)[1].notes[:2] == [
        "one-hot encoded: 'Sex' (2), 'Embarked' (4)",
        f"blanks filled with the mean, and given an indicator: 'Age' ({TRAIN.Age.isna().sum()})",
    ]
    name, date, counter = learn(FEATURES)[1].notes[2:]
    assert "'Name'" in name and "'Boarded'" in date and "--categorical" in name
    assert "'PassengerId'" in counter and "--ignore" in counter


def test_a_categorical_type_brings_any_column_in():
    kinds = dict.fromkeys(["Name", "Boarded", "Pclass"], "category")
    schema = learn(FEATURES.astype(kinds))[1]
    assert [len(schema.categories[c]) for c in kinds] == [TRAIN[c].nunique() for c in kinds]


def test_what_training_never_met_is_counted():
    _, schema = learn(pd.DataFrame({"x": [1.0, 2.0], "c": ["p", "q"]}))
    new = pd.DataFrame({"x": [None, 5, None], "c": ["r", None, "q"]})
    with pytest.warns(UserWarning) as caught:
        X = frames.encode_frame(new, schema)
    assert X.tolist() == [[1.5, 0, 0], [5, 0, 0], [1.5, 0, 1]]
    assert [str(w.message).rpartition(": ")[2] for w in caught] == ["2 in 'x'", "2 in 'c'"]
    with pytest.raises(ValueError, match=r"row 0, column 'x': the value is missing"):
        frames.encode_frame(new, replace(schema, means={}))


def test_categories_match_by_value(tmp_path):
    schema = load(tmp_path, "c,b,y\n1,TRUE,0\n2,FALSE,1\n,TRUE,1\n", categorical="c,b").schema
    new = pd.DataFrame({"c": [2.0, np.nan], "b": [True, False]})
    assert frames.encode_frame(new, schema).tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 1, 0]]


@pytest.mark.parametrize(
    "cells",
    [
        [*range(99), "12 kg"],
        [*[0, 1] * 48, "-", "--", "x", "12 kg"][::-1],
        ["12 kg", *[0.5, 1, 2, "."] * 10],
        ["12 kg"] * 40 + [i / 7 for i in range(60)],
    ],
)
def test_a_few_words_among_numbers(cells):
    row = cells.index("12 kg")
    with pytest.raises(ValueError, match=f"row {row}, column 'x': '12 kg' is not a number"):
        learn(pd.DataFrame({"x": cells}))


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["2", "3", "4", "5more"] * 10, None),
        ([*map(str, range(37)), *(f"PC {i}" for i in range(13))] * 2, None),
        (["1.2.10", "1.3.10"] * 10, None),
        ([f"{i:x}-z" for i in range(40)], "identifier"),
        (["1/2/2024", "13/2/2024", None] * 10, "date"),
        (["Jan 4, 2024 10:30", "4 March 2024"] * 10, "date"),
        (pd.to_timedelta([1, 2] * 10, "D"), "date"),
        ([None] * 20, "empty"),
        ([np.nan] * 20, "empty"),
    ],
)
def test_kinds_of_column(cells, reason):
    X, schema = learn(pd.DataFrame({"x": 0.5, "c": cells}))
    assert schema.left_out.get("c") == reason
    assert X.shape[1] == schema.n_features == 1 + (0 if reason else len(set(cells)))


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
def test_vectors_in_a_frame(convert):
    X, schema = learn(convert(pd.DataFrame({"e": list(np.eye(2)), "c": ["p", "p"]})))
    assert (X.tolist(), schema.feature_names) == ([[1, 0, 1], [0, 1, 1]], ("e[0]", "e[1]", "c=p"))


def test_arrows_index_is_no_feature_and_its_dictionaries_are_categories():
    table = pa.table(pd.DataFrame({"c": pd.Categorical([5, 6, 5])}, index=[7, 1, 3]))
    assert learn(table)[1].feature_names == ("c=5", "c=6")


def test_a_frame_of_numbers_is_not_copied():
    values = np.ones((3, 2), np.float32)
    X, _ = learn(pd.DataFrame(values, copy=False))
    assert X.dtype == np.float32 and np.shares_memory(X, values)


def test_many_categories_are_sparse(tmp_path):
    codes = np.arange(3000) % 1000
    frame = pd.DataFrame({"c": [f"c{i:03}" for i in codes], "x": np.where(codes, codes, np.nan)})
    data = load(tmp_path, frame.assign(y=1).to_csv())
    expected = np.column_stack([np.eye(1000)[codes], frame.x.fillna(500), frame.x.isna()])
    assert data.X.format == "csr" and data.X.nnz == 6003
    np.testing.assert_array_equal(data.X.toarray(), expected)


@pytest.mark.parametrize("word", ["NA", "nan", "?"])
def test_missing_labels(tmp_path, word):
    text = f"x,c,y\n0,p,1\n9,q,{word}\n9,q,\n2,p,0\n,p,0\n"
    with pytest.warns(UserWarning, match="left out 2 rows without a label.*--not-missing"):
        data = load(tmp_path, text)
    assert (data.X.tolist(), data.y.tolist()) == ([[0, 0, 1], [2, 0, 1], [1, 1, 1]], [1, 0, 0])
    assert (data.schema.unlabelled, data.unlabelled_rows) == (2, (1, 2))
    data = load(tmp_path, text, not_missing=[word])
    assert data.y.tolist() == ["1", word, "0", "0"]
    with pytest.warns(UserWarning, match="left out 1 row without a label$"):
        assert load(tmp_path, text, schema=data.schema).y.tolist() == data.y.tolist()


def test_an_error_counts_the_rows_that_were_left_out(tmp_path):
    with pytest.raises(ValueError, match=r"row 3 \(line 4\), column 'x': the value is infinite"):
        load(tmp_path, "x,y\n0,a\n1,\ninf,b\n")


@given(
    numbers=st.lists(st.none() | st.integers(-9, 9), min_size=8, max_size=8),
    words=st.lists(st.sampled_from([None, "p", "q", "r"]), min_size=8, max_size=8),
    cut=st.integers(1, 7),
)
def test_hosts_learn_what_one_process_would(numbers, words, cut):
    frame = pd.DataFrame({"k": 0.5, "x": np.array(numbers, float), "c": words})
    own = [learn(part)[1] for part in (frame[:cut], frame[cut:])]
    texts = [encoder.json.dumps(schema.to_dict()) for schema in own]
    hosts = SimpleNamespace(gather=lambda _: texts, agree=lambda **_: None)
    joint, expected = encoder.pooled(own[1], hosts), learn(frame)[1]
    assert joint.means == pytest.approx(expected.means)
    assert {*joint.columns} == {*expected.columns}
    assert replace(joint, means={}, columns=None) == replace(expected, means={}, columns=None)
