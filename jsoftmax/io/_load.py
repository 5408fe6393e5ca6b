"""From a name or a path to a `Dataset`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsoftmax.io._dataset import BLOCK_CELLS, MAX_BLOCK_ROWS, Dataset, NoLabels, Request
from jsoftmax.io._labels import warn_of_near_twins
from jsoftmax.io._process_group import ProcessGroup
from jsoftmax.io._schema import Schema
from jsoftmax.io._sources import Source, held_out_reader, readers
from jsoftmax.io._tables import encoder

SAMPLE = Path(__file__).parent / "sample"


def load_dataset(
    source: Source,
    *,
    test: Source | None = None,
    label: str | None = None,
    weight: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    not_missing: Sequence[str] = (),
    separator: str | None = None,
    header: bool | None = None,
    labels: Source | None = None,
    schema: Schema | None = None,
    first_index: int | None = None,
    mesh: Any = None,
) -> Dataset:
    """Read features and labels, with a test split if there is one.

    Args:
        source: `"mnist"`, `"fashion-mnist"` or `"kmnist"`; an IDX, CSV, TSV, Parquet, svmlight,
            `.npy` or `.npz` file; or a folder that holds one data set.
        test: A source to use as the test split, read with the first one's schema.
        label: A table's label column. By default, the one named label, target, class or y.
        weight: A table's column of row weights.
        ignore: Columns to leave out.
        categorical: Columns to one-hot encode though they hold numbers, dates or identifiers.
        not_missing: Words such as `NA` that are real labels or categories in this table.
        separator: The character between a text file's cells. By default its first rows show it.
        header: False if a text file has no header row; its columns are then named 1, 2, ...
            True if it has one that looks like data.
        labels: The labels file of an `.npy`, sparse `.npz` or IDX file. By default, found by name.
        schema: Give the features that this schema describes, as a stored model needs them.
        first_index: Whether an svmlight file counts from 0 or 1, if it is read for features that
            came from another format. By default its indices must show which.
        mesh: If it spans several processes, each reads its own source, and gets the encoding
            and the width of all sources together.
    """
    processes = ProcessGroup(mesh)
    with processes.together():
        request = Request(
            schema,
            label=label,
            weight=weight,
            ignore=_listed(ignore),
            categorical=_listed(categorical),
            not_missing=[word for words in _listed(not_missing) for word in words.split(",")],
            separator=separator,
            header=header,
            labels=_optional_path(labels),
            first_index=first_index,
        )
        if schema:
            request.refuse("a source that is read with a schema", "categorical")
        data = _read_splits(source, test, request)
    if processes.several:
        own, schema = data.schema, schema or encoder.pooled(data.schema, processes)
        with processes.together():
            if schema.blanks or _layout(schema) != _layout(own):
                data = _read_splits(source, test, replace(request, schema=schema, categorical=()))
        data = replace(data, schema=schema)
        if (classes := processes.union(data.y)).dtype.kind == "U":
            warn_of_near_twins("the labels of all processes", classes.tolist())
    return data


def _read_splits(source: Source, test: Source | None, request: Request) -> Dataset:
    training, *own_test = readers(source)
    testing = own_test if test is None else [held_out_reader(test)]
    (data,) = training.read(request)
    if not testing:
        return data
    layout = {name: getattr(request, name) for name in ("first_index", "separator", "header")}
    try:
        (held_out,) = testing[0].read(Request(data.schema, **layout))
    except NoLabels:
        if test is None:  # as in a competition's folder
            return data
        raise
    return replace(
        data, X_test=held_out.X, y_test=held_out.y, sample_weight_test=held_out.sample_weight
    )


def _layout(schema: Schema) -> object:
    return schema.n_features, schema.feature_names, schema.integer_labels


def read_blocks(
    source: Source,
    schema: Schema,
    *,
    with_labels: bool,
    label: str | None = None,
    labels: Source | None = None,
    rows: int | None = None,
    first_index: int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    keep: Sequence[str] = (),
) -> Iterator[Dataset]:
    """Read a source as `schema` describes it, in order, `rows` rows at a time.

    Of a source with a test split, that split is read; it arrives as `X`, `y` and `sample_weight`.
    By default a block holds about two million numbers, not counting the zeros of a sparse file.
    The columns in `keep` arrive as written, in `kept`. Other arguments are as for `load_dataset`.
    """
    nonzeros = None
    if rows is None:
        width = encoder.row_entries(schema) if encoder.is_sparse(schema) else schema.n_features
        rows, nonzeros = min(BLOCK_CELLS // width + 1, MAX_BLOCK_ROWS), BLOCK_CELLS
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
        separator=separator,
        header=header,
        keep=_listed(keep),
    )
    return held_out_reader(source).read(request)


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _optional_path(path: Source | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
