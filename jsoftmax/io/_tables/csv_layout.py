"""The layout of a delimited text file, from its first rows: the separator and the header.

Polars has to be told both.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, takewhile
from pathlib import Path
from statistics import multimode
from typing import NamedTuple

from jsoftmax.io._dataset import Request
from jsoftmax.io._files import text_lines
from jsoftmax.io._labels import LABEL_NAMES, MISSING_WORDS, label_value, tidy

_SEPARATORS = "\t;|,"  # a tie goes to the first, which is the least likely to stand in a cell
_HEAD_ROWS = 200
_HEAD_CHARACTERS = 2**16  # no more are looked at, past the fewest rows
_FEWEST_ROWS = 20
_SHORTEST_SPECTRUM = 8


class Row(NamedTuple):
    line: int  # on which it starts
    end: int  # the line after its last
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    names: list[str] | None  # None without a header
    first_line: int  # below the header
    head: list[list[str]]  # the first rows of data


def split_rows(
    path: Path, lines: Iterable[str], separator: str, first_line: int = 1, *, padded: bool = True
) -> Iterator[Row]:
    """The rows in these lines. If they are `padded`, spaces after a separator do not count."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield Row(line, line := first_line + reader.line_num, cells)
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: check the quotes in this row ({error})") from None


def filled_rows(path: Path, separator: str) -> Iterator[Row]:
    """The file's rows that are not wholly blank."""
    rows = split_rows(path, text_lines(path), separator)
    return (row for row in rows if any(map(str.strip, row.cells)))


def find_layout(path: Path, request: Request) -> Layout:
    lines = _first_lines(path)
    if any(line.lower().startswith(("@relation", "@attribute")) for line in lines):
        raise ValueError(f"{path}: ARFF files are not read; save the table as CSV")
    wanted = request.schema and request.schema.columns
    alone = not lines or wanted == (tidy(lines[0]),)  # one column, whatever marks it holds
    separator = request.separator or ("\t" if alone else _find_separator(lines))
    head = list(islice(filled_rows(path, separator), len(lines)))
    if not head:
        raise ValueError(f"{path}: the file is empty")
    rows = [row.cells for row in head]
    if separator == " ":  # spaces at the end of a line make no cell
        rows = [cells if cells[-1] else cells[:-1] for cells in rows]
    width = _usual([len(cells) for cells in rows])
    if request.has_header is False:
        titles = takewhile(lambda cells: len(cells) == 1 < width, rows)
        top = max(len(list(titles)), _comments(rows))
        return Layout(separator, None, head[top - 1].end if top else 1, rows[top:])

    index, names = _find_header(rows, separator, width)
    if _has_row_names(names, rows[index + 1 :], lines[-1]):
        names = ["", *names]
    if not request.header and _is_data(names, rows[index + 1 :], request):
        raise ValueError(
            f"{path}, line {head[index].line}: expected a header row, but this looks like data; "
            "pass header=False (--no-header), or header=True (--header) if these are names"
        )
    return Layout(separator, names, head[index].end, rows[index + 1 :])


def is_number(cell: str) -> bool:
    """Whether a cell is a boolean, or a number with either decimal mark."""
    return label_value(cell.strip().replace(",", ".")) is not None


def _first_lines(path: Path) -> list[str]:
    lines, size = [], 0
    for line in islice(filter(str.strip, text_lines(path)), _HEAD_ROWS):
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(lines) >= _FEWEST_ROWS:
            break
    return lines


def _find_separator(lines: list[str]) -> str:
    """The mark that gives the most rows one width. Spaces stand in text, so they need more."""
    text = re.sub(r'"(?<![^\n\t;|, ]")([^"]|"")*+("|\Z)', '""', "".join(lines))
    lines = [line for line in text.split("\n") if line.strip()]

    def evenness(separator: str) -> tuple[int, int]:
        widths = [line.count(separator) + 1 for line in lines]
        usual = _usual(widths)
        even = [width == usual > 1 for width in reversed(widths)]
        return sum(even[: (len(even) + 1) // 2]), [*even, False].index(False)

    if evenness(best := max(_SEPARATORS, key=evenness)) > (0, 0):
        return best
    first, last = lines[0].split(), lines[-1].split()
    return " " if len(first) > 1 and any(c == '""' or is_number(c) for c in last) else ","


def _usual(widths: list[int]) -> int:
    """The commonest width in the lower half of the rows, where there are no titles."""
    return max(multimode(widths[len(widths) // 2 :]), key=widths.count)


def _comments(rows: Sequence[list[str]]) -> int:
    """The number of rows at the top that start with a `#` of its own."""
    return len(list(takewhile(lambda cells: re.match(r"#( |$)", cells[0]), rows[:-1])))


def _find_header(rows: list[list[str]], separator: str, width: int) -> tuple[int, list[str]]:
    """The header's place among the rows, and its names.

    Titles have fewer filled cells than the data, so it is the first full row.
    """
    top = _comments(rows)
    first, below = rows[top], rows[top + 1 :]
    if top and (any(map(is_number, first)) or not _has_words_above_numbers(first, below)):
        text = separator.join(rows[top - 1])  # as numpy.savetxt writes it, with any separator
        for names in rows[top - 1], re.split(r"[,;\s]+", text.lstrip("# ")):
            if len(names) == width and (names[0] != "#" or separator != " "):
                return top - 1, [re.sub(r"^# +(?!of )", "", names[0]), *names[1:]]

    # The first cell always counts, since an index column has no name.
    filled = [1 + len(list(filter(str.strip, cells[1:]))) for cells in rows]
    full = max(filled[i] for i in range(len(rows) // 2, len(rows)) if len(rows[i]) == width)
    index = next(i for i in range(len(rows)) if filled[i] >= full and i >= min(top, len(rows) // 2))
    above = rows[index - 1]
    if index > top and filled[index - 1] >= max(2, full / 2):  # a header that lacks some names?
        index -= any(map(is_number, rows[index])) and not any(map(is_number, above))
    return index, rows[index]


def _has_row_names(names: list[str], below: Sequence[list[str]], line: str) -> bool:
    """R's `write.table` names or numbers each row, and puts nothing above that column."""
    longer = all(len(cells) == len(names) + 1 and cells[-1] for cells in below)
    numbered = all(cells[0] == str(number) for number, cells in enumerate(below, 1))
    return bool(below) and longer and (line.startswith('"') or numbered)


def _has_words_above_numbers(first: list[str], below: Sequence[list[str]]) -> bool:
    below = [cells for cells in below if cells != first]  # joined files repeat their header
    for i, cell in enumerate(first):
        if cell.strip() not in MISSING_WORDS and not is_number(cell):
            column = {cells[i].strip() for cells in below if i < len(cells)} - MISSING_WORDS
            if column and all(map(is_number, column)):
                return True
    return False


def _is_data(first: list[str], below: Sequence[list[str]], request: Request) -> bool:
    """Whether the row in the header's place holds numbers, or values that come again below."""
    cells = {i: text for i, cell in enumerate(first) if (text := tidy(cell))}
    wanted = request.schema and request.schema.columns
    if (wanted and {*wanted} <= {*cells.values()}) or _has_words_above_numbers(first, below):
        return False
    words = {i: text for i, text in cells.items() if not is_number(text)}
    if any(text.casefold() in LABEL_NAMES and text != "y" for text in words.values()):
        return False
    again = [i for i in words if any(cells[i] in map(tidy, row[i : i + 1]) for row in below)]
    numbers = [text for i, text in cells.items() if i not in words]
    if not numbers:
        return 2 * sum(cells[i] != "y" for i in again) >= max(len(words), 1)
    if not words:  # pandas numbers an array's columns from 0
        fractions = any("." in cell for row in below for cell in row)
        return numbers != list(map(str, range(len(numbers)))) or not (fractions or len(numbers) > 3)
    named = {text.casefold() for text in words.values()}
    is_named = "y" in named or ((request.label or "").casefold() in named and _is_axis(numbers))
    return bool(again) or not is_named


def _is_axis(names: Sequence[str]) -> bool:
    """Whether numbers run as years or wavelengths do."""
    steps = {float(label_value(b) or 0) - float(label_value(a) or 0) for a, b in pairwise(names)}
    one_way = len(names) >= _SHORTEST_SPECTRUM and (min(steps) > 0 or max(steps) < 0)
    return steps == {1} or one_way
