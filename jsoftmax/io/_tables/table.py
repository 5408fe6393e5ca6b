"""What a file format provides to be read as a table."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from jsoftmax.io._labels import listing, tidy

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")  # as pandas names its index


class Chunk(NamedTuple):
    """Consecutive rows. The frame's columns are named by their positions in the table."""

    frame: pl.DataFrame
    start: int = 0  # the index of the first row
    blanks: Sequence[int] = ()  # for each row of blank cells, the index of the row that follows


class Table(ABC):
    """Named columns. A column of row names or numbers has the empty name."""

    decimal_mark = "."
    has_header = True

    def __init__(self, name: str, columns: Sequence[str]) -> None:
        self.name = name
        self.columns = ["" if _INDEX_NAME.fullmatch(text) else text for text in map(tidy, columns)]
        self.blank_lines: list[int] = []  # of the rows of blank cells that have been passed

    @abstractmethod
    def chunks(self, columns: Sequence[int], texts: Collection[int]) -> Iterator[Chunk]:
        """Read columns in chunks, none empty or huge. Those among `texts` are left as written."""

    def whole(self, columns: Sequence[int], texts: Collection[int]) -> Chunk:
        """All rows at once."""
        frames = [chunk.frame for chunk in self.chunks(columns, texts)]
        if not frames:
            raise self.no_rows()
        worded = [set(frame.select(pl.col(pl.String)).columns) for frame in frames]
        # Where words come late, the numbers before them are needed as they were written.
        if mixed := set(map(int, set.union(*worded) - set.intersection(*worded))) - {*texts}:
            return self.whole(columns, {*texts, *mixed})
        try:
            return Chunk(pl.concat(frames, how="vertical_relaxed"))
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"{self.name}: a column changes its type ({error})") from None

    def blocks(self, columns: Sequence[int], texts: Collection[int], rows: int) -> Iterator[Chunk]:
        """Chunks of `rows` rows; of fewer at the end, and where a column changes its type."""
        rest = Chunk(pl.DataFrame())
        for frame, start, blanks in self.chunks(columns, texts):
            if rest.frame.schema == frame.schema:
                frame, start = pl.concat([rest.frame, frame]), rest.start
                blanks = [*rest.blanks, *blanks]
            elif len(rest.frame):
                yield rest
            for first in range(0, len(frame) + 1, rows):
                own = [row for row in blanks if 0 <= row - start - first < rows]
                rest = Chunk(frame.slice(first, rows), start + first, own)
                if len(rest.frame) == rows:
                    yield rest
        if len(rest.frame):
            yield rest
        elif not rest.frame.width:
            raise self.no_rows()

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.name}, {self.row_name(row)}, column {self.columns[column]!r}"

    def row_name(self, row: int) -> str:
        return f"row {row + 1}"

    def no_rows(self) -> ValueError:
        return ValueError(f"{self.name}: the table has no rows of data")


class Parts(Table):
    """Files with the same columns, one after the other."""

    def __init__(self, name: str, parts: Sequence[Table]) -> None:
        super().__init__(name, parts[0].columns)
        self.has_header = parts[0].has_header
        self._parts, self._starts = parts, [0]
        for part in parts:
            if part.columns != self.columns:
                raise ValueError(
                    f"{part.name} has the columns {listing(part.columns)}, "
                    f"but {parts[0].name} has {listing(self.columns)}"
                )

    def chunks(self, columns: Sequence[int], texts: Collection[int]) -> Iterator[Chunk]:
        self._starts, end = [], 0
        for part in self._parts:
            self._starts.append(first := end)
            for frame, start, blanks in part.chunks(columns, texts):
                end, self.decimal_mark = end + len(frame), part.decimal_mark
                yield Chunk(frame, first + start, [first + row for row in blanks])
            self.blank_lines += part.blank_lines

    def place(self, row: int, column: int) -> str:
        number = bisect_right(self._starts, row) - 1
        return self._parts[number].place(row - self._starts[number], column)
