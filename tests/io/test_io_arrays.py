import numpy as np
import pandas as pd
import pytest

from jsoftmax.io import SAMPLE, Schema, load_dataset, load_idx, read_blocks, save_idx

X = np.float16([[1, 2], [3, 4], [5, 6]])
Y = np.array(["007", "y", "NA"])
IMAGES = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 2, 2)


@pytest.fixture(autouse=True)
def in_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("features", "labels"),
    [("X", "y"), ("X_train", "y_train"), ("embeddings", "labels"), ("val", "val-labels")],
)
def test_npy_is_mapped_and_finds_its_labels(features, labels):
    np.save(features, X)
    np.save(labels, Y[:, None])
    np.save("y_test", Y[::-1])
    data = load_dataset(f"{features}.npy")
    assert isinstance(data.X, np.memmap)
    np.testing.assert_array_equal(data.X, X, strict=True)
    assert data.y.tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("007\ny\nNA\n", Y.tolist()),
        ("\ufeffLabel\r\n007\r\ny\r\nNA\r\n\r\n", Y.tolist()),
        (",label\n0,007\n1,y\n2,NA\n", Y.tolist()),
        ("y\nn\ny\n", ["y", "n", "y"]),
        ("class a\nclass b\nclass c\n", ["class a", "class b", "class c"]),
        ("3\n1\n2", [3, 1, 2]),
    ],
)
def test_labels_as_text(tmp_path, text, expected):
    np.save("a", X)
    (tmp_path / "b.txt").write_bytes(text.encode())
    assert load_dataset("a.npy", labels="b.txt").y.tolist() == expected


def test_labels_in_several_columns_without_a_name_are_refused(tmp_path):
    np.save("a", X)
    (tmp_path / "b.csv").write_text("0,cat\n1,dog\n0,cat\n")
    with pytest.raises(ValueError, match="found no column named label"):
        load_dataset("a.npy", labels="b.csv")


def test_labels_from_parquet():
    np.save("X", X)
    pd.DataFrame({"text": "t", "label": Y}).to_parquet("labels.parquet")
    assert load_dataset("X.npy").y.tolist() == Y.tolist()


def test_labels_file_missing_or_ambiguous():
    np.save("X", X)
    with pytest.raises(FileNotFoundError, match="--labels"):
        load_dataset("X.npy")
    np.save("y", Y)
    np.save("labels", Y)
    with pytest.raises(ValueError, match=r"'labels\.npy', 'y\.npy'"):
        load_dataset("X.npy")


def test_folder_of_arrays():
    np.save("X_train", X)
    np.save("y_train", Y)
    assert load_dataset(".").y.tolist() == Y.tolist()
    np.save("X_test", X[:1])
    np.save("y_test", Y[:1])
    data = load_dataset(".")
    assert (data.X.tolist(), data.X_test.tolist()) == (X.tolist(), X[:1].tolist())
    np.save("X_val", X)
    with pytest.raises(ValueError, match=r"several data files.*X_val"):
        load_dataset(".")


def test_lone_idx_file():
    save_idx("a.bin", IMAGES)
    save_idx("b.bin", np.uint8([5, 6, 7]))
    data = load_dataset("a.bin", labels="b.bin")
    np.testing.assert_array_equal(data.X, np.float32(IMAGES.reshape(3, 4) / 255))
    assert data.y.tolist() == [5, 6, 7]


def test_npz():
    np.savez_compressed("a", X=X, y=Y.astype("S"), X_test=X[:1], y_test=[7])
    data = load_dataset("a.npz")
    np.testing.assert_array_equal(data.X, X, strict=True)
    assert (data.y.tolist(), data.y_test.tolist()) == (Y.tolist(), ["7"])


def test_keras_layout():
    np.savez("a", x_train=IMAGES, y_train=[1, 2, 3], x_test=IMAGES[1:], y_test=[2, 3])
    data = load_dataset("a.npz")
    expected = np.float32(IMAGES.reshape(3, 4) / 255)
    np.testing.assert_array_equal(data.X, expected, strict=True)
    assert data.schema.image_shape == (2, 2)
    blocks = list(read_blocks("a.npz", data.schema, with_labels=True, rows=1))
    assert [block.y.tolist() for block in blocks] == [[2], [3]]
    np.save("flat", IMAGES.reshape(3, 4))
    (block,) = read_blocks("flat.npy", data.schema, with_labels=False)
    np.testing.assert_array_equal(block.X, expected)
    np.save("scaled", expected)
    with pytest.raises(ValueError, match="scaled already"):
        next(read_blocks("scaled.npy", data.schema, with_labels=False))


@pytest.mark.parametrize(
    ("name", "prefix"), [("", "t10k"), ("train-images-idx3-ubyte.gz", "train")]
)
def test_blocks_of_an_idx_folder_or_file(name, prefix):
    blocks = list(read_blocks(SAMPLE / name, Schema(784), with_labels=True, rows=700))
    expected = load_idx(SAMPLE / f"{prefix}-images-idx3-ubyte.gz").reshape(-1, 784) / 255
    np.testing.assert_array_equal(np.vstack([block.X for block in blocks]), np.float32(expected))
    assert len(blocks[0].y) == 700


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "found 'a', 'b'"),
        ({"X": X}, "add an array named y"),
        ({"X": X, "y": Y.astype(object)}, "pickled"),
        ({"X": X, "y": np.eye(3)}, "one-hot"),
        ({"X": X, "y": Y[:2]}, "3 rows, but there are 2 labels"),
        ({"X": X[:0], "y": Y[:0]}, r"shape \(0, 2\)"),
        ({"X": X.astype(complex), "y": Y}, "real numbers"),
    ],
)
def test_bad_npz(arrays, message):
    np.savez("a", **arrays)
    with pytest.raises(ValueError, match=message):
        load_dataset("a.npz")


def test_pickled_npy_is_refused():
    np.save("X", X.astype(object))
    with pytest.raises(ValueError, match="pickled"):
        load_dataset("X.npy")


@pytest.mark.parametrize("name", ["X.npy", "X.npz"])
@pytest.mark.parametrize("end", [20, -3])
def test_cut_off(tmp_path, name, end):
    np.save("X", X)
    np.savez("X", X=X, y=Y)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:end])
    with pytest.raises(ValueError, match="cut off"):
        load_dataset(name)


def test_column_options_are_refused():
    np.savez("a", X=X, y=Y)
    with pytest.raises(ValueError, match=r"--weight.*no column names"):
        load_dataset("a.npz", weight="w")


def test_banking77(data_dir):
    folder = data_dir / "banking77"
    data = load_dataset(folder / "minilm-train.npz", test=folder / "minilm-test.npz")
    assert (data.X.shape, data.X_test.shape) == ((10003, 384), (3080, 384))
    assert (data.X.dtype, len(set(data.y))) == (np.float16, 77)
