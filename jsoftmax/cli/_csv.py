"""CSV that is safe to open in a spreadsheet."""

from typing import BinaryIO

lazy import polars as pl

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_NUMBER = r"^ *[-+](\d*[.,]?\d*|\d+\.?\d*[eE][-+]?\d+)$"


def write_csv(frame: pl.DataFrame, file: BinaryIO, names: list[str] | None = None) -> None:
    """Write rows in UTF-8, below a header if `names` are given, which need not be distinct."""
    if names:
        write_csv(pl.DataFrame([names], orient="row"), file)
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    frame = frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
    if frame.width == 1:  # an empty line would be no record
        frame = frame.fill_null("")
    file.write(frame.write_csv(include_header=False).encode())
