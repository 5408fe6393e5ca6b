"""The rows of a CSV or TSV file.

NumPy's parser takes each chunk that is plain. Any other goes cell by cell, which reads decimal
commas and booleans, and finds the place of an error.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from jsoftmax.io._csv_layout import find_header, find_separator, records, split
from jsoftmax.io._files import Record
from jsoftmax.io._numerals import DecimalMark, to_number
from jsoftmax.io._table_format import Chunk, Table

_CHUNK_CELLS = 2**18
# Bytes parse twice as fast as float64, and are enough for pixels. Older NumPy would cut 1.5 or 300
# down to one, where it should refuse them.
_TRY_BYTES = np.lib.NumpyVersion(np.__version__) >= "2.3.0"

Parsed = tuple[np.ndarray, list[list[str]]]


class CsvTable(Table):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._separator = find_separator(path)
        self._decimal = DecimalMark(self._separator)
        self._skip, names = find_header(path, self._separator)
        super().__init__(str(path), names)
        # Past the first column, one without a name has to be empty.
        self._unnamed = [i for i, name in enumerate(names) if i and not name.strip()]

    def chunks(
        self, numbers: Sequence[int], texts: Sequence[int], rows: int | None
    ) -> Iterator[Chunk]:
        body = islice(records(self._path, self._separator), self._skip, None)
        start = 0
        while batch := list(islice(body, rows or _CHUNK_CELLS // len(self.columns) + 1)):
            parsed = self._parse_plain(batch, numbers, texts)
            parsed = parsed or self._parse_cells(batch, numbers, texts, start)
            blanks = [(row, line) for row, record in enumerate(batch) for line in record.blanks]
            yield Chunk(*parsed, start, [record.line for record in batch], blanks)
            start += len(batch)
        if not start:
            raise self.no_rows()

    def _parse_plain(
        self, batch: list[Record], numbers: Sequence[int], texts: Sequence[int]
    ) -> Parsed | None:
        lines = [record.text.rstrip(self._separator + "\n") for record in batch]
        dtypes: list[type] = [np.uint8] if _TRY_BYTES else []
        if self._decimal.mark == "." or not any("." in line for line in lines):
            dtypes.append(np.float64)
        for dtype in dtypes:
            cells: dict[int, list[str]] = {
                column: [] for column in set(range(len(self.columns))).difference(numbers)
            }
            converters: dict[int | str, Callable[[str], int]] = {
                column: partial(_collect, values) for column, values in cells.items()
            }
            try:
                values: np.ndarray = np.loadtxt(
                    lines, dtype, None, self._separator, converters, ndmin=2, quotechar='"'
                )
            except ValueError:
                continue
            fits = values.shape == (len(batch), len(self.columns))
            if fits and not any(any(cells[column]) for column in self._unnamed):
                return values.take(np.array(numbers, int), axis=1), [cells[i] for i in texts]
        return None

    def _parse_cells(
        self, batch: list[Record], numbers: Sequence[int], texts: Sequence[int], start: int
    ) -> Parsed:
        values = np.empty((len(batch), len(numbers)))
        columns: list[list[str]] = [[] for _ in texts]
        for row, record in enumerate(batch):
            place = partial(self.place, start + row, line=record.line)
            cells = self._cells(record, place)
            values[row] = [self._number(cells[column], column, place) for column in numbers]
            for column, collected in zip(texts, columns, strict=True):
                collected.append(cells[column])
        self._decimal.check()
        return values, columns

    def _cells(self, record: Record, place: Callable[..., str]) -> list[str]:
        cells = split(self._path, record.line, [record.text], self._separator)
        width = len(self.columns)
        if len(cells) < width or "".join(cells[width:]).strip():
            raise ValueError(f"{place()}: found {len(cells)} cells, but the header names {width}")
        for column in self._unnamed:
            if cells[column].strip():
                raise ValueError(f"{place()}: column {column + 1} has a value but no name")
        return cells

    def _number(self, cell: str, column: int, place: Callable[..., str]) -> float:
        if (value := to_number(cell)) is None:
            if not cell.strip():
                return np.nan  # reported with other missing values
            raise self.not_numeric(place(column), f"{cell[:40]!r} is not a number")
        if self._decimal.is_news(cell):
            self._decimal.learn(cell, place(column))
        return value


def _collect(cells: list[str], cell: str) -> int:
    """Keep a text cell that NumPy came across, and give it a number in its place."""
    if '"' in cell:
        raise ValueError("NumPy does not see quotes that follow a space")
    cells.append(cell)
    return 0
