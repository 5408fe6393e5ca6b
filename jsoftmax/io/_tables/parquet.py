"""The rows of a Parquet file, through Polars."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from jsoftmax.io._tables.table import Chunk, Table

_CHUNK_ROWS = 2**14


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with self._reading():
            self._scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            super().__init__(self.name, self._scan.collect_schema().names())

    def chunks(self, columns: Sequence[int], texts: Collection[int]) -> Iterator[Chunk]:
        start = 0
        with self._reading():
            for frame in self._select(columns).collect_batches(chunk_size=_CHUNK_ROWS):
                if len(frame):
                    yield Chunk(frame, start)
                start += len(frame)

    def whole(self, columns: Sequence[int], texts: Collection[int]) -> Chunk:
        with self._reading():
            frame = self._select(columns).collect()
        if not len(frame):
            raise self.no_rows()
        return Chunk(frame)

    def _select(self, columns: Sequence[int]) -> pl.LazyFrame:
        return self._scan.select(pl.nth(column).alias(str(column)) for column in columns)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ValueError(
                f"{self.name}: cannot be read ({str(error).splitlines()[0]})"
            ) from None
