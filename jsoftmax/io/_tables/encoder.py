"""The encoder: it learns a `Schema` from a table's typed columns, and makes features by one."""

import json
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from jsoftmax.io._labels import (
    MISSING_WORDS,
    listing,
    missing_words,
    places_by_value,
    warn_of_near_twins,
)
from jsoftmax.io._memory import aligned_empty
from jsoftmax.io._process_group import ProcessGroup
from jsoftmax.io._schema import Schema

type Kind = Literal["numbers", "categories", "vectors", "identifier", "date"]
type Surprises = Counter[tuple[str, str]]  # of cells that training had none of, by kind and column

_SPARSE_FROM = 256  # features, if also
_SPARSE_DENSITY = 0.1  # no more than this share of a row can be non-zero
_FEWEST_COUNTED_ROWS = 10
_SAMPLED_ROWS = 64
_COPIED_CELLS = 2**15  # at a time, so that they stay in the cache
_HALF_MAX = np.finfo(np.float64).max / 2
_SURPRISES = {
    "blank": "blanks where training had none get the mean",
    "category": "categories that training never saw count as none",
}


class Coded(NamedTuple):
    """Text, as the values and each row's place among them. A value may stand twice."""

    values: list[str]
    codes: np.ndarray


class Columns(NamedTuple):
    """The values in some rows of a table, by the names of its columns."""

    number_names: list[str]
    numbers: np.ndarray  # (rows, names), NaN where one is missing
    means: np.ndarray  # of the others
    blanks: dict[str, np.ndarray]  # the rows with NaN, for the columns that have any
    categories: Mapping[str, Coded]
    vectors: Mapping[str, Any]
    place: Callable[[int, str], str]  # of a cell, for a message

    @classmethod
    def checked(
        cls,
        names: list[str],
        numbers: np.ndarray,
        sums: np.ndarray,
        categories: Mapping[str, Coded],
        vectors: Mapping[str, Any],
        place: Callable[[int, str], str],
    ) -> Self:
        """The `sums` of the numbers give the means, and show which hold NaN or infinity."""
        means = sums / max(len(numbers), 1)
        blanks, suspects = {}, np.flatnonzero(~np.isfinite(means))
        for j, column in zip(suspects, np.take(numbers, suspects, axis=1).T, strict=True):
            column = column.astype(np.float64)
            for row in np.flatnonzero(np.isinf(column))[:1].tolist():
                problem = "the value is infinite; correct it or remove the row"
                raise ValueError(f"{place(row, names[j])}: {problem}")
            if (missing := np.isnan(column)).any():
                blanks[names[j]] = np.flatnonzero(missing)
            filled = column[~missing]
            means[j] = (filled / (2 * len(filled))).sum().clip(-_HALF_MAX, _HALF_MAX) * 2
        return cls(names, numbers, means, blanks, categories, vectors, place)


def learn(
    name: str, kinds: Mapping[str, Kind], columns: Columns, not_missing: Collection[str] = ()
) -> Schema:
    """The encoding of the table `name`, whose columns are of these kinds."""
    n, missing = len(columns.numbers), missing_words(not_missing)
    categories = {
        column: _sorted("" if value in missing else value for value in coded.values)
        for column, coded in columns.categories.items()
    }
    for column, values in categories.items():
        warn_of_near_twins(f"{name}, column {column!r}", values)
    blanks = {column: len(rows) for column, rows in columns.blanks.items()}
    empty = [c for c in kinds if blanks.get(c) == n or categories.get(c) == ("",)]
    left_out = {c: kind for c, kind in kinds.items() if kind in ("identifier", "date")}
    schema = Schema(
        0,
        tuple(kinds),
        categories,
        {column: matrix.shape[1] for column, matrix in columns.vectors.items()},
        means=dict(zip(columns.number_names, columns.means.tolist(), strict=True)),
        blanks=blanks,
        left_out={**left_out, **dict.fromkeys(empty, "empty")},
        counters=tuple(columns.number_names[j] for j in _counters(columns.numbers)),
        n_rows=n,
        not_missing=tuple(not_missing),
    )
    return _completed(schema, name)


def _sorted(categories: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(categories), key=lambda value: (not value, value)))


def _counters(numbers: np.ndarray) -> list[int]:
    """The columns of whole numbers that all differ, and fill at least half of their range."""

    def count(rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            steps = np.diff(np.sort(rows.astype(np.float64), axis=0), axis=0)
            whole = ((steps >= 1) & (steps % 1 == 0)).all(axis=0)
            return whole & (steps.sum(axis=0) < 2 * len(numbers))

    if len(numbers) < _FEWEST_COUNTED_ROWS:
        return []
    return [
        j for j in np.flatnonzero(count(numbers[:_SAMPLED_ROWS])).tolist() if count(numbers[:, j])
    ]


def _completed(schema: Schema, name: str) -> Schema:
    """The schema without the columns that it leaves out, and with its number of features."""
    kept = tuple(column for column in schema.columns or () if column not in schema.left_out)
    if not kept:
        notes = replace(schema, categories={}, blanks={}).notes
        raise ValueError("; ".join([f"{name}: no columns are left to use as features", *notes]))
    fields: dict[str, Any] = {
        field: {c: value for c, value in getattr(schema, field).items() if c not in schema.left_out}
        for field in ("categories", "widths", "means", "blanks")
    }
    schema = replace(schema, columns=kept, **fields)
    return replace(schema, n_features=schema.spans[kept[-1]].stop)


def pooled(own: Schema, processes: ProcessGroup) -> Schema:
    """The schema of the rows of all processes together."""
    texts = processes.gather(json.dumps(own.to_dict()))
    schemas = [Schema.from_dict(json.loads(str(text))) for text in texts]
    integers = schemas[0].integer_labels and all(each.integer_labels for each in schemas)
    first = replace(schemas[0], integer_labels=integers)
    if not all(each.columns for each in schemas):  # arrays, or sparse files of any width
        return replace(first, n_features=max(each.n_features for each in schemas))

    processes.agree(columns=sorted([*(own.columns or ()), *own.left_out]))
    names = [*(first.columns or ()), *first.left_out]
    n, categories, means, blanks = sum(each.n_rows for each in schemas), {}, {}, dict[str, int]()
    left_out = {c: why for s in schemas for c, why in s.left_out.items() if why != "empty"}
    for name in [name for name in names if name not in left_out]:
        filled = [each for each in schemas if name in (each.columns or ())]
        worded = [each.categories[name] for each in filled if name in each.categories]
        if not filled:
            left_out[name] = "empty"
        elif len(worded) == len(filled):
            categories[name] = _sorted(sum(worded, ("",) * (len(filled) < len(schemas))))
        elif worded:
            raise ValueError(
                f"column {name!r} holds text on some processes and numbers on others; "
                "correct it, or name it in categorical= (--categorical)"
            )
        elif all(name in each.means for each in filled):
            counts = [each.n_rows - each.blanks.get(name, 0) for each in filled]
            means[name] = float(np.average([each.means[name] for each in filled], weights=counts))
            total = sum(counts)
            blanks |= {name: n - total} if total < n else {}
    joint = replace(
        first,
        columns=tuple(names),
        categories=categories,
        widths={name: width for each in schemas for name, width in each.widths.items()},
        means=means,
        blanks=blanks,
        left_out=left_out,
        n_rows=n,
        unlabelled=sum(each.unlabelled for each in schemas),
    )
    return _completed(joint, "the table")


def kind_in(schema: Schema, column: str) -> Kind:
    if column in schema.categories:
        return "categories"
    return "vectors" if column in schema.widths else "numbers"


def encode(schema: Schema, columns: Columns, surprises: Surprises) -> Any:
    """The features. Numbers that need nothing done to them are not copied."""
    spans, n = schema.spans, len(columns.numbers)
    for name, matrix in columns.vectors.items():
        if n and matrix.shape[1] != len(spans[name]):
            problem = f"found {matrix.shape[1]} numbers per row; expected {len(spans[name])}"
            raise ValueError(f"{columns.place(0, name)}: {problem}")
    if not n:
        return np.empty((0, schema.n_features))
    if not (columns.blanks or schema.blanks) and [*spans] == columns.number_names:
        return columns.numbers
    if schema.widths and len(spans) == 1 == len(columns.vectors):
        return next(iter(columns.vectors.values()))

    used = [j for j, name in enumerate(columns.number_names) if name in spans]
    numbers = np.array(columns.numbers, np.float64) if columns.blanks else columns.numbers
    ones = []  # the rows and the features at which `X` is one
    for j in used:
        if (rows := columns.blanks.get(name := columns.number_names[j])) is None:
            continue
        if name not in schema.means:
            problem = "the value is missing, and the model holds no mean to fill it with"
            raise ValueError(f"{columns.place(int(rows[0]), name)}: {problem}")
        numbers[rows, j] = schema.means[name]
        if name in schema.blanks:
            ones.append((rows, np.full(len(rows), spans[name][1])))
        else:
            surprises["blank", name] += len(rows)
    for name, known in schema.categories.items():
        codes = _category_codes(columns.categories[name], known)
        rows = np.flatnonzero(codes >= 0)
        ones.append((rows, spans[name].start + codes[rows]))
        surprises["category", name] += n - len(rows)

    numbers = numbers if len(used) == numbers.shape[1] else numbers[:, used]
    parts = [(numbers, np.array([spans[columns.number_names[j]].start for j in used], int))]
    parts += [(matrix, np.array(spans[name])) for name, matrix in columns.vectors.items()]
    sparse = is_sparse(schema) or not all(isinstance(part, np.ndarray) for part, _ in parts)
    return (_sparse if sparse else _dense)((n, schema.n_features), parts, ones)


def is_sparse(schema: Schema) -> bool:
    """Whether its categories are so many that `X` is sparse."""
    few = row_entries(schema) <= _SPARSE_DENSITY * schema.n_features
    return few and schema.n_features >= _SPARSE_FROM


def row_entries(schema: Schema) -> int:
    """The most non-zeros that a row can have."""
    return schema.n_features - sum(len(values) - 1 for values in schema.categories.values())


def _category_codes(coded: Coded, known: Sequence[str]) -> np.ndarray:
    """Each row's place among the `known`: as written, as missing, or by its value. Otherwise -1."""
    places = {value: place for place, value in enumerate(known)}
    places = dict.fromkeys(MISSING_WORDS, places.get("", -1)) | places
    if others := [value for value in coded.values if value not in places]:
        places |= dict(zip(others, places_by_value(others, known), strict=True))
    return np.array([places[value] for value in coded.values], int)[coded.codes]


type _Pairs = list[tuple[Any, np.ndarray]]


def _dense(shape: tuple[int, int], parts: _Pairs, ones: _Pairs) -> np.ndarray:
    X, step = aligned_empty(shape, np.float64), _COPIED_CELLS // shape[1] + 1
    for start in range(0, shape[0], step):
        block = X[start : start + step]
        block[:] = 0
        for part, features in parts:
            block[:, features] = part[start : start + step]
    for rows, features in ones:
        X[rows, features] = 1
    return X


def _sparse(shape: tuple[int, int], parts: _Pairs, ones: _Pairs) -> Any:
    from scipy.sparse import coo_array

    entries = [(np.ones(len(rows)), rows, features) for rows, features in ones]
    for part, features in parts:
        stored = coo_array(part, dtype=np.float64)
        entries.append((stored.data, stored.row, features[stored.col]))
    values, rows, features = map(np.concatenate, zip(*entries, strict=True))
    return coo_array((values, (rows.astype(np.int32), features.astype(np.int32))), shape).tocsr()


def warn_of_surprises(name: str, surprises: Surprises) -> None:
    """Count, for each column, the cells of a kind that its training rows did not have."""
    for kind, outcome in _SURPRISES.items():
        if found := [f"{n:,} in {c!r}" for (k, c), n in surprises.items() if k == kind and n]:
            warnings.warn(f"{name}: {outcome}: {listing(found, show=str)}", stacklevel=2)
