"""CSV that is safe to open in a spreadsheet."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from jsoftmax.io._atomic import atomic_write

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_NUMBER = r"^ *[-+](\d*[.,]?\d*|\d+\.?\d*[eE][-+]?\d+)$"


def save_table(path: str | os.PathLike[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Write dictionaries with the same keys as a CSV file, whole or not at all."""
    with atomic_write(path) as file:
        write_csv(file, [[row[name] for row in rows] for name in rows[0]], list(rows[0]))


def write_csv(file: BinaryIO, columns: Sequence[Any], names: Sequence[str] = ()) -> None:
    """Write columns in UTF-8, below their `names` if given, which need not be distinct.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    import polars as pl

    if names:
        write_csv(file, [[name] for name in names])
    frame = pl.DataFrame({str(i): column for i, column in enumerate(columns)}, strict=False)
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    frame = frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
    if frame.width == 1:  # an empty line would be no record
        frame = frame.fill_null("")
    file.write(frame.write_csv(include_header=False).encode())
