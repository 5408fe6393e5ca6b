"""Parquet files, through DuckDB."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from jsoftmax.io._duckdb import connect, literal_path
from jsoftmax.io._table_format import Chunk, Table

PARQUET_MAGIC = b"PAR1"

_CHUNK_ROWS = 1000
_QUERY_CELLS = 2**23
_MAX_QUERY_ROWS = 2**18
_NUMBER = r"(BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))"
_VECTOR = _NUMBER + r"\[\d*\]"
_AS_DOUBLE = "coalesce({}::DOUBLE, 'nan'::DOUBLE)"


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self._path = path
        with connect(str(path)) as connection:
            described = self._query(connection, "DESCRIBE SELECT *").fetchall()
            first = self._query(connection, "SELECT *", "LIMIT 1").fetchall()
        super().__init__(str(path), [column[0] for column in described])
        if not first:
            raise self.no_rows()
        self._types = [column[1] for column in described]
        self._first = first[0]
        vectors = (column for column, kind in enumerate(self._types) if re.fullmatch(_VECTOR, kind))
        self.widths = {column: len(self._first[column] or ()) for column in vectors}

    def chunks(
        self, numbers: Sequence[int], texts: Sequence[int], rows: int | None
    ) -> Iterator[Chunk]:
        selection = [*map(self._as_numbers, numbers), *map(self._as_text, texts)]
        named = ", ".join(f"{sql} AS c{i}" for i, sql in enumerate(selection))
        start = 0
        with connect(self.name) as connection:
            for columns in self._batches(connection, f"SELECT {named}", rows or _CHUNK_ROWS):
                n = len(columns[0])
                parts = [
                    self._matrix(column, values, start)
                    for column, values in zip(numbers, columns, strict=False)
                ]
                matrix = np.concatenate([part.T for part in parts] or [np.empty((0, n))]).T
                yield Chunk(matrix, [list(values) for values in columns[len(numbers) :]], start)
                start += n

    def _batches(self, connection: Any, select: str, rows: int) -> Iterator[list[np.ndarray]]:
        """Lists of columns. DuckDB hands NumPy only whole results, so each query takes a range."""
        width = len(self.columns) + sum(self.widths.values())
        size = rows * max(min(_QUERY_CELLS // width, _MAX_QUERY_ROWS) // rows, 1)
        for offset in count(0, size):
            result = self._query(connection, select, f"LIMIT {size} OFFSET {offset}")
            columns = list(result.fetchnumpy().values())
            for start in range(0, len(columns[0]), rows):
                yield [column[start : start + rows] for column in columns]
            if len(columns[0]) < size:
                return

    def _query(self, connection: Any, select: str, rest: str = "") -> Any:
        sql = f"{select} FROM read_parquet(?, hive_partitioning = false) {rest}"
        return connection.execute(sql, [literal_path(self._path)])

    def _as_numbers(self, column: int) -> str:
        if self.widths.get(column) == 0:
            raise ValueError(f"{self.place(0, column)}: the vector is missing")
        if column in self.widths:
            return f"coalesce([{_AS_DOUBLE.format('x')} FOR x IN #{column + 1}], [])"
        if not re.fullmatch(_NUMBER, self._types[column]):
            value = f"{str(self._first[column])[:40]!r} is stored as {self._types[column]}"
            raise self.not_numeric(self.place(0, column), value)
        return _AS_DOUBLE.format(f"#{column + 1}")

    def _as_text(self, column: int) -> str:
        """Values as pandas would write them to CSV, with missing ones empty."""
        cell, kind = f"#{column + 1}", self._types[column]
        if kind == "BOOLEAN":
            return f"CASE WHEN {cell} THEN 'True' WHEN NOT {cell} THEN 'False' ELSE '' END"
        if kind in ("FLOAT", "DOUBLE"):
            return f"CASE WHEN NOT isnan({cell}) THEN {cell}::VARCHAR ELSE '' END"
        if kind.endswith("]"):
            raise ValueError(f"{self.place(0, column)}: expected one value, found a list")
        return f"coalesce({f'decode({cell})' if kind == 'BLOB' else cell}::VARCHAR, '')"

    def _matrix(self, column: int, values: np.ndarray, start: int) -> np.ndarray:
        if column not in self.widths:
            return np.asarray(values, np.float64)[:, None]
        for row, vector in enumerate(values, start):
            if len(vector) != self.widths[column]:
                raise ValueError(
                    f"{self.place(row, column)}: the vector has {len(vector)} numbers, "
                    f"but the first row's has {self.widths[column]}"
                )
        return np.array(list(values), np.float64)
