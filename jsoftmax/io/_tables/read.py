"""Turning a table's files into blocks of features and labels."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jsoftmax._fork import refuse_if_forked
from jsoftmax.io import _labels
from jsoftmax.io._dataset import Dataset, NoLabels, Request
from jsoftmax.io._files import PARQUET_MAGIC, first_bytes
from jsoftmax.io._memory import aligned_empty
from jsoftmax.io._pixels import BYTE_SCALE, are_bytes, pixel_scale, scale_pixels
from jsoftmax.io._schema import Schema
from jsoftmax.io._tables import cells, encoder
from jsoftmax.io._tables.columns import Roles, assign_roles
from jsoftmax.io._tables.csv import CsvTable
from jsoftmax.io._tables.parquet import ParquetTable
from jsoftmax.io._tables.table import Chunk, Parts, Table

type Place = Callable[[int, int], str]

_ADVICE = (
    "name the column in ignore= (--ignore) or, if these are categories, "
    "in categorical= (--categorical)"
)


def open_table(paths: Sequence[Path], request: Request) -> Table:
    """The table in a CSV or Parquet file, or in several with the same columns."""
    refuse_if_forked("Polars")
    parts = [
        ParquetTable(path)
        if first_bytes(path).startswith(PARQUET_MAGIC)
        else CsvTable(path, request)
        for path in paths
    ]
    return parts[0] if len(parts) == 1 else Parts(str(paths[0].parent), parts)


def read_table(paths: Sequence[Path], request: Request) -> Iterator[Dataset]:
    """The table's blocks. What was left out or filled in is reported once, after the last."""
    request.refuse(f"{paths[0]}, whose labels are a column", "labels")
    table = open_table(paths, request)
    reading = _Reading(table, assign_roles(table, request), request)
    wanted, texts = reading.roles.wanted, reading.roles.texts
    chunks = table.blocks(wanted, texts, request.rows) if request.rows else None
    yield from map(reading.block, chunks or [table.whole(wanted, texts)])
    reading.report()


class _Reading:
    """One pass over a table, and the counts of what it met."""

    def __init__(self, table: Table, roles: Roles, request: Request) -> None:
        self.table, self.roles, self.request = table, roles, request
        self._surprises: encoder.Surprises = Counter()
        self._unlabelled: Counter[str] = Counter()  # by what stood in the label's place
        self._n_rows = 0

    def block(self, chunk: Chunk) -> Dataset:
        frame, schema, roles = chunk.frame, self.request.schema, self.roles
        y, labelled = np.empty(0), np.ones(len(frame), bool)
        if roles.label is not None:
            y, labelled = self._labels(frame[str(roles.label)], chunk.start)
            frame = frame if labelled.all() else frame.filter(labelled)
        self._n_rows += len(frame)
        if not (self._n_rows or self.request.rows):
            self.report()

        def place(row: int, column: int) -> str:
            return self.table.place(chunk.start + int(np.flatnonzero(labelled)[row]), column)

        X, schema = self._encode(frame, schema, place) if schema else self._learn(frame, y, place)
        kept = {self.table.columns[c]: cells.as_text(frame[str(c)]) for c in roles.kept}
        return Dataset(
            X,
            y,
            sample_weight=self._weights(frame, place),
            schema=schema,
            blank_rows=()
            if self.request.with_labels
            else tuple(r - chunk.start for r in chunk.blanks),
            unlabelled_rows=tuple(np.flatnonzero(~labelled).tolist()),
            kept=pl.DataFrame(kept) if kept else None,
        )

    def report(self) -> None:
        name, lines = self.table.name, self.table.blank_lines
        words = _labels.listing(sorted(self._unlabelled.keys() - {""}))
        advice = words and f"; if {words} is a real label, pass it as not_missing= (--not-missing)"
        if not self._n_rows:
            raise NoLabels(f"{name}: no row has a label{advice}")
        if advice or (self._unlabelled and self.request.schema):  # else the schema counts them
            rows = _labels.counted(self._unlabelled.total(), "row")
            warnings.warn(f"{name}: left out {rows} without a label{advice}", stacklevel=2)
        if lines and not self.request.with_labels:
            place = f"{name}, line{'s' * (len(lines) > 1)} {_labels.listing(lines)}"
            warnings.warn(f"{place}: a row of blank cells gets no prediction", stacklevel=2)
        encoder.warn_of_surprises(name, self._surprises)

    def _labels(self, column: pl.Series, start: int) -> tuple[np.ndarray, np.ndarray]:
        """The labels that are there, and the mask of their rows."""
        position, schema = int(column.name), self.request.schema
        values, codes = cells.as_coded(column, lambda row: self.table.place(start + row, position))
        missing = _labels.missing_words(self.request.real_words)
        counts = np.bincount(codes, minlength=len(values)).tolist()
        real = np.array([value not in missing for value in values])
        for value, count in zip(values, counts, strict=True):
            self._unlabelled += {value: count} if value in missing else {}
        places = np.flatnonzero(real)
        labels = _labels.parse_labels([values[i] for i in places])
        if schema:
            labels = _labels.match_labels(
                labels,
                schema.integer_labels,
                lambda i: self.table.place(start + int((codes == places[i]).argmax()), position),
            )
        else:
            where = f"{self.table.name}, column {self.table.columns[position]!r}"
            _labels.warn_of_near_twins(where, sorted(values[i] for i in places))
        labelled = real[codes]
        return labels[(np.cumsum(real) - 1)[codes[labelled]]], labelled

    def _weights(self, frame: pl.DataFrame, place: Place) -> np.ndarray | None:
        if (position := self.roles.weight) is None:
            return None
        mark = self.table.decimal_mark
        typed = cells.typed(frame, {position: "weight"}, {position: "numbers"}, mark, place)
        for rows in typed.blanks.values():
            raise ValueError(f"{place(rows[0], position)}: the weight is missing")
        return typed.numbers[:, 0].astype(np.float64)

    def _learn(self, frame: pl.DataFrame, y: np.ndarray, place: Place) -> tuple[Any, Schema]:
        table, roles, mark = self.table, self.roles, self.table.decimal_mark
        names = {position: table.columns[position] for position in roles.features}
        kinds: dict[int, encoder.Kind] = {
            c: "categories" if c in roles.categorical else cells.kind_of(frame[str(c)], mark)
            for c in names
        }
        columns = cells.typed(frame, names, kinds, mark, place, _ADVICE)
        named = {names[position]: kind for position, kind in kinds.items()}
        schema = replace(
            encoder.learn(table.name, named, columns, self.request.real_words),
            label=None if roles.label is None else table.columns[roles.label],
            weight=None if roles.weight is None else table.columns[roles.weight],
            pixel_scale=1.0,
            integer_labels=_labels.are_integers(y),
            unlabelled=self._unlabelled.total(),
            numbered=0 if table.has_header else len(table.columns),
        )
        X = encoder.encode(schema, columns, self._surprises)
        if roles.image_shape and X is columns.numbers:
            scale = BYTE_SCALE if are_bytes(X) else 1.0
            schema = replace(schema, image_shape=roles.image_shape, pixel_scale=scale, means={})
        return self._scaled(X, schema.pixel_scale or 1.0), schema

    def _encode(self, frame: pl.DataFrame, schema: Schema, place: Place) -> tuple[Any, Schema]:
        table, features, mark = self.table, self.roles.features, self.table.decimal_mark
        names = dict(zip(features, schema.columns or map(str, features), strict=True))
        kinds = {position: encoder.kind_in(schema, name) for position, name in names.items()}
        if schema.columns is None:
            vectors = (c for c in features if cells.kind_of(frame[str(c)], mark) == "vectors")
            kinds |= dict.fromkeys(vectors, "vectors")
        columns = cells.typed(frame, names, kinds, mark, place)
        own = schema
        if schema.columns is None:
            widths = {name: matrix.shape[1] for name, matrix in columns.vectors.items()}
            own = replace(schema, columns=tuple(names.values()), widths=widths)
            if (width := sum(map(len, own.spans.values()))) != schema.n_features:
                given = _labels.listing([table.columns[column] for column in features])
                raise ValueError(
                    f"{table.name} has {width} features; expected {schema.n_features}: {given}"
                )
        X = encoder.encode(own, columns, self._surprises)
        byte_images = bool(self.roles.image_shape) and are_bytes(X)
        return self._scaled(X, pixel_scale(table.name, schema, byte_images)), schema

    def _scaled(self, X: Any, scale: float) -> Any:
        if scale == 1:
            return X.astype(np.float64, copy=False)
        return scale_pixels(self.table.name, X, scale, aligned_empty(X.shape, np.float32))
