"""From a name or a path to a `Dataset`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsoftmax.io._dataset import BLOCK_CELLS, MAX_BLOCK_ROWS, Dataset, Request, Schema
from jsoftmax.io._labels import warn_of_near_twins
from jsoftmax.io._process_group import ProcessGroup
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
        categorical: Columns to one-hot encode.
        labels: The labels file of an `.npy`, sparse `.npz` or IDX file. By default, found by name.
        schema: Give the features that this schema describes, as a stored model needs them.
        first_index: Whether an svmlight file counts from 0 or 1, if it is read for features that
            came from another format. By default its indices must show which.
        mesh: If it spans several processes, each reads its own source, and gets the categories
            and the width that all sources together have.
    """
    processes = ProcessGroup(mesh)
    with processes.together():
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
        data = _read_splits(source, test, request)
    if processes.several:
        schema = _joint_schema(data.schema, processes)
        with processes.together():
            if schema != data.schema:
                data = _read_splits(source, test, replace(request, schema=schema, categorical=()))
        if (classes := processes.union(data.y)).dtype.kind == "U":
            warn_of_near_twins("the labels of all processes", classes.tolist())
    return data


def _read_splits(source: Source, test: Source | None, request: Request) -> Dataset:
    training, *own_test = readers(source)
    testing = own_test if test is None else [held_out_reader(test)]
    (data,) = training.read(request)
    if not testing:
        return data
    (held_out,) = testing[0].read(Request(data.schema, first_index=request.first_index))
    return replace(
        data, X_test=held_out.X, y_test=held_out.y, sample_weight_test=held_out.sample_weight
    )


def _joint_schema(own: Schema, processes: ProcessGroup) -> Schema:
    texts = processes.gather(json.dumps(own.to_dict()))
    schemas = [Schema.from_dict(json.loads(str(text))) for text in texts]
    categories = {
        name: tuple(sorted({value for s in schemas for value in s.categories.get(name, ())}))
        for name in schemas[0].categories
    }
    schema = replace(schemas[0], categories=categories)
    width = len(schema.feature_names or ()) or max(each.n_features for each in schemas)
    integers = all(each.integer_labels for each in schemas)
    return replace(schema, n_features=width, integer_labels=integers)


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
