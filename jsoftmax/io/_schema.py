"""How a source became features, and how another becomes the same ones."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from jsoftmax.io._labels import MISSING_WORDS, counted, listing

_TO_USE = "to use one, pass categorical= (--categorical), or give a frame's column that type"
_LEFT_OUT = {
    "identifier": f"left out, as different in nearly every row: {{}}; {_TO_USE}",
    "date": f"left out, as dates or times: {{}}; {_TO_USE}",
    "empty": "left out, as empty: {}",
}


@dataclass(frozen=True)
class Schema:
    """All that is needed to turn another file or frame into the same feature columns.

    Attributes:
        n_features: The number of columns of `X`.
        columns: The source's feature columns in order, or None if it has no names.
        categories: For each categorical column, its values in one-hot order; "" is for missing.
        widths: For each column of vectors, their length.
        label: The name of the label column.
        weight: The name of the weight column.
        pixel_scale: What the stored values were divided by: 255 for images of bytes, otherwise 1.
            None means unknown; arrays of byte images are then divided by 255, and nothing else is.
        image_shape: The shape of one row as an image, if the rows are images.
        integer_labels: Whether labels are integers or text. None leaves that to each file or block.
        svmlight: Whether the source was an svmlight file, so that index j of another is column j.
        means: For each column of numbers, the training mean, which fills its blanks.
        blanks: The number of blanks in each such column that had any. An indicator follows it.
        left_out: The columns that gave no feature, each as "identifier", "date" or "empty".
        counters: The feature columns that seem only to count the rows.
        n_rows: The number of rows that the encoding was learnt from.
        unlabelled: The number of rows that were left out for want of a label.
        not_missing: Words such as `NA` that are real labels or categories here.
        numbered: If the file had no header, how many columns it had. They are named 1, 2, ...
    """

    n_features: int
    columns: tuple[str, ...] | None = None
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    widths: Mapping[str, int] = field(default_factory=dict)
    label: str | None = None
    weight: str | None = None
    pixel_scale: float | None = None
    image_shape: tuple[int, ...] | None = None
    integer_labels: bool | None = None
    svmlight: bool = False
    means: Mapping[str, float] = field(default_factory=dict)
    blanks: Mapping[str, int] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    counters: tuple[str, ...] = ()
    n_rows: int = 0
    unlabelled: int = 0
    not_missing: tuple[str, ...] = ()
    numbered: int = 0

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """One per column of `X`, such as `age`, `age is missing`, `colour=red` or `vector[3]`."""
        if self.columns is None:
            return None
        return tuple(name for column in self.columns for name in self._names(column))

    @property
    def spans(self) -> dict[str, range]:
        """The columns of `X` that each of the source's columns gives."""
        spans, end = {}, 0
        for column in self.columns or ():
            width = len(self.categories.get(column, ())) or self.widths.get(column, 1)
            spans[column] = range(end, end := end + width + (column in self.blanks))
        return spans

    @property
    def notes(self) -> list[str]:
        """What was done to which columns and rows, in a line for each kind."""
        sizes = {column: len(values) for column, values in self.categories.items()}
        lines = {
            "one-hot encoded: {}": _with_counts(sizes),
            "blanks filled with the mean, and given an indicator: {}": _with_counts(self.blanks),
            "read as vectors: {}": _with_counts(self.widths),
            **{
                line: listing([column for column, why in self.left_out.items() if why == kind])
                for kind, line in _LEFT_OUT.items()
            },
            "kept, but may only count the rows: {}; to leave one out, pass ignore= (--ignore), or "
            "drop it from a frame": listing(self.counters),
            "left out, without a label: {}": self.unlabelled and counted(self.unlabelled, "row"),
        }
        return [line.format(subject) for line, subject in lines.items() if subject]

    def with_classes(self, classes: Iterable[object]) -> Self:
        """The schema for a model of these classes, none of which may be read as missing."""
        words = MISSING_WORDS.intersection(classes).union(self.not_missing) - {""}
        return replace(self, not_missing=tuple(sorted(words)))

    def to_dict(self) -> dict[str, Any]:
        """The schema in plain JSON types."""
        return _convert_sequences(asdict(self), list)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        try:
            schema = cls(**_convert_sequences(fields, tuple))
            names, finite = schema.feature_names, all(map(math.isfinite, schema.means.values()))
        except TypeError as error:
            raise ValueError(f"not a valid schema: {error}") from None
        if names is not None and len(names) != schema.n_features:
            raise ValueError(
                f"not a valid schema: {len(names)} names for {schema.n_features} features"
            )
        if not finite:
            raise ValueError("not a valid schema: a mean is not finite")
        if "svmlight" in fields:
            return schema
        # Where a model file does not say, a bare matrix that came from a file may be svmlight.
        bare = schema.pixel_scale == 1 and not (names or schema.image_shape)
        return replace(schema, svmlight=bare)

    def _names(self, column: str) -> list[str]:
        missing = f"{column} is missing"
        if column in self.categories:
            return [f"{column}={value}" if value else missing for value in self.categories[column]]
        if column in self.widths:
            return [f"{column}[{i}]" for i in range(self.widths[column])]
        return [column, missing] if column in self.blanks else [column]


def _with_counts(counts: Mapping[str, int]) -> str:
    return listing(list(counts), show=lambda column: f"{column!r} ({counts[column]:,})")


def _convert_sequences(value: Any, kind: type) -> Any:
    if isinstance(value, Mapping):
        return {key: _convert_sequences(item, kind) for key, item in value.items()}
    return kind(value) if isinstance(value, list | tuple) else value
