"""What the readers take and what they return."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jsoftmax.io._schema import Schema

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK_CELLS = 2**21
MAX_BLOCK_ROWS = 2**16


class NoLabels(ValueError):
    """A table was read for its labels, and has none."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features of shape (n, d) and labels of shape (n,), with a test split if there is one.

    `X` is a CSR array if the file is sparse. `y` is empty in blocks that were read without labels.
    Rows of blank cells are not in `X`; in such a block, `blank_rows` holds the row of `X` that
    follows each, as `numpy.insert` takes it. Nor are rows without a label, whose places
    `unlabelled_rows` holds, as `numpy.delete` takes them. `kept` has the columns that
    `read_blocks` was asked to keep, as a Polars frame of text.
    """

    X: "np.ndarray | csr_array"
    y: np.ndarray
    X_test: "np.ndarray | csr_array | None" = None
    y_test: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    sample_weight_test: np.ndarray | None = None
    schema: Schema = field(kw_only=True)
    blank_rows: tuple[int, ...] = field(default=(), kw_only=True)
    unlabelled_rows: tuple[int, ...] = field(default=(), kw_only=True)
    kept: Any = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Request:
    """How to read one split. The fields are the arguments of `load_dataset` and `read_blocks`."""

    schema: Schema | None = None
    with_labels: bool = True
    label: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    labels: Path | None = None
    rows: int | None = None  # per block; None gives a single block
    nonzeros: int | None = None  # per block of a sparse file, in place of `rows`
    first_index: int | None = None
    separator: str | None = None
    header: bool | None = None
    not_missing: Sequence[str] = ()
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.first_index not in (None, 0, 1):
            raise ValueError(f"first_index must be 0 or 1, not {self.first_index!r}")
        if (mark := self.separator) is not None and not re.fullmatch(r"[\t !#-~]", mark):
            raise ValueError(f"the separator must be one ASCII character, not {mark!r}")

    @property
    def has_header(self) -> bool | None:
        """None leaves it to the file. One for a model of a file without a header has none."""
        if self.header is None and self.schema and self.schema.numbered:
            return False
        return self.header

    @property
    def real_words(self) -> tuple[str, ...]:
        """The words that do not stand for a missing label or category."""
        return tuple(sorted({*self.not_missing, *(self.schema.not_missing if self.schema else ())}))

    def refuse(self, name: str, *options: str) -> None:
        """Raise if any of these options, which the source `name` has no use for, was given."""
        for option in options:
            if getattr(self, option):
                raise ValueError(f"{option}= (--{option}) does not apply to {name}")

    def refuse_columns(self, name: str) -> None:
        """Raise if an option names a column, since the source `name` is not a table."""
        options = "label", "weight", "ignore", "categorical", "keep"
        self.refuse(f"{name}, which has no column names", *options)


class Reader(NamedTuple):
    """One split of a source."""

    read: Callable[[Request], Iterator[Dataset]]
    files: Sequence[Path]
    labels_beside: bool = False  # whether its labels are looked for beside its file
