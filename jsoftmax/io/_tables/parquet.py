"""The rows of a Parquet file, through Polars."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import polars as pl

from jsoftmax.io._tables.table import Chunk, Table

_CHUNK_CELLS = 2**22
_VECTOR_CELLS = 256  # a guess, for the size of a chunk


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with self._reading():
            self._scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            schema = self._scan.collect_schema()
        super().__init__(self.name, schema.names())
        self._cells = [_VECTOR_CELLS if kind.is_nested() else 1 for kind in schema.dtypes()]

    def chunks(self, columns: Sequence[int], texts: Collection[int]) -> Iterator[Chunk]:
        # `collect_batches` would read ahead by hundreds of megabytes.
        rows = _CHUNK_CELLS // sum(self._cells[column] for column in columns) + 1
        for start in count(0, rows):
            with self._reading():
                frame = self._select(columns).slice(start, rows).collect()
            if not len(frame):
                return
            yield Chunk(frame, start)

    def whole(self, columns: Sequence[int], texts: Collection[int]) -> Chunk:
        with self._reading():
            frame = self._select(columns).collect()
        if not len(frame):
            raise self.no_rows()
        return Chunk(frame)

    def _select(self, columns: Sequence[int]) -> pl.LazyFrame:
        return self._scan.select(pl.nth(c).ext.storage().alias(str(c)) for c in columns)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ValueError(
                f"{self.name}: cannot be read ({str(error).splitlines()[0]})"
            ) from None
