"""Columns, schemas and blocks, for CSV and Parquet alike."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jsoftmax.io import SAMPLE, Schema, load_dataset, read_blocks

FRAME = pd.DataFrame(
    {
        "id": ["p", "q", "r"],
        "time": [1700000000.25, 1700000001.5, 1700000003.0],
        "colour": ["red", "blue", "red"],
        "w": [1, 0, 2],
        "member": [True, False, True],
        "kind": ["007", "1", "1"],
    }
)
OPTIONS = {"label": "kind", "weight": "w", "ignore": ["id"], "categorical": ["colour"]}
X = [[1700000000.25, 0, 1, 1], [1700000001.5, 1, 0, 0], [1700000003.0, 0, 1, 1]]
PIXELS = np.arange(0, 252, 14).reshape(2, 9)


@pytest.fixture(params=["csv", "parquet"])
def save(request, tmp_path):
    def save(frame, name="t"):
        path = tmp_path / f"{name}.{request.param}"
        getattr(pd.DataFrame(frame), f"to_{request.param}")(path, index=True)
        return path

    return save


@pytest.fixture
def schema(save):
    return Schema.from_dict(load_dataset(save(FRAME, "train"), **OPTIONS).schema.to_dict())


def test_column_options(save):
    data = load_dataset(save(FRAME), **OPTIONS)
    assert data.X.tolist() == X
    assert data.y.tolist() == ["007", "1", "1"]
    assert data.sample_weight.tolist() == [1, 0, 2]
    assert data.schema.feature_names == ("time", "colour=blue", "colour=red", "member")
    assert data.X_test is None


def test_test_split_is_matched_by_name(save):
    other = FRAME.iloc[2:, ::-1].rename(columns=str.upper).assign(extra="x")
    data = load_dataset(save(FRAME), test=save(other, "test"), **OPTIONS)
    assert data.X_test.tolist() == X[2:]
    assert data.y_test.tolist() == ["1"]
    assert data.sample_weight_test.tolist() == [2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": None}, "--label.*'id', 'time'"),
        ({"label": "knd"}, "no column is named 'knd'"),
        ({"ignore": ["id", "kind"]}, "'kind' can be only one of"),
        ({"ignore": ["id", "time", "colour", "member"], "categorical": ()}, "no columns are left"),
        ({"labels": "y.npy"}, "--labels"),
    ],
)
def test_bad_options(save, change, message):
    with pytest.raises(ValueError, match=message):
        load_dataset(save(FRAME), **OPTIONS | change)


def test_two_possible_labels(save):
    path = save({"x": [1], "y": [2], "Class": ["a"]})
    with pytest.raises(ValueError, match="'Class', 'y'"):
        load_dataset(path)
    assert load_dataset(path, label="class").X.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["10", "-3", str(2**40)], [10, -3, 2**40]),
        *[([text, "5"], [text, "5"]) for text in ("007", "+1", "-0", "1.0", str(2**63))],
        ([True, False], ["True", "False"]),
    ],
)
def test_labels_as_written(save, written, expected):
    assert load_dataset(save({"a": 1.5, "y": written})).y.tolist() == expected


@pytest.mark.parametrize("twins", [["Red", "red"], ["1", "1.0"]])
def test_near_twins_are_reported(save, twins):
    with pytest.warns(UserWarning, match="count as different"):
        assert load_dataset(save({"a": 1, "y": twins})).y.tolist() == twins


def test_text_label_against_integer_training_labels(save):
    with pytest.raises(ValueError, match=r"row 2.*'y': label 'x' is not an integer"):
        load_dataset(save({"a": 1, "y": [1, 2]}), test=save({"a": 1, "y": ["1", "x"]}, "test"))


def test_lists_of_columns(save):
    path = save({"a": 1, "b": 2, "a,b": 3, "c": 4, "d": 5, "y": [0, 1]})
    assert load_dataset(path, ignore="a,b").schema.columns == ("a", "b", "c", "d")
    assert load_dataset(path, ignore=["c, d", "a"]).schema.columns == ("b", "a,b")


def test_blocks(save, schema):
    blocks = list(read_blocks(save(FRAME), schema, with_labels=True, rows=2))
    assert [block.X.tolist() for block in blocks] == [X[:2], X[2:]]
    assert [block.y.tolist() for block in blocks] == [["007", "1"], ["1"]]
    assert [block.sample_weight.tolist() for block in blocks] == [[1, 0], [2]]
    (block,) = read_blocks(save(FRAME.drop(columns=["kind", "w"])), schema, with_labels=False)
    assert (block.X.tolist(), block.y.size) == (X, 0)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop(columns="time"), "no column is named 'time'"),
        (FRAME.drop(columns="kind"), "--label"),
        (FRAME.assign(time=["1", "2", "3 pm"]), "row 3.*'time': '3 pm' is not a number"),
        (FRAME.assign(w=[1, 2, None]), "row 3.*'w': the weight is missing"),
        (FRAME[:0], "no rows"),
    ],
)
def test_files_that_do_not_fit_the_schema(save, schema, frame, message):
    with pytest.raises(ValueError, match=message):
        list(read_blocks(save(frame), schema, with_labels=True, rows=2))


def test_schema_without_names(save):
    path = save({"a": [1], "label": ["x"], "b": [2]})
    assert next(read_blocks(path, Schema(2), with_labels=False)).X.tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="2 features; expected 3"):
        load_dataset(path, schema=Schema(3))


def test_blocks_bound_memory(save, monkeypatch):
    monkeypatch.setattr("jsoftmax.io._tables.csv._BLOCK_BYTES", 2**14)
    path = save({"a": np.arange(30_000.0), "y": 1})
    schema = Schema(1, ("a",))
    load_dataset(path)  # so that imports are not counted
    tracemalloc.start()
    total = sum(block.X.sum() for block in read_blocks(path, schema, with_labels=False, rows=300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 29_999 * 15_000
    assert peak < 500_000


@pytest.mark.parametrize(
    "names",
    [
        [f"pixel{i}" for i in range(9)],
        [f"Pixel{i}" for i in range(1, 10)],
        [f"{r}x{c}" for r in (1, 2, 3) for c in (1, 2, 3)],
    ],
)
def test_kaggle_layouts(save, names):
    frame = pd.DataFrame(PIXELS, columns=names).iloc[:, ::-1]
    data = load_dataset(save(frame.assign(label=[4, 2])))
    np.testing.assert_array_equal(data.X, np.float32(PIXELS / 255), strict=True)
    assert data.schema.image_shape == (3, 3)
    unlabelled = save(pd.DataFrame(PIXELS).add_prefix("pixel").assign(id="x"), "test")
    for schema in (data.schema, Schema(9), Schema(9, pixel_scale=255, image_shape=(3, 3))):
        (block,) = read_blocks(unlabelled, schema, with_labels=False)
        np.testing.assert_array_equal(block.X, data.X)


def test_pixels_are_never_scaled_twice_or_not_at_all(save):
    raw = save(pd.DataFrame(PIXELS).add_prefix("pixel").assign(y=1), "raw")
    scaled = save(pd.DataFrame(PIXELS / 255).add_prefix("pixel").assign(y=1), "scaled")
    np.testing.assert_array_equal(load_dataset(scaled).X, PIXELS / 255)
    with pytest.raises(ValueError, match="scaled already"):
        load_dataset(raw, test=scaled)
    with pytest.raises(ValueError, match="images of bytes"):
        load_dataset(scaled, test=raw)


def test_model_of_a_pixel_table_reads_idx(save):
    path = save(pd.DataFrame(np.full((1, 784), 9)).add_prefix("pixel").assign(label=1))
    data = load_dataset(path, test=SAMPLE)
    np.testing.assert_array_equal(data.X_test, load_dataset(SAMPLE).X_test)


@pytest.mark.parametrize("name", ["t[1]", "t*", "t?", 'it\'s "t"', "{t1,t2}"])
def test_odd_file_names_read_exactly_that_file(save, name):
    save({"a": [1], "y": [1]}, "t1")
    assert load_dataset(save({"a": [2], "y": [1]}, name)).X.tolist() == [[2]]


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 2)])
def test_embedding_column(tmp_path, dtype):
    vectors = pl.Series([[0.5, 1.0], [2.0, -3.0]], dtype=dtype)
    frame = pl.DataFrame({"c": [7, 5], "e": vectors, "n": [8, 9], "label": ["a", "b"]})
    (folder := tmp_path / "part=1").mkdir()
    frame.write_parquet(path := folder / "e.parquet")
    data = load_dataset(path, categorical="c")
    assert data.X.tolist() == [[0, 1, 0.5, 1, 8], [1, 0, 2, -3, 9]]
    assert data.schema.feature_names == ("c=5", "c=7", "e[0]", "e[1]", "n")
    blocks = read_blocks(path, data.schema, with_labels=False, rows=1)
    np.testing.assert_array_equal(np.vstack([block.X for block in blocks]), data.X)
    with pytest.raises(ValueError, match="2 numbers per row; expected 3"):
        load_dataset(path, schema=Schema(3, ("e",), widths={"e": 3}))


@pytest.mark.parametrize(
    ("vector", "message"), [([1.0], "has 1 numbers"), (None, "has 0"), ([1.0, None], "missing")]
)
def test_bad_embeddings(tmp_path, vector, message):
    pl.DataFrame({"e": [[1.0, 2.0], vector], "y": [0, 1]}).write_parquet(tmp_path / "e.parquet")
    with pytest.raises(ValueError, match=f"row 2, column 'e': .*{message}"):
        load_dataset(tmp_path / "e.parquet")


@pytest.mark.parametrize(
    "form",
    [
        "[{}, {}]",
        "[{} {}]",
        "[ {}\n  {} ]",
        "{{{},{}}}",
        "({}, {})",
        "[np.float32({}), np.float32({})]",
        "tensor([{}, {}], device='cuda:0')",
    ],
)
def test_vectors_as_text(save, form):
    path = save({"e": [form.format(0.5, "1e-3"), form.format(-2, "3.")], "y": [0, 1]})
    data = load_dataset(path, test=path)
    assert data.X.tolist() == data.X_test.tolist() == [[0.5, 0.001], [-2, 3]]
    assert data.schema.feature_names == ("e[0]", "e[1]")


def test_vectors_that_numpy_has_shortened_are_refused(save):
    with pytest.raises(ValueError, match=r"row 1.*'e': a number of the vector is missing"):
        load_dataset(save({"e": [str(np.arange(2000.0))] * 2, "y": [0, 1]}))


def test_intervals_are_categories(save):
    data = load_dataset(save({"e": ["(0, 10]", "(10, 20]", "[1-2]"], "y": 1}))
    assert len(data.schema.categories["e"]) == 3


def test_vectors_of_spark(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [5.0]}
    zero = {"type": 0, "size": 3, "indices": [], "values": []}
    pl.DataFrame({"v": [dense, dense], "y": 0}).write_parquet(path := tmp_path / "t.parquet")
    assert load_dataset(path).X.tolist() == [[1, 2, 3]] * 2
    pl.DataFrame({"n": 7, "v": [sparse, dense, zero], "y": 0}).write_parquet(path)
    assert load_dataset(path).X.toarray().tolist() == [[7, 0, 0, 5], [7, 1, 2, 3], [7, 0, 0, 0]]


def test_times_with_a_zone_are_in_utc(tmp_path):
    times = pd.to_datetime(["2024-03-01 10:00:00.0", "2024-03-01 10:00:00.5"])
    frame = pd.DataFrame({"t": times.tz_localize("Asia/Tokyo"), "y": [0, 1]})
    frame.to_parquet(path := tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    data = load_dataset(path, test=tmp_path / "t.csv", categorical="t")
    assert data.schema.categories["t"] == ("2024-03-01 01:00:00+00", "2024-03-01 01:00:00.5+00")
    assert data.X_test.tolist() == [[1, 0], [0, 1]]


def test_a_folder_of_parts(save, tmp_path):
    for i in range(12):
        save({"a": [i] * (i != 3), "y": [i % 2] * (i != 3)}, f"part-{i}")
    (tmp_path / "_SUCCESS").touch()
    assert load_dataset(tmp_path).X.ravel().tolist() == [0, 1, 2, *range(4, 12)]
    save({"a": [1, np.inf], "y": 1}, "part-5")
    with pytest.raises(ValueError, match=r"part-5.*row 2.*infinite"):
        load_dataset(tmp_path)
    save({"b": [1], "y": 1}, "part-5")
    with pytest.raises(ValueError, match=r"part-5.* has the columns .*'b'"):
        load_dataset(tmp_path)


def test_arrow_extension_types(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2))
    pq.write_table(pa.table({"e": tensors, "y": [0, 1]}), tmp_path / "t.parquet")
    assert load_dataset(tmp_path).X.tolist() == [[1, 0], [0, 1]]


def test_parts_of_two_splits(save, tmp_path):
    for i, name in enumerate(
        ["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"]
    ):
        save({"a": [i], "y": 1}, f"sst_2_{name}")
    data = load_dataset(tmp_path)
    assert (data.X.tolist(), data.X_test.tolist()) == ([[0], [1]], [[2]])


@pytest.mark.parametrize("labels", [{}, {"y": None}])
def test_a_competitions_folder(save, tmp_path, labels):
    save({"a": [0, 1], "y": [0, 1]}, "train"), save({"id": [1]}, "sample_submission")
    test = save({"a": [5], **labels}, "test")
    data = load_dataset(tmp_path)
    assert (data.y.tolist(), data.X_test) == ([0, 1], None)
    assert next(read_blocks(tmp_path, data.schema, with_labels=False)).X.tolist() == [[5]]
    with pytest.raises(ValueError, match="label"):
        load_dataset(tmp_path, test=test)


@pytest.mark.parametrize("index", [False, True, "id"])
@pytest.mark.parametrize("name", [None, "iris type", "label"])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("y", [[0, 1, 0], ["a", "b, c", "a"], ["type 1", "type 2", "type 1"]])
def test_labels_that_pandas_wrote(tmp_path, index, name, header, y):
    np.save(tmp_path / "X.npy", np.eye(3))
    labels = pd.Series(y, name=name).rename_axis("id" if index == "id" else None)
    labels.to_csv(tmp_path / "y.csv", index=bool(index), header=header)
    assert load_dataset(tmp_path / "X.npy").y.tolist() == y


def test_cut_off_parquet(tmp_path):
    (tmp_path / "t.parquet").write_bytes(FRAME.to_parquet()[:-20])
    with pytest.raises(ValueError, match=r"\A.*t\.parquet: cannot be read.*\Z"):
        load_dataset(tmp_path / "t.parquet")


@pytest.mark.parametrize("n", [6000, 6001])
def test_parquet_keeps_its_order_across_chunks(monkeypatch, tmp_path, n):
    monkeypatch.setattr("jsoftmax.io._tables.parquet._CHUNK_CELLS", 3999)
    path = tmp_path / "a.parquet"
    pd.DataFrame({"a": np.arange(n), "label": -np.arange(n)}).to_parquet(path, row_group_size=700)
    data = load_dataset(path)
    for blocks in [data], list(read_blocks(path, data.schema, with_labels=True, rows=300)):
        np.testing.assert_array_equal(np.vstack([b.X for b in blocks])[:, 0], np.arange(n))
        np.testing.assert_array_equal(np.hstack([b.y for b in blocks]), -np.arange(n))
    assert {len(block.y) for block in blocks[:-1]} == {300}
