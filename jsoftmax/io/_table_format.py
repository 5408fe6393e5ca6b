"""What a file format provides to be read as a table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jsoftmax.io._labels import tidy

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")  # as pandas names its index


class Chunk(NamedTuple):
    """Consecutive rows of the requested columns."""

    numbers: np.ndarray  # (rows, total width), of any real type
    texts: list[list[str]]  # one list per column
    start: int  # the index of the first row
    lines: Sequence[int] = ()  # in a text file, the line on which each row starts
    blanks: Sequence[tuple[int, int]] = ()  # for each row of blank cells, the next row and its line


class Table(ABC):
    """Named columns. A column of row names or numbers has the empty name."""

    def __init__(self, name: str, columns: Sequence[str]) -> None:
        self.name = name
        self.columns = ["" if _INDEX_NAME.fullmatch(text) else text for text in map(tidy, columns)]
        self.widths: dict[int, int] = {}  # of the columns of vectors, by position

    @abstractmethod
    def chunks(
        self, numbers: Sequence[int], texts: Sequence[int], rows: int | None
    ) -> Iterator[Chunk]:
        """Read columns, given by position, in chunks of `rows` rows or of the fastest size."""

    def place(self, row: int, column: int | None = None, line: int | None = None) -> str:
        """Where a cell is, for a message. Rows are shown counted from 1, below the header."""
        place = f"{self.name}, row {row + 1}" + (f" (line {line})" if line else "")
        return place if column is None else f"{place}, column {self.columns[column]!r}"

    def place_in(self, chunk: Chunk, row: int, column: int) -> str:
        return self.place(chunk.start + row, column, chunk.lines[row] if chunk.lines else None)

    def no_rows(self) -> ValueError:
        return ValueError(f"{self.name}: the table has no rows of data")

    @staticmethod
    def not_numeric(place: str, problem: str) -> ValueError:
        return ValueError(
            f"{place}: {problem}; correct it, or name the column in "
            "categorical= (--categorical) or ignore= (--ignore)"
        )
