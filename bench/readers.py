"""`load_dataset` on each format, beside the usual way to get the same arrays."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np

import jsoftmax as js
from bench import data, generators
from bench.harness import Clock, apart
from bench.table import Contest

_FORMATS = {"csv": "pandas", "parquet": "pandas", "svm": "scikit-learn", "npz": "NumPy"}
_SIZES = 150, 200_000  # rows of 60 features
_LONG = 2_000_000  # rows of a table, to show how the time grows


def read(only: str) -> None:
    folder = Path(os.environ["BENCH_SCRATCH"])
    apart(_write_files, folder)
    files = {"MNIST, four gzipped IDX files": (data.path("MNIST"), "gzip and NumPy")}
    for suffix, peer in _FORMATS.items():
        sizes = (*_SIZES, _LONG) if peer == "pandas" else _SIZES
        files |= {f"{n}×60 as .{suffix}": (folder / f"{n}.{suffix}", peer) for n in sizes}
    for title, (path, peer) in files.items():
        if only.lower() in title.lower():
            with Contest(f"Read {title}") as contest:
                contest.ours("`load_dataset`", _timed, js.load_dataset, path)
                contest.peer(peer, _timed, _usual_way, path, extra=2)


def _timed(clock: Clock, load: Any, path: Path) -> None:
    clock.repeat(lambda: load(path), lambda _: 0)


def _usual_way(path: Path) -> Any:
    if path.is_dir():
        parts = [np.frombuffer(gzip.decompress(f.read_bytes()), "u1") for f in path.glob("*.gz")]
        return [part / np.float32(255) if part.size > 10**6 else part for part in parts]
    if path.suffix == ".npz":
        return dict(np.load(path))
    if path.suffix == ".svm":
        from sklearn.datasets import load_svmlight_file

        return load_svmlight_file(path)
    import pandas as pd

    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    return table.pop("label").to_numpy(), np.ascontiguousarray(table)


def _write_files(folder: Path) -> None:
    import pandas as pd
    from sklearn.datasets import dump_svmlight_file

    for n in _SIZES:
        X, y = generators.synthetic(n, 60, 5)
        X = X.astype(np.float64).round(5)
        table = pd.DataFrame(X).add_prefix("x").assign(label=y)
        table.to_csv(folder / f"{n}.csv", index=False)
        table.to_parquet(folder / f"{n}.parquet")
        dump_svmlight_file(X * (X > 0.2), y, str(folder / f"{n}.svm"))
        np.savez(folder / f"{n}.npz", X=X, y=y)
    header, rows = (folder / f"{n}.csv").read_bytes().split(b"\n", 1)
    (folder / f"{_LONG}.csv").write_bytes(header + b"\n" + rows * (_LONG // n))
    pd.concat([table] * (_LONG // n), ignore_index=True).to_parquet(folder / f"{_LONG}.parquet")
