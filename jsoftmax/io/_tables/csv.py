"""The rows of a CSV or TSV file, which Polars parses a block of lines at a time.

Polars pads a short row without a word, and counts an empty line as a row. A block that is not
plainly a rectangle therefore passes through the `csv` module first, which mends or refuses it.
"""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import polars as pl

from jsoftmax.io._dataset import Request
from jsoftmax.io._files import line_blocks, not_utf8
from jsoftmax.io._labels import MISSING_WORDS, counted
from jsoftmax.io._pixels import pixel_layout
from jsoftmax.io._tables import cells
from jsoftmax.io._tables.csv_layout import filled_rows, find_layout, split_rows
from jsoftmax.io._tables.table import Chunk, Table

_BLOCK_BYTES = 2**23
_WIDE = 4000  # columns, each of which costs time in every block
_BLOCKS_AT_ONCE = 2  # each on all of Polars' threads, while the next is read
_TYPED_ROWS = 10  # these suggest which columns to parse straight to numbers
_NUMERALS = re.compile(r"[-+\d.,eE ]*")
_UNPARSED = re.compile(r"\d[- ]|\.\d*\.|^[eE]", re.MULTILINE)  # dates, grades and padding
_REFUSALS = pl.exceptions.PolarsError, OSError  # the second if it takes the text for zlib's


class CsvTable(Table):
    def __init__(self, path: Path, request: Request) -> None:
        self._path = path
        self._separator, names, self._first_line, rows = find_layout(path, request)
        self.has_header = names is not None
        if names is None:
            names = [str(i + 1) for i in range(len(rows[0]))]
        while len(names) > 1 and not names[-1].strip():
            names.pop()
        super().__init__(str(path), names)
        # Past the first column, one without a name has to be empty.
        self._width = max(len(names), min(map(len, rows), default=0))
        self._unnamed = [i for i in range(1, self._width) if not "".join(names[i : i + 1]).strip()]

        self._head = rows

    def chunks(self, columns: Sequence[int], texts: Collection[int]) -> Iterator[Chunk]:
        self._inspect([column for column in columns if column not in texts])
        start, lines = 0, list[int]()  # of rows of blank cells that no row has yet followed
        parse = partial(self._parse, columns=columns, texts=texts)
        with ThreadPoolExecutor(_BLOCKS_AT_ONCE) as pool:
            for frame, found in pool.map(parse, self._blocks(), buffersize=_BLOCKS_AT_ONCE):
                blanks = [(0, line) for line in lines] + found
                lines = [line for row, line in blanks if row == len(frame)]
                blanks = blanks[: len(blanks) - len(lines)]
                self.blank_lines += [line for _, line in blanks]
                if len(frame):
                    yield Chunk(frame, start, [start + row for row, _ in blanks])
                start += len(frame)

    def row_name(self, row: int) -> str:
        rows = filled_rows(self._path, self._separator)
        lines = (row.line for row in rows if row.line >= self._first_line)
        return f"row {row + 1} (line {next(islice(lines, row, None))})"

    def _inspect(self, columns: list[int]) -> None:
        """From their first cells: the decimal mark, the word for missing, and which are numbers."""
        head = dict(enumerate(zip_longest(*self._head, fillvalue="")))
        head = {i: head[i] for i in columns if i in head}
        typed = {i: {*column[:_TYPED_ROWS]} - MISSING_WORDS for i, column in head.items()}
        numeric = [i for i in head if _NUMERALS.fullmatch("".join(typed[i]))]
        sample = {cell for i in numeric for cell in head[i]}
        self.decimal_mark = cells.decimal_mark(sample, "," if self._separator == ";" else ".")
        self._null = min(MISSING_WORDS.intersection(sample) - {""}, default="")
        pixels = set((pixel_layout(self.columns) or [()])[0])
        self._numeric = {
            str(i): pl.UInt8 if i in pixels and "".join(typed[i]).isdecimal() else pl.Float64
            for i in numeric
            if not _UNPARSED.search("\n".join(typed[i]))
        }

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Runs of whole rows from below the header, each with the number of its first line."""
        line = 1
        for block in line_blocks(self._path, _BLOCK_BYTES * (1 + self._width // _WIDE)):
            if line == 1:
                line = self._first_line
                above = re.match(rb"([^\r\n]*(\r\n?|\n|$)){%d}" % (line - 1), block)
                block = block[above.end() if above else 0 :].removeprefix(codecs.BOM_UTF8)
            yield line, block
            line += _count(block, "\n")

    def _parse(
        self, numbered: tuple[int, bytes], columns: Sequence[int], texts: Collection[int]
    ) -> tuple[pl.DataFrame, list[tuple[int, int]]]:
        """A block's cells, and for each of its rows of blank cells the next row and the line."""
        (line, block), frame, blanks = numbered, None, list[tuple[int, int]]()
        if not (b"\r" in block and re.search(rb"\r(?!\n)", block)):
            with suppress(*_REFUSALS):
                frame = self._read(block)
        if frame is None or not self._is_rectangle(frame, block):
            block, blanks = self._mended(block, line)
            frame = self._read(block) if block else pl.DataFrame()
        if not len(frame):
            return frame, blanks
        frame = frame.drop(set(frame.columns).difference(map(str, columns)))
        return cells.numbers_where_possible(frame, texts, self.decimal_mark), blanks

    def _read(self, block: bytes) -> pl.DataFrame:
        read = partial(pl.read_csv, block, has_header=False, separator=self._separator)
        schema = dict.fromkeys(map(str, range(self._width)), pl.String)
        numeric, comma = self._numeric, self.decimal_mark == ","
        if not (comma and b"." in block):  # Polars would take either mark
            nulls = dict.fromkeys(numeric, self._null) if self._null else None
            with suppress(pl.exceptions.ComputeError):
                return read(schema=schema | numeric, null_values=nulls, decimal_comma=comma)
        return read(schema=schema)

    def _is_rectangle(self, frame: pl.DataFrame, block: bytes) -> bool:
        """Whether each line that Polars has read has a cell for each name, and is not blank."""
        if any(frame.to_series(i).null_count() < len(frame) for i in self._unnamed):
            return False
        padded = pl.col(pl.String).str.contains('^ +"').any()
        if self._has_padded_quote(block) and frame.select(padded).to_numpy().any():
            return False
        if frame.to_series(-1).has_nulls():
            quoted = pl.col(pl.String).str.count_matches(self._separator, literal=True).sum()
            within = frame.select(quoted).to_numpy().sum() if b'"' in block else 0
            if _count(block, self._separator) - within != len(frame) * (self._width - 1):
                return False
        suspects = pl.repeat(True, len(frame), eager=True)
        for column in frame:
            blank = column.is_null()
            if column.dtype == pl.String:
                blank = blank | (column.str.strip_chars() == "")
            if not (suspects := suspects & blank).any():
                return True
        return False

    def _has_padded_quote(self, block: bytes) -> bool:
        return b'"' in block and f'{self._separator} "'.encode() in block

    def _mended(self, block: bytes, line: int) -> tuple[bytes, list[tuple[int, int]]]:
        """The block's rows as a rectangle, and its rows of blank cells."""
        try:
            text = io.StringIO(block.decode(), newline="")
        except UnicodeDecodeError as error:
            raise not_utf8(self._path, error) from None
        padded = self._separator == " " or self._has_padded_quote(block)
        rows, blanks, named = list[list[str]](), [], len(self.columns)
        for number, _, row in split_rows(self._path, text, self._separator, line, padded=padded):
            if not any(map(str.strip, row)):
                if self._separator != " " and (len(row) > 1 or row == [""] * named):
                    blanks.append((len(rows), number))
                continue
            place = f"{self.name}, line {number}"
            if len(row) < named or "".join(row[named:]).strip():
                expected = f"the {'header names' if self.has_header else 'first row has'} {named}"
                raise ValueError(f"{place}: found {counted(len(row), 'cell')}, but {expected}")
            for column in self._unnamed:
                if column < named and row[column].strip():
                    raise ValueError(f"{place}: column {column + 1} has a value but no name")
            rows.append(row[:named] + [""] * (self._width - named))
        mended = io.StringIO()
        csv.writer(mended, delimiter=self._separator, quoting=csv.QUOTE_ALL).writerows(rows)
        return mended.getvalue().encode(), blanks


def _count(block: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))
