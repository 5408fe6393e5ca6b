import bz2

import numpy as np
import pytest

from jsoftmax.io import SAMPLE, load_dataset, save_idx

IMAGES = np.arange(0, 240, 8, dtype=np.uint8).reshape(5, 2, 3)
LABELS = np.uint8([3, 1, 4, 1, 5])
PLAIN = "{split}-{kind}-idx{rank}-ubyte"


def write_set(root, pattern=PLAIN, test="t10k", labels=LABELS):
    for split, rows in (("train", slice(3)), (test, slice(3, 5))):
        for kind, array in (("images", IMAGES), ("labels", labels)):
            path = root / pattern.format(split=split, kind=kind, rank=array.ndim)
            path.parent.mkdir(parents=True, exist_ok=True)
            save_idx(path, array[rows])


def assert_is_the_set(data):
    X = (IMAGES.reshape(5, 6) / 255).astype(np.float32)
    np.testing.assert_array_equal(data.X, X[:3], strict=True)
    np.testing.assert_array_equal(data.X_test, X[3:], strict=True)
    np.testing.assert_array_equal(data.y, np.int64([3, 1, 4]), strict=True)
    assert data.y_test.tolist() == [1, 5]
    assert (data.schema.image_shape, data.schema.pixel_scale) == ((2, 3), 255)


@pytest.mark.parametrize(
    "pattern",
    [
        PLAIN,
        PLAIN + ".gz",
        PLAIN + ".xz",
        "{split}-{kind}.idx{rank}-ubyte",
        "{split}_{kind}.IDX",
        f"{PLAIN}/{PLAIN}",
        PLAIN + "/{split}-{kind}.idx{rank}-ubyte",
        f"raw/{PLAIN}",
        f"MNIST/raw/{PLAIN}",
        f"MNIST/raw/{PLAIN}/{PLAIN}",
        f"gzip/emnist-digits-{PLAIN}.gz",
    ],
)
def test_layouts(tmp_path, pattern):
    write_set(tmp_path, pattern)
    assert_is_the_set(load_dataset(tmp_path))


def test_folder_named_like_the_file_stands_for_it(tmp_path):
    write_set(tmp_path, PLAIN + "/{split}-{kind}.idx{rank}-ubyte")
    assert_is_the_set(load_dataset(tmp_path / "train-images-idx3-ubyte"))


def test_copies_and_hidden_files_are_one_set(tmp_path):
    for pattern in (PLAIN, PLAIN + ".gz", "._" + PLAIN, "{split}-{kind}.idx{rank}-ubyte"):
        write_set(tmp_path, pattern)
    assert_is_the_set(load_dataset(tmp_path))


def test_qmnist_labels(tmp_path):
    labels = np.int32(LABELS[:, None] + 100 * np.arange(8))
    write_set(tmp_path, "qmnist-{split}-{kind}-idx{rank}-int.gz", "test", labels)
    assert_is_the_set(load_dataset(tmp_path))


def test_several_sets_are_listed_and_one_can_be_chosen(tmp_path):
    write_set(tmp_path, "emnist-digits-" + PLAIN, "test")
    write_set(tmp_path, "emnist-letters-" + PLAIN, "test", LABELS + 1)
    with pytest.raises(ValueError, match=r"emnist-digits-train-images.*emnist-letters-train"):
        load_dataset(tmp_path)
    assert_is_the_set(load_dataset(tmp_path / "emnist-digits-train-images-idx3-ubyte"))
    alone = load_dataset(tmp_path / "emnist-letters-test-images-idx3-ubyte")
    assert (alone.y.tolist(), alone.X_test) == ([2, 6], None)


def test_sets_in_two_folders_are_not_mixed(tmp_path):
    write_set(tmp_path, "MNIST/raw/" + PLAIN)
    write_set(tmp_path, "FashionMNIST/raw/" + PLAIN)
    with pytest.raises(ValueError, match="several data sets"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("train-images-idx3-ubyte", LABELS[:3], "swapped"),
        ("train-labels-idx1-ubyte", IMAGES[:3], "swapped"),
        ("train-labels-idx1-ubyte", LABELS, "3 rows, but there are 5 labels"),
        ("train-labels-idx1-ubyte", np.float32([1, 2.5, 3]), "2.5 at index 1"),
        ("t10k-images-idx3-ubyte", IMAGES[:2, :1], "3 features; expected 6"),
        ("t10k-images-idx3-ubyte", IMAGES[:2].reshape(2, 3, 2), r"shape \(3, 2\)"),
    ],
)
def test_files_that_do_not_fit(tmp_path, name, array, message):
    write_set(tmp_path)
    save_idx(tmp_path / name, array)
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path)


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte", "t10k-labels-idx1-ubyte"])
def test_missing_partner(tmp_path, name):
    write_set(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"matching {name.split('-')[1]} file"):
        load_dataset(tmp_path)


def test_nothing_there(tmp_path):
    with pytest.raises(FileNotFoundError, match="no data files"):
        load_dataset(tmp_path)
    with pytest.raises(FileNotFoundError, match="fashion-mnist"):
        load_dataset(tmp_path / "mnist")


def test_sample():
    data = load_dataset(SAMPLE)
    assert (data.X.shape, data.X_test.shape) == ((5000, 784), (1000, 784))
    assert np.bincount(data.y).tolist() == [500] * 10
    assert np.bincount(data.y_test).tolist() == [100] * 10
    assert data.X.ctypes.data % 64 == 0


def test_full_mnist(data_dir):
    data = load_dataset(data_dir / "mnist")
    assert (data.X.shape, data.X_test.shape) == ((60000, 784), (10000, 784))
    assert data.y[:5].tolist() == [5, 0, 4, 1, 9]
    assert data.X.mean(dtype=float) == pytest.approx(0.1307, abs=1e-4)


def test_a_folder_in_bzip2(tmp_path):
    for name, values in ("images-idx3", np.full((2, 1, 1), 255)), ("labels-idx1", np.array([3, 4])):
        save_idx(plain := tmp_path / "plain", values.astype(np.uint8))
        (tmp_path / f"train-{name}-ubyte.bz2").write_bytes(bz2.compress(plain.read_bytes()))
    data = load_dataset(tmp_path)
    assert (data.X.tolist(), data.y.tolist()) == ([[1], [1]], [3, 4])
