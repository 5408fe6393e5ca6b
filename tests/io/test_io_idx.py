import gzip
import hashlib
import lzma
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from jsoftmax.io import load_idx, save_idx

TYPES = {8: "B", 9: "b", 11: "h", 12: "i", 13: "f", 14: "d"}


def header(*shape, code=8):
    return bytes([0, 0, code, len(shape)]) + b"".join(n.to_bytes(4, "big") for n in shape)


@pytest.mark.parametrize(("code", "letter"), TYPES.items())
def test_each_type_matches_struct(tmp_path, code, letter):
    values = [1, 2, 3, 100, 127, 200 if letter == "B" else -5]
    raw = header(2, 3, code=code) + struct.pack(f">6{letter}", *values)
    (tmp_path / "a").write_bytes(raw)
    array = load_idx(tmp_path / "a")
    assert array.dtype == np.dtype(letter)
    assert array.tolist() == [values[:3], values[3:]]
    assert array.flags.writeable
    save_idx(tmp_path / "b", np.asfortranarray(array))
    assert (tmp_path / "b").read_bytes() == raw


@given(
    array=hnp.arrays(
        st.sampled_from(["u1", "i1", "<i2", ">i4", "<f4", ">f8"]),
        hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
    ),
    suffix=st.sampled_from(["", ".gz", ".xz"]),
)
def test_round_trip(tmp_path_factory, array, suffix):
    path = tmp_path_factory.mktemp("idx") / f"a{suffix}"
    save_idx(path, array)
    expected = array.astype(array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(load_idx(path), expected, strict=True)


@pytest.mark.parametrize("name", ["a", "a.gz", "a.xz"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_compression_is_read_from_the_content(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(header(2) + b"\7\3"))
    assert load_idx(tmp_path / name).tolist() == [7, 3]


@pytest.mark.parametrize(("name", "module"), [("a.GZ", gzip), ("a.xz", lzma)])
def test_compression_is_written_by_suffix(tmp_path, name, module):
    save_idx(tmp_path / name, np.uint8([7, 3]))
    assert module.decompress((tmp_path / name).read_bytes()) == header(2) + b"\7\3"


BAD = {
    "empty": (b"", "empty"),
    "html": (b"\n<!DOCTYPE html><html>", "HTML page"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "type code": (header(1, code=7) + b"\0", "not an IDX file"),
    "short header": (header(3, 3)[:9], "cut off"),
    "short body": (header(3, 3) + bytes(8), "promises 9 bytes and it holds 8"),
    "short gzip": (gzip.compress(header(200) + bytes(range(200)))[:-30], "cut off"),
    "checksum": (gzip.compress(header(1) + b"\1")[:-8] + bytes(8), "damaged"),
    "big promise": (gzip.compress(header(2**17, 2**17) + bytes(9)), "cut off"),
    "past the limit": (header(2**31, 2**31, 2**31), "limit"),
    "bomb": (gzip.compress(header(4)) + gzip.compress(bytes(2**20)) * 2000, "more than the 4"),
}


@pytest.mark.parametrize(("raw", "message"), BAD.values(), ids=BAD)
def test_bad_files_are_named_with_no_large_allocation(tmp_path, raw, message):
    (tmp_path / "bad.idx").write_bytes(raw)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"bad\.idx: .*{message}"):
            load_idx(tmp_path / "bad.idx")
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()


def test_unsupported_type_is_refused(tmp_path):
    with pytest.raises(TypeError, match="int64"):
        save_idx(tmp_path / "a", np.arange(3))
    assert not list(tmp_path.iterdir())


def test_mnist_is_rewritten_to_its_published_md5(data_dir, tmp_path):
    save_idx(tmp_path / "a", load_idx(data_dir / "mnist" / "t10k-images-idx3-ubyte.gz"))
    digest = hashlib.md5((tmp_path / "a").read_bytes()).hexdigest()
    assert digest == "2646ac647ad5339dbf082846283269ea"
