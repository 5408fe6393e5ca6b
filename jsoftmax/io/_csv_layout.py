"""The layout of a delimited text file: its separator, its records and its header."""

import csv
import re
import statistics
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from jsoftmax.io._duckdb import connect, literal_path
from jsoftmax.io._files import Record, text_lines
from jsoftmax.io._numerals import is_number

HEAD_LINES = 200


def find_separator(path: Path) -> str:
    """Ask DuckDB's sniffer, about the first lines.

    Only the separator is taken from it: its guesses at comments and at rows to skip can drop data.
    """
    # It would be misled by quoted text, and by names such as `Width, cm` above decimal commas.
    head = "".join(
        line.replace(", ", " ") if ";" in line or "\t" in line else line
        for line in islice(text_lines(path), HEAD_LINES)
    )
    with tempfile.TemporaryDirectory() as folder, connect(str(path)) as connection:
        sample = Path(folder) / "head.csv"
        sample.write_text(re.sub(r'"[^"]*"', "x", head), "utf-8")
        ((separator,),) = connection.execute(
            """SELECT Delimiter FROM sniff_csv(?, all_varchar = true, quote = '', comment = '',
            null_padding = true, strict_mode = false, ignore_errors = true)""",
            [literal_path(sample)],
        ).fetchall()
    return separator


def records(path: Path, separator: str) -> Iterator[Record]:
    """The records that are not wholly empty. One may span lines, inside quotes."""
    lines = enumerate(text_lines(path), 1)
    nothing = f'{separator}" \t\n'
    blanks: list[int] = []

    def continuation(taken: list[str]) -> Iterator[str]:
        for _, text in lines:
            taken.append(text)
            yield text

    for line, text in lines:
        if '"' in text and text.count('"') % 2:
            taken = [text]
            split(path, line, chain([text], continuation(taken)), separator)
            text = "".join(taken)
        if not text.strip(nothing):
            if separator in text or '"' in text:  # cells, unlike an empty line
                blanks.append(line)
        elif blanks:
            yield Record(line, text, blanks)
            blanks = []
        else:
            yield Record(line, text)


def split(path: Path, line: int, text: Iterable[str], separator: str) -> list[str]:
    """The cells of the record that `text` starts with."""
    try:
        return next(csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: check the quotes in this row ({error})") from None


def find_header(path: Path, separator: str) -> tuple[int, list[str]]:
    """How many records come before the data, and the column names."""
    head = list(islice(records(path, separator), HEAD_LINES))
    if not head:
        raise ValueError(f"{path}: the file is empty")
    rows = [split(path, line, [text], separator) for line, text, _ in head]
    index = _header_index(rows)
    names, below = rows[index], range(index + 1, len(rows))
    # R's write.table quotes a name for each row, and puts nothing above that column.
    if below and all(
        len(rows[i]) == len(names) + 1 and rows[i][-1] and head[i].text.startswith('"')
        for i in below
    ):
        names = ["", *names]
    while len(names) > 1 and not names[-1].strip():
        names.pop()
    numbered = [str(i) for i in range(len(names))]  # as pandas names an array's columns
    if all(map(is_number, names)) and names != numbered:
        raise ValueError(f"{path}, line {head[index].line}: expected a header row of column names")
    return index + 1, names


def _header_index(rows: Sequence[list[str]]) -> int:
    """Titles have fewer filled cells than the data, so the header is the first full row.

    If that row is data, the header is the one above it, and lacks some names.
    """
    # The first cell always counts, since an index column has no name.
    filled = [1 + sum(bool(cell.strip()) for cell in row[1:]) for row in rows]
    usual = statistics.median_low(filled[len(rows) // 2 :])
    full = next(i for i, count in enumerate(filled) if count >= usual)
    if full == 0 or filled[full - 1] < max(2, usual / 2):
        return full
    is_data = any(map(is_number, rows[full])) and not any(map(is_number, rows[full - 1]))
    return full - 1 if is_data else full
