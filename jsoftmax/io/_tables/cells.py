"""What a column's cells are, and their values as numbers, categories or vectors."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from jsoftmax.io._labels import MISSING_WORDS, tidy
from jsoftmax.io._memory import aligned_empty
from jsoftmax.io._tables.encoder import Coded, Columns, Kind

type Place = Callable[[int], str]  # of a row's cell, for a message

_NEARLY_ALL = 0.9
_FEWEST_IDENTIFIERS = 10
_SAMPLED_CELLS = 100
_COPIED_CELLS, _FEWEST_COPIED_ROWS = 2**18, 512

_WORDS = {word.lower(): None for word in MISSING_WORDS} | {"true": "1", "false": "0"}
_MARKS = {".": "point", ",": "comma"}
_OTHER_MARK = {".": ",", ",": "."}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
# Also what is meant as a number but cannot be read as one, such as $1,200.50 or 12%.
_AMOUNT = r"\(?[-+−]?\p{Sc}? ?\d+([.,'’\s]\d{3})*([.,]\d+)? ?[%\p{Sc}]?\)?"
_NUMERAL = rf"^({_NUMBER}|{_AMOUNT}|\d+\.\d+ \pL+)$"
_PLACEHOLDER = r"^([-–—.*_]+|\\N|(?i:none|missing|unknown))$"
_ENTRIES = rf"\s*{_NUMBER}([\s,]+({_NUMBER}|\.\.\.|nan))*[\s,]*"
_VECTOR = (
    rf"^(\[{_ENTRIES}\]|\{{{_ENTRIES}\}}|\({_NUMBER},{_ENTRIES}\)"
    r"|(-?\d\.\d+(e-\d+)?(, ?| |$)){3,}|(\[np\.\w+\(|tensor\(\[|array\(\[)(?s:.*))$"
)
_AROUND_ENTRIES = r"(np\.\w+|tensor|array|(dtype|device)=.*|[\[\](){},\s])+"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})(,?[T ]\d\d?:\d\d.*)?$"
    r"|^(\d+ days? )?\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?$|^\d+ days$"
)
_SPARK_VECTOR = ["type", "size", "indices", "values"]


def typed(
    frame: pl.DataFrame,
    names: Mapping[int, str],
    kinds: Mapping[int, Kind],
    mark: str,
    place: Callable[[int, int], str],
    advice: str = "",
) -> Columns:
    """The values of the frame's columns at these positions, under these names.

    `advice` is for a cell that is no number, beside correcting it.
    """
    numbers, categories, vectors = {}, {}, {}
    for position, name in names.items():
        column, at = frame[str(position)], partial(_place_in, place, position)
        if kinds[position] == "numbers":
            numbers[name] = as_numbers(column, mark, at, advice)
        elif kinds[position] == "categories":
            categories[name] = as_coded(column, at)
        elif kinds[position] == "vectors":
            vectors[name] = as_vectors(column, at)
    matrix, sums = _as_matrix(list(numbers.values()), len(frame))
    positions = {name: position for position, name in names.items()}
    return Columns.checked(
        list(numbers),
        matrix,
        sums,
        categories,
        vectors,
        lambda row, name: place(row, positions[name]),
    )


def _as_matrix(columns: list[pl.Series], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns of numbers as rows of float64 or bytes, and their sums, taken while in the cache."""
    frame = pl.DataFrame(columns)
    kinds = set(frame.dtypes)
    are_bytes = kinds == {pl.UInt8} and not any(column.has_nulls() for column in columns)
    frame = frame if are_bytes or kinds <= {pl.Float64} else frame.cast(pl.Float64)
    matrix = aligned_empty((n_rows, len(columns)), np.uint8 if are_bytes else np.float64)
    step = max(_COPIED_CELLS // max(len(columns), 1), _FEWEST_COPIED_ROWS)

    def copy(start: int) -> np.ndarray:
        matrix[start : start + step] = rows = frame.slice(start, step).to_numpy()
        with np.errstate(all="ignore"):
            return rows.sum(axis=0, dtype=np.float64)

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool, np.errstate(all="ignore"):
        starts = range(0, n_rows if columns else 0, step)
        return matrix, sum(pool.map(copy, starts), np.zeros(len(columns)))


def _place_in(place: Callable[[int, int], str], column: int, row: int) -> str:
    return place(row, column)


def _is_numeric(kind: pl.DataType) -> bool:
    return kind.is_numeric() or kind in (pl.Boolean, pl.Null)


def kind_of(column: pl.Series, mark: str) -> Kind:
    """How a column of the training table is to be used."""
    kind = column.dtype
    if _is_numeric(kind):
        return "numbers"
    if kind.is_temporal():
        return "date"
    if kind.is_nested():
        return "vectors"
    if kind in (pl.Categorical, pl.Enum):
        return "categories"
    text = as_text(column).str.strip_chars().rename("cell")
    filled = text.filter(~text.is_in(MISSING_WORDS))
    sample = filled.head(_SAMPLED_CELLS)
    if not any(_parsed(part.to_frame(), mark)[1] for part in (sample, filled)):
        return "numbers"
    if 2 * sample.str.contains(_VECTOR).sum() > len(sample):
        return "vectors"
    distinct, counts = filled.value_counts()
    numerals, dates = (distinct.str.contains(pattern) for pattern in (_NUMERAL, _DATE))
    if numerals.sum() > 2:  # beside these, a dash is a number that is not known
        numerals |= distinct.str.contains(_PLACEHOLDER)
    words = len(filled) - counts.filter(numerals).sum()
    few_cells = words <= max((1 - _NEARLY_ALL) * len(filled), min(2, len(filled) / 2))
    if few_cells or numerals.sum() >= _NEARLY_ALL * len(distinct):
        return "numbers"  # and the cells that are none will be refused
    if counts.filter(dates).sum() >= _NEARLY_ALL * len(filled):
        return "date"
    unique = len(distinct) >= max(_FEWEST_IDENTIFIERS, _NEARLY_ALL * len(filled))
    return "identifier" if unique else "categories"


def decimal_mark(cells: Iterable[str], usual: str) -> str:
    """The usual mark, unless the cells prove the other alone: `1,234` may be in thousands."""
    other = _OTHER_MARK[usual]
    marked = [cell.strip() for cell in cells if other in cell]
    return other if _proves(marked, other) and not _proves(cells, usual) else usual


def _proves(cells: Iterable[str], mark: str) -> bool:
    fraction = re.compile(rf"[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?")
    return any(fraction.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)


def numbers_where_possible(frame: pl.DataFrame, texts: Collection[int], mark: str) -> pl.DataFrame:
    """The frame, with each column of text that holds only numbers as those, but for `texts`."""
    if names := [
        name for name in frame.select(pl.col(pl.String)).columns if int(name) not in texts
    ]:
        _, worded = _parsed(frame[:_SAMPLED_CELLS, names], mark)
        if names := [name for name in names if name not in worded]:
            numbers, worded = _parsed(frame[names], mark)
            return frame.with_columns(numbers.drop(worded))
    return frame


def _parsed(texts: pl.DataFrame, mark: str) -> tuple[pl.DataFrame, list[str]]:
    """Numbers, with NaN for missing and null for other text; and the columns that have the last."""
    text = pl.all().str.strip_chars().str.to_lowercase().replace(_WORDS).fill_null("nan")
    if mark == ",":
        text = text.str.replace_many(_OTHER_MARK)
    numbers = texts.select(text.cast(pl.Float64, strict=False))
    return numbers, [column.name for column in numbers if column.has_nulls()]


def as_numbers(column: pl.Series, mark: str, place: Place, advice: str) -> pl.Series:
    """The column as numbers, with null or NaN where one is missing."""
    kind = column.dtype
    if _is_numeric(kind):
        return column
    if kind.is_nested():
        raise ValueError(f"{place(0)}: expected one number, found a list")
    text, other = as_text(column).str.strip_chars(), _OTHER_MARK[mark]
    numbers = _parsed(text.to_frame(), mark)[0].to_series()
    if not numbers.has_nulls():
        return numbers
    otherwise = _parsed(text.to_frame(), other)[0].to_series()
    if not otherwise.has_nulls() and _proves(text.drop_nulls(), other):
        return otherwise

    neither = numbers.is_null() & otherwise.is_null()
    row = (neither if neither.any() else numbers.is_null()).arg_true()[0]
    if neither.any():
        advice = "correct it or leave it blank" + (advice and f", or {advice}")
        raise ValueError(f"{place(row)}: {text[row][:40]!r} is not a number; {advice}")
    if otherwise.has_nulls():
        problem = f"{text[row]!r} has a {_MARKS[other]}, but other numbers a {_MARKS[mark]}"
    else:
        problem = f"the {_MARKS[other]} in {text[row]!r} could mark thousands or decimals"
    raise ValueError(f"{place(row)}: {problem}; use one decimal mark and no thousands separator")


def as_text(column: pl.Series) -> pl.Series:
    """Values as pandas would write them to CSV, with times in UTC if they have a zone."""
    kind = column.dtype
    if kind == pl.Boolean:
        return column.replace_strict({True: "True", False: "False"}, return_dtype=pl.String)
    if isinstance(kind, pl.Datetime):
        if kind.time_zone:
            column = column.dt.convert_time_zone("UTC")
        text = column.dt.to_string("%Y-%m-%d %H:%M:%S%.9f").str.replace(r"\.?0*$", "")
        return text + "+00" if kind.time_zone else text
    if kind == pl.Duration:
        return column.dt.to_string()
    if kind in (pl.Object, pl.Binary) or kind.is_nested():
        values = column.to_list()
        texts = (v.decode(errors="backslashreplace") if type(v) is bytes else v for v in values)
        return pl.Series(column.name, [v if v is None else str(v) for v in texts], pl.String)
    return (column.fill_nan(None) if kind.is_float() else column).cast(pl.String)


def as_coded(column: pl.Series, place: Place) -> Coded:
    """The column's distinct values as tidy text, and each row's place among them."""
    if column.dtype.is_nested():
        raise ValueError(f"{place(0)}: expected one value, found a list")
    column = column if column.dtype.is_integer() else as_text(column).fill_null("")
    distinct = column.unique()
    codes = column.replace_strict(distinct, np.arange(len(distinct)), return_dtype=pl.Int64)
    return Coded([tidy(value or "") for value in as_text(distinct)], codes.to_numpy())


def as_vectors(column: pl.Series, place: Place) -> Any:
    """A row for each cell: a list, its text, or the struct in which Spark stores a vector."""
    indices = None
    if isinstance(column.dtype, pl.Struct) and column.struct.fields == _SPARK_VECTOR:
        _, sizes, indices, column = column.struct.unnest()
    elif column.dtype == pl.String:
        column = column.str.replace_all(_AROUND_ENTRIES, " ").str.strip_chars().str.split(" ")
        column = column.cast(pl.List(pl.Float64), strict=False)
    if not _is_numeric(getattr(column.dtype, "inner", column.dtype)):
        raise ValueError(
            f"{place(0)}: expected numbers, found {column.dtype}; leave the column out"
        )
    column = column.cast(pl.List(pl.Float64))
    stored = column.list.len().fill_null(0)
    lengths = (stored if indices is None else sizes.fill_null(stored)).to_numpy()
    ends = np.append(0, np.cumsum(stored.to_numpy(), dtype=np.int64))
    values = column.filter(stored > 0).explode().to_numpy()

    advice = "correct it, or leave the column out"
    for entry in np.flatnonzero(~np.isfinite(values))[:1]:
        row = int(ends.searchsorted(entry, side="right")) - 1
        raise ValueError(f"{place(row)}: a number of the vector is missing or infinite; {advice}")
    width = int(lengths.max(initial=0) and lengths[lengths > 0][0])
    for row in np.flatnonzero((lengths != width) | (width == 0))[:1].tolist():
        problem = f"has {lengths[row]} numbers, but the first has {width}"
        raise ValueError(f"{place(row)}: the vector {problem if width else 'is missing'}; {advice}")
    if indices is None or len(values) == len(column) * width:
        return values.reshape(len(column), width)
    from scipy.sparse import csr_array

    places = indices.fill_null(pl.int_ranges(stored, dtype=pl.Int32, eager=True))
    places = places.filter(stored > 0).explode()
    matrix = csr_array((values, places.to_numpy(), ends), (len(column), width))
    matrix.check_format()
    return matrix
