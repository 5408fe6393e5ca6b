import json
import subprocess
import sys

import numpy as np
import pytest

from jsoftmax.io import Schema, atomic_write
from jsoftmax.io._memory import aligned_empty


def test_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_keeps_links_and_permissions(tmp_path):
    (path := tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to(path)
    with atomic_write(tmp_path / "link") as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize("name", ["missing/a", "."])
def test_unwritable_path_is_reported_on_entry(tmp_path, name):
    with pytest.raises(OSError) as caught, atomic_write(tmp_path / name):
        pytest.fail("the block ran")
    assert str(tmp_path / name) in str(caught.value)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (1000, 77)])
def test_aligned_empty(shape):
    array = aligned_empty(shape, np.float64)
    assert (array.shape, array.dtype, array.ctypes.data % 64) == (shape, np.float64, 0)


def test_schema_through_json():
    schema = Schema(5, ("a", "c", "v"), {"c": ("x", "y")}, {"v": 2}, "label", "w", 1.0)
    assert schema.feature_names == ("a", "c=x", "c=y", "v[0]", "v[1]")
    images = Schema(6, pixel_scale=255.0, image_shape=(2, 3))
    assert images.feature_names is None
    for each in (schema, images):
        assert json.loads(json.dumps(each.to_dict())) == each.to_dict()
        assert Schema.from_dict(each.to_dict()) == each


@pytest.mark.parametrize("fields", [{}, {"n_features": 2, "columns": ["a"]}, [1]])
def test_invalid_schema(fields):
    with pytest.raises(ValueError, match="not a valid schema"):
        Schema.from_dict(fields)


def test_reading_idx_imports_nothing_heavy():
    code = (
        "import sys, jsoftmax.io as io; io.load_dataset(io.SAMPLE);"
        "print({'jax', 'pooch', 'polars'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
