"""Turning a table, of whatever file format, into blocks of features and labels."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from jsoftmax.io import _labels
from jsoftmax.io._columns import Names, Roles, assign_roles
from jsoftmax.io._dataset import Dataset, Request, Schema
from jsoftmax.io._memory import aligned_empty
from jsoftmax.io._pixels import BYTE_SCALE, are_bytes, pixel_scale, scale_pixels
from jsoftmax.io._table_format import Chunk, Table

MAX_CATEGORIES = 10_000


def table_blocks(table: Table, request: Request) -> Iterator[Dataset]:
    request.refuse(f"{table.name}, whose labels are a column", "labels")
    roles = assign_roles(table, request)
    if request.schema:
        _check_widths(table, roles, request.schema)
    chunks = _checked_chunks(table, roles.numbers, roles.texts, request.rows)
    for group in ([chunk] for chunk in chunks) if request.rows else [list(chunks)]:
        schema = request.schema or _infer_schema(table, roles, group)
        y = np.empty(0) if roles.label is None else _typed_labels(table, roles.label, group, schema)
        if request.schema is None:
            schema = replace(schema, integer_labels=_labels.are_integers(y))
        weight = None
        if roles.weight is not None:
            weight = np.concatenate([chunk.numbers[:, -1] for chunk in group], dtype=np.float64)
            group[:] = [chunk._replace(numbers=chunk.numbers[:, :-1]) for chunk in group]
        blank_rows = () if request.with_labels else _blank_rows(table, group)
        X = _features(table, roles, group, schema)
        yield Dataset(X, y, sample_weight=weight, schema=schema, blank_rows=blank_rows)


def table_labels(table: Table) -> np.ndarray:
    """Just the label column."""
    names = Names(table)
    if (label := names.default_label(set())) is None:
        raise names.no_label()
    chunks = _checked_chunks(table, [], [label], None)
    return _labels.parse_labels([text for chunk in chunks for text in chunk.texts[0]])


def _checked_chunks(
    table: Table, numbers: list[int], texts: list[int], rows: int | None
) -> Iterator[Chunk]:
    """Chunks with tidy text and no missing value."""
    ends = list(accumulate(table.widths.get(column, 1) for column in numbers))
    for chunk in table.chunks(numbers, texts, rows):
        if not (finite := np.isfinite(chunk.numbers)).all():
            row, i = divmod(int(finite.argmin()), finite.shape[1])
            problem = "missing" if np.isnan(chunk.numbers[row, i]) else "infinite"
            place = table.place_in(chunk, row, numbers[bisect_right(ends, i)])
            raise ValueError(f"{place}: the value is {problem}; correct it or remove the row")
        for column, values in zip(texts, chunk.texts, strict=True):
            tidied = {text: _labels.tidy(text) for text in set(values)}
            values[:] = map(tidied.__getitem__, values)
            if "" in tidied.values():
                place = table.place_in(chunk, values.index(""), column)
                raise ValueError(f"{place}: the value is missing; correct it or remove the row")
        yield chunk


def _blank_rows(table: Table, chunks: list[Chunk]) -> tuple[int, ...]:
    """Where rows of blank cells stood, so that predictions can keep in step with the file."""
    if lines := [line for chunk in chunks for _, line in chunk.blanks]:
        place = f"{table.name}, line{'s' * (len(lines) > 1)} {_labels.listing(lines)}"
        warnings.warn(f"{place}: a row of blank cells gets no prediction", stacklevel=2)
    return tuple(c.start - chunks[0].start + row for c in chunks for row, _ in c.blanks)


def _check_widths(table: Table, roles: Roles, schema: Schema) -> None:
    widths = [table.widths.get(column, 1) for column in roles.features]
    if schema.columns is None and sum(widths) != schema.n_features:
        names = _labels.listing([table.columns[column] for column in roles.features])
        raise ValueError(
            f"{table.name} has {sum(widths)} features; expected {schema.n_features}: {names}"
        )
    for name, width in zip(schema.columns or (), widths, strict=False):
        if width != (expected := schema.widths.get(name, 1)):
            raise ValueError(
                f"{table.name}: column {name!r} has {width} numbers per row; expected {expected}"
            )


def _infer_schema(table: Table, roles: Roles, chunks: list[Chunk]) -> Schema:
    names = table.columns
    categories = {}
    for i, column in enumerate(roles.texts):
        values = tuple(sorted({text for chunk in chunks for text in chunk.texts[i]}))
        if column != roles.label:
            if len(values) > MAX_CATEGORIES:
                raise ValueError(
                    f"{table.name}: column {names[column]!r} has {len(values):,} categories, past "
                    f"the limit of {MAX_CATEGORIES:,}; name it in ignore= (--ignore)"
                )
            categories[names[column]] = values
        _labels.warn_of_near_twins(f"{table.name}, column {names[column]!r}", values)
    widths = {names[c]: table.widths[c] for c in roles.features if c in table.widths}
    columns = tuple(names[column] for column in roles.features)
    pixels = [chunk.numbers[:, : len(columns)] for chunk in chunks]
    return Schema(
        sum(len(categories[c]) if c in categories else widths.get(c, 1) for c in columns),
        columns,
        categories,
        widths,
        label=None if roles.label is None else names[roles.label],
        weight=None if roles.weight is None else names[roles.weight],
        pixel_scale=BYTE_SCALE if roles.image_shape and are_bytes(pixels) else 1.0,
        image_shape=roles.image_shape,
    )


def _typed_labels(table: Table, column: int, chunks: list[Chunk], schema: Schema) -> np.ndarray:
    def place(row: int) -> str:
        row += chunks[0].start
        chunk = next(chunk for chunk in reversed(chunks) if chunk.start <= row)
        return table.place_in(chunk, row - chunk.start, column)

    y = _labels.parse_labels([text for chunk in chunks for text in chunk.texts[-1]])
    return _labels.match_labels(y, schema.integer_labels, place)


def _features(table: Table, roles: Roles, chunks: list[Chunk], schema: Schema) -> np.ndarray:
    """Join chunks into one matrix, emptying the list so that memory is freed on the way."""
    byte_images = bool(roles.image_shape) and are_bytes([chunk.numbers for chunk in chunks])
    scale = pixel_scale(table.name, schema, byte_images)
    first, n = chunks[0].start, sum(len(chunk.numbers) for chunk in chunks)
    X = aligned_empty((n, schema.n_features), np.float64 if scale == 1 else np.float32)
    while chunks:
        chunk = chunks.pop(0)
        out = X[chunk.start - first :][: len(chunk.numbers)]
        if scale != 1:
            scale_pixels(table.name, chunk.numbers, scale, out)
        elif roles.categorical:
            _one_hot(table, roles, chunk, schema, out)
        else:
            out[:] = chunk.numbers
    return X


def _one_hot(table: Table, roles: Roles, chunk: Chunk, schema: Schema, out: np.ndarray) -> None:
    """Fill `out` with the chunk's numbers, and each categorical column expanded in its place."""
    out[:] = 0
    texts = iter(chunk.texts)
    numeric: list[int] = []
    offset = 0
    for name, column in zip(schema.columns or (), roles.features, strict=True):
        if known := schema.categories.get(name):
            values = next(texts)
            positions = {value: i for i, value in enumerate(known, offset)}
            try:
                out[np.arange(len(out)), [positions[value] for value in values]] = 1
            except KeyError as unseen:
                raise ValueError(
                    f"{table.place_in(chunk, values.index(unseen.args[0]), column)}: category "
                    f"{unseen} was not in the training data, which has {_labels.listing(known)}"
                ) from None
            offset += len(known)
        else:
            numeric += range(offset, offset + schema.widths.get(name, 1))
            offset += schema.widths.get(name, 1)
    out[:, numeric] = chunk.numbers
