"""CSV that is safe to open in a spreadsheet."""

from collections.abc import Sequence
from typing import Any, BinaryIO

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_NUMBER = r"^ *[-+](\d*[.,]?\d*|\d+\.?\d*[eE][-+]?\d+)$"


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
