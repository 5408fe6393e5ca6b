"""Features from the frames of pandas, Polars and Arrow. Plain numbers need no Polars."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jsoftmax.io._labels import tidy
from jsoftmax.io._pixels import BYTE_SCALE, are_bytes
from jsoftmax.io._process_group import ProcessGroup
from jsoftmax.io._schema import Schema
from jsoftmax.io._tables import encoder
from jsoftmax.io._tables.encoder import Columns, Kind

_ARROW_INDEX = re.compile(r"__index_level_\d+__")  # from pandas


def is_frame(X: Any) -> bool:
    known = hasattr(type(X), "iloc") or hasattr(type(X), "__arrow_c_stream__")
    return known and len(getattr(X, "shape", ())) == 2


def column_names(frame: Any) -> tuple[str, ...]:
    """The names of a frame's columns as text, which is how files and models hold them."""
    return tuple(map(str, frame.column_names if _is_arrow(frame) else frame.columns))


def learn_frame(frame: Any, labelled: np.ndarray, processes: ProcessGroup) -> tuple[Any, Schema]:
    """The features of all rows, and their schema, which is learnt from the `labelled` ones."""
    with processes.together():
        names = column_names(frame)
        for name, count in Counter(names).most_common(1):
            if count > 1:
                raise ValueError(f"X has more than one column named {name!r}")
        kinds, columns = _typed(frame, "X", dict(enumerate(names)), None, labelled)
        schema = encoder.learn("X", dict(zip(names, kinds.values(), strict=True)), columns)
        schema = replace(schema, unlabelled=int((~labelled).sum()))
    processes.agree(columns=names)
    if processes.several:
        schema = encoder.pooled(schema, processes)
    with processes.together():
        if labelled.all() and not processes.several:
            return encoder.encode(schema, columns, Counter()), schema
        return _encode(frame, schema, "X", Counter()), schema


def encode_frame(frame: Any, schema: Schema, name: str = "X") -> Any:
    """The features that `schema` describes, from the columns of the same names.

    The frame may instead hold the features themselves, by their names or merely numbered from 0.
    """
    given = column_names(frame)
    if not {*given} >= {*(schema.columns or ())}:
        if {*given} >= {*(features := schema.feature_names or ())}:
            schema = Schema(len(features), features)
        elif {*given}.isdisjoint(schema.columns or ()) and _is_numbered(frame):
            schema = Schema(len(given), given)
    surprises: encoder.Surprises = Counter()
    X = _encode(frame, schema, name, surprises)
    encoder.warn_of_surprises(name, surprises)
    return X / BYTE_SCALE if schema.pixel_scale == BYTE_SCALE and are_bytes(X) else X


def _encode(frame: Any, schema: Schema, name: str, surprises: encoder.Surprises) -> Any:
    names = _positions(column_names(frame), schema.columns or (), name)
    kinds = {position: encoder.kind_in(schema, column) for position, column in names.items()}
    return encoder.encode(schema, _typed(frame, name, names, kinds, None)[1], surprises)


def _positions(given: Sequence[str], wanted: Sequence[str], name: str) -> dict[int, str]:
    """Where the wanted columns are. A file's names have been tidied, so a frame's may be too."""
    if given == wanted:
        return dict(enumerate(wanted))
    if not {*given} >= {*wanted}:
        given = [c if c in wanted else tidy(c).removeprefix("# ") for c in given]
    counts, places = Counter(given), {column: place for place, column in enumerate(given)}
    for column in wanted:
        if not counts[column]:
            raise ValueError(f"{name} lacks the column {column!r}, which the model needs")
        if counts[column] > 1:
            raise ValueError(f"{name} has more than one column named {column!r}")
    return {places[column]: column for column in wanted}


def _typed(
    frame: Any,
    name: str,
    names: Mapping[int, str],
    kinds: Mapping[int, Kind] | None,
    chosen: np.ndarray | None,
) -> tuple[Mapping[int, Kind], Columns]:
    """The kinds of the columns at these positions, unless given, and their values in some rows."""
    rows = None if chosen is None or chosen.all() else np.flatnonzero(chosen)

    def place(row: int, column: int | str) -> str:
        column = column if isinstance(column, str) else names[column]
        return f"{name}, row {row if rows is None else rows[row]}, column {column!r}"

    frame, numbers = _select(frame, list(names), rows, name)
    indexed = any(map(_ARROW_INDEX.match, names.values()))
    only_numbers = set(kinds.values()) == {"numbers"} if kinds else not indexed
    if only_numbers and numbers is not None:
        with np.errstate(all="ignore"):
            sums = numbers.sum(axis=0, dtype=np.float64)
        columns = Columns.checked(list(names.values()), numbers, sums, {}, {}, place)
        return dict.fromkeys(names, "numbers"), columns
    from jsoftmax.io._tables import cells
    from jsoftmax.io._tables.to_polars import to_polars

    frame = to_polars(frame, name)
    frame.columns = list(map(str, names))
    advice = "" if kinds else "drop the column or, if these are categories, give it that type"
    kinds = kinds or {
        i: "identifier" if _ARROW_INDEX.match(names[i]) else cells.kind_of(frame[str(i)], ".")
        for i in names
    }
    return kinds, cells.typed(frame, names, kinds, ".", place, advice)


def _is_arrow(frame: Any) -> bool:
    return hasattr(type(frame), "column_names")


def _is_numbered(frame: Any) -> bool:
    """Whether it has pandas' numbers for the columns of a bare array."""
    return hasattr(frame, "iloc") and list(frame.columns) == list(range(frame.shape[1]))


def _select(
    frame: Any, positions: list[int], rows: np.ndarray | None, name: str
) -> tuple[Any, Any]:
    """Some columns and rows, and the same as a matrix if they hold plain numbers.

    That keeps the frame's own type and, if possible, its memory.
    """
    if hasattr(frame, "iloc"):
        frame = frame if positions == list(range(frame.shape[1])) else frame.iloc[:, positions]
        frame, dtypes = frame if rows is None else frame.iloc[rows], set(frame.dtypes)
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
        return frame, frame.to_numpy(np.result_type(*dtypes)) if plain else None
    from jsoftmax.io._tables.to_polars import as_matrix, to_polars

    frame = to_polars(frame.select(positions) if _is_arrow(frame) else frame[:, positions], name)
    frame = frame if rows is None else frame[rows]
    return frame, as_matrix(frame)
