import bz2
import gzip
import lzma
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from jsoftmax.io import Schema, _load, load_dataset, read_blocks

TEXT = "1 1:0.5 3:2\n-1\n1 2:-30\n"
X = [[0, 0.5, 0, 2], [0, 0, 0, 0], [0, 0, -30, 0]]
Y = [1, -1, 1]


@pytest.fixture(autouse=True)
def in_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def write(text, name="a.svm"):
    Path(name).write_bytes(text.encode())
    return name


def assert_sample(data):
    assert type(data.X) is sparse.csr_array and data.X.has_canonical_format
    assert data.X.toarray().tolist() == X
    np.testing.assert_array_equal(data.y, np.int64(Y), strict=True)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.just(0) | st.floats(-1e9, 1e9)),
    st.booleans(),
    st.integers(1, 4),
)
def test_svmlight_agrees_with_scikit_learn(tmp_path_factory, dense, zero_based, rows):
    path = str(tmp_path_factory.mktemp("svmlight") / "a")
    dense[-1, 0] = 1
    dump_svmlight_file(dense, np.arange(len(dense)) - 2, path, zero_based=zero_based, comment="c")
    expected, y = load_svmlight_file(path, zero_based=True)
    data = load_dataset(path)
    for blocks in [data], list(read_blocks(path, data.schema, with_labels=True, rows=rows)):
        found = sparse.vstack([block.X for block in blocks])
        np.testing.assert_array_equal(found.toarray(), expected.toarray(), strict=True)
        np.testing.assert_array_equal(np.hstack([block.y for block in blocks]), y)
    assert [len(block.y) for block in blocks] == [
        len(y[i : i + rows]) for i in range(0, len(y), rows)
    ]


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        "\ufeff" + TEXT.replace(" ", "\t").strip(),
        TEXT.replace(" ", "\xa0"),
        "# 9:9\n\n+1  3:2. 1:.5 # 7:1\n -1.0 \n\n1e0 2:-3E+1#x\n",
        "1 qid:7 1:0.5 3:2\n-1 qid:7\n1 qid:8 2:-30\n",
    ],
)
def test_ways_to_write_svmlight(text):
    assert_sample(load_dataset(write(text, "a.txt")))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed(module):
    packed = module.compress(TEXT.encode())
    Path("a").write_bytes(packed)
    assert_sample(load_dataset("a"))
    Path("a").write_bytes(packed[:14] + bytes(20) + packed[34:])
    with pytest.raises(ValueError, match=r"damaged|cut off"):
        load_dataset("a")


@pytest.mark.parametrize(
    "line",
    [
        *(f"1 1:1 {token}" for token in ("2", "2:", ":2", "-2:1", "2.5:1", "2:1:3", "2:1,5")),
        *(f"1 1:1 {token}" for token in ("2:nan", "2:1e999", "qid:1", "268435456:1", "01:3")),
        *("1 5:1 2:1 5:2", "1 " + "9" * 30 + ":1", "1 qid:x", "cat", "1,2", "3:1", "1e16"),
    ],
)
def test_malformed_line(line):
    with pytest.raises(ValueError) as error:
        load_dataset(write(f"# c\n0\n\n{line}\n1 1:1\n"))
    assert str(error.value).startswith(f"a.svm, line 4: {line.split()[-1]!r} ")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("# c\n", {}, "no rows"),
        ("1\n2\n", {}, "no line has"),
        (TEXT, {"labels": "y"}, "--labels"),
        (TEXT, {"weight": "w"}, "--weight"),
        ("1 1:1\n1.5\n", {"schema": Schema(1, integer_labels=True)}, "line 2: '1.5' is not an int"),
    ],
)
def test_unusable_svmlight(text, options, message):
    with pytest.raises(ValueError, match=message):
        load_dataset(write(text), **options)


def test_labels_that_are_not_integers():
    write("+1 1:1\n0.5\n")
    assert load_dataset("a.svm").y.tolist() == [1, 0.5]
    assert load_dataset("a.svm", schema=Schema(1, integer_labels=False)).y.tolist() == ["+1", "0.5"]


@pytest.mark.parametrize(
    ("text", "row"), [("1 0:7 4:1 90:1", [7, 0, 0, 0]), ("1 1:7", [0, 7, 0, 0]), ("1", [0] * 4)]
)
def test_test_split_has_the_training_width(text, row):
    write(TEXT, "train.libsvm")
    write(text, "test.libsvm")
    assert load_dataset(".").X_test.toarray().tolist() == [row]


def test_schema_of_dense_data():
    images = Schema(4, pixel_scale=255, image_shape=(2, 2))
    assert load_dataset(write("1 4:255"), schema=images).X.toarray().tolist() == [[0, 0, 0, 1]]
    assert load_dataset(write("1"), schema=images).X.nnz == 0
    with pytest.warns(UserWarning, match="past the 4 features are dropped"):
        assert load_dataset(write("1 4:255"), schema=images, first_index=0).X.nnz == 0


@pytest.mark.parametrize(
    ("text", "first_index", "expected"),
    [
        ("0 1:5\n1 qid:0 03:7 # 0:1", None, [[5, 0, 0], [0, 0, 7]]),
        ("0 1:5\n3 qid:3 0:7", None, [[0, 5, 0], [7, 0, 0]]),
        ("0 1:5\n1 2:7", 0, [[0, 5, 0], [0, 0, 7]]),
        ("0 1:5\n1 2:7", 1, [[5, 0, 0], [0, 7, 0]]),
    ],
)
def test_the_width_shows_where_indices_start(text, first_index, expected):
    np.savez("train", X=np.eye(3), y=[0, 1, 3])
    data = load_dataset("train.npz", test=write(text), first_index=first_index)
    assert data.X_test.toarray().tolist() == expected
    blocks = read_blocks("a.svm", Schema(3), with_labels=False, rows=1, first_index=first_index)
    assert [block.X.toarray()[0].tolist() for block in blocks] == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0 1:5\n1 2:7", {}, "from 0 or from 1.*--first-index"),
        ("0 0:5\n1 3:7", {}, "line 2: '3:7' is outside the indices 0 to 2"),
        ("0 3:5\n1 0:7", {}, "line 2: '0:7' is outside the indices 1 to 3"),
        ("0 0:5", {"first_index": 1}, "'0:5' is outside"),
        ("0 0:5", {"first_index": 2}, "must be 0 or 1"),
        ("0 1:5", {"first_index": 1, "schema": Schema(3, svmlight=True)}, "always column j"),
    ],
)
def test_indices_that_do_not_fit_the_width(text, options, message):
    with pytest.raises(ValueError, match=message):
        load_dataset(write(text), **{"schema": Schema(3)} | options)


def test_a_stored_schema_of_svmlight_never_shifts_a_file():
    fields = load_dataset(write(TEXT)).schema.to_dict()
    for stored in fields, {key: value for key, value in fields.items() if key != "svmlight"}:
        data = load_dataset(write("1 1:5 4:7"), schema=Schema.from_dict(stored))
        assert data.X.toarray().tolist() == [[0, 5, 0, 0]]


@pytest.mark.parametrize("name", ["a.svm", "a.npz"])
def test_default_blocks_follow_the_non_zeros(monkeypatch, name):
    monkeypatch.setattr(_load, "BLOCK_CELLS", 100)
    write("1 0:1 9999999:1\n" * 120)
    data = load_dataset("a.svm")
    sparse.save_npz("a.npz", data.X)
    blocks = read_blocks(name, data.schema, with_labels=False)
    assert [block.X.shape for block in blocks] == [(50, 10**7), (50, 10**7), (20, 10**7)]


def test_labels_and_width_are_those_of_the_whole_file():
    data = load_dataset(write("1 0:1\n" * 70_000 + "0.5 2:3\n"))
    assert data.X.sum(axis=0).tolist() == [70_000, 0, 3]
    assert data.y[-2:].tolist() == [1, 0.5]


@pytest.mark.parametrize(
    "kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.coo_matrix]
)
def test_sparse_npz(kind):
    sparse.save_npz("X_train", kind(np.array(X)))
    with pytest.raises(FileNotFoundError, match="--labels"):
        load_dataset("X_train.npz")
    write("label\n1\n-1\n1\n", "y_train.csv")
    assert_sample(load_dataset("."))
    np.save("other", Y)
    assert_sample(load_dataset("X_train.npz", labels="other.npy"))
    blocks = read_blocks("X_train.npz", Schema(4), with_labels=True, rows=2)
    assert [(b.X.toarray().tolist(), b.y.tolist()) for b in blocks] == [
        (X[:2], Y[:2]),
        (X[2:], [1]),
    ]
    with pytest.raises(ValueError, match="4 features; expected 5"):
        load_dataset("X_train.npz", schema=Schema(5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [0, 2]}, "damaged"),
        ({"indices": [0, -1], "format": "csc"}, "damaged"),
        ({"indptr": [0, 9, 0]}, "damaged"),
        ({"data": [1.0]}, "damaged"),
        ({"format": "coo"}, "damaged"),
        ({"format": "coo", "row": [0, 2], "col": [0, 1]}, "damaged"),
        ({"format": "coo", "row": [0, 1], "col": [0, 1], "shape": [2**40, 2]}, "at most"),
        ({"format": "dia", "data": [[1, 2]], "offsets": [0]}, "tocsr"),
        ({"data": np.array([1, 2], object)}, "pickled"),
        ({"data": [1j, 2]}, "real numbers"),
    ],
)
def test_bad_sparse_npz(change, message):
    good = {"format": "csr", "shape": [2, 2], "data": [1.0, 2], "indices": [0, 1]}
    np.savez("X", **good | {"indptr": [0, 1, 2]} | change)
    np.save("y", [0, 1])
    with pytest.raises(ValueError, match=rf"X\.npz.*{message}"):
        load_dataset("X.npz")


def test_dense_files_do_not_import_scipy():
    code = (
        "import sys, jsoftmax.io as io; io.load_dataset(io.SAMPLE); print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
