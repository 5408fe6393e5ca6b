"""Any frame as one of Polars."""

from typing import Any

import numpy as np
import polars as pl

from jsoftmax._fork import refuse_if_forked
from jsoftmax.io._tables import cells


def to_polars(frame: Any, name: str) -> pl.DataFrame:
    """From pandas or Arrow, in plain types. Its columns are named by their positions."""
    refuse_if_forked("Polars")
    if hasattr(frame, "iloc"):
        columns = [_from_pandas(column, name) for _, column in frame.items()]
    else:
        columns = (frame if isinstance(frame, pl.DataFrame) else _from_arrow(frame)).get_columns()
    return pl.DataFrame([column.ext.storage().alias(str(i)) for i, column in enumerate(columns)])


def as_matrix(frame: pl.DataFrame) -> np.ndarray | None:
    """The frame in its own type; None unless it is of numbers that NumPy has."""
    plain = (
        t.is_float() or (t.is_integer() and t not in (pl.Int128, pl.UInt128))
        for t in {*frame.dtypes}
    )
    return frame.to_numpy() if all(plain) else None


def _from_arrow(table: Any) -> pl.DataFrame:
    """Polars keeps only a dictionary of text as categories."""
    coded = [field.name for field in table.schema if hasattr(field.type, "index_type")]
    frame = pl.DataFrame(table)
    return frame.with_columns(cells.as_text(frame[name]).cast(pl.Categorical) for name in coded)


def _from_pandas(column: Any, name: str) -> pl.Series:
    """Polars' own conversion needs PyArrow, and refuses objects of mixed types."""
    kind, categorical = column.dtype.kind, column.dtype.name == "category"
    if kind == "c":
        raise TypeError(f"{name} must hold real numbers, but column {column.name!r} is complex")
    if kind in "biuf":
        exact = isinstance(column.dtype, np.dtype) and column.dtype.itemsize <= 8
        return pl.Series(column.to_numpy() if exact else column.to_numpy(float, na_value=np.nan))
    if kind in "Mm":
        times = pl.Series(
            column.to_numpy(f"{kind}8[us]", na_value=np.dtype(f"{kind}8[us]").type("NaT", "us"))
        )
        return times.dt.replace_time_zone("UTC") if getattr(column.dtype, "tz", None) else times
    filled = column.notna().to_numpy()
    if filled.any() and isinstance(column.iloc[filled.argmax()], list | np.ndarray):
        pairs = zip(column, filled, strict=True)
        return pl.Series([np.asarray(v).tolist() if ok else None for v, ok in pairs], strict=False)
    try:
        codes, values = column.factorize()
    except TypeError as error:
        raise TypeError(f"{name}, column {column.name!r}: cannot be encoded ({error})") from None
    texts = pl.Series([*map(str, values.tolist()), None], dtype=pl.String).gather(codes)
    return texts.cast(pl.Categorical) if categorical else texts
