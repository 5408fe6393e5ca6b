"""From a name or a path to a `Dataset`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jsoftmax.io._dataset import BLOCK_CELLS, MAX_BLOCK_ROWS, Dataset, Request, Schema
from jsoftmax.io._sources import Source, held_out_reader, readers

SAMPLE = Path(__file__).parent / "sample"


def load_dataset(
    source: Source,
    *,
    test: Source | None = None,
    label: str | None = None,
    weight: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    labels: Source | None = None,
    schema: Schema | None = None,
    first_index: int | None = None,
) -> Dataset:
    """Read features and labels, with a test split if there is one.

    Args:
        source: `"mnist"`, `"fashion-mnist"` or `"kmnist"`; an IDX, CSV, TSV, Parquet, svmlight,
            `.npy` or `.npz` file; or a folder that holds one data set.
        test: A source to use as the test split, read with the first one's schema.
        label: A table's label column. By default, the one named label, target, class or y.
        weight: A table's column of row weights.
        ignore: Columns to leave out.
        categorical: Columns to one-hot encode.
        labels: The labels file of an `.npy`, sparse `.npz` or IDX file. By default, found by name.
        schema: Give the features that this schema describes, as a stored model needs them.
        first_index: Whether an svmlight file counts from 0 or 1, if it is read for features that
            came from another format. By default its indices must show which.
    """
    request = Request(
        schema,
        label=label,
        weight=weight,
        ignore=[ignore] if isinstance(ignore, str) else ignore,
        categorical=[categorical] if isinstance(categorical, str) else categorical,
        labels=_optional_path(labels),
        first_index=first_index,
    )
    if schema:
        request.refuse("a source that is read with a schema", "categorical")
    training, *own_test = readers(source)
    testing = own_test if test is None else [held_out_reader(test)]
    (data,) = training.read(request)
    if not testing:
        return data
    (held_out,) = testing[0].read(Request(data.schema, first_index=first_index))
    return replace(
        data, X_test=held_out.X, y_test=held_out.y, sample_weight_test=held_out.sample_weight
    )


def read_blocks(
    source: Source,
    schema: Schema,
    *,
    with_labels: bool,
    label: str | None = None,
    labels: Source | None = None,
    rows: int | None = None,
    first_index: int | None = None,
) -> Iterator[Dataset]:
    """Read a source as `schema` describes it, in order, `rows` rows at a time.

    Of a source with a test split, that split is read; it arrives as `X`, `y` and `sample_weight`.
    By default a block holds about two million numbers, not counting the zeros of a sparse file.
    Other arguments are as for `load_dataset`.
    """
    nonzeros = None
    if rows is None:
        rows, nonzeros = min(BLOCK_CELLS // schema.n_features + 1, MAX_BLOCK_ROWS), BLOCK_CELLS
    if rows < 1:
        raise ValueError(f"rows must be at least 1, not {rows}")
    request = Request(
        schema,
        with_labels,
        label,
        labels=_optional_path(labels),
        rows=rows,
        nonzeros=nonzeros,
        first_index=first_index,
    )
    return held_out_reader(source).read(request)


def _optional_path(path: Source | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
