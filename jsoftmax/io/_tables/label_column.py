"""The labels in a table that holds no features."""

from pathlib import Path

import numpy as np

from jsoftmax.io._dataset import Request
from jsoftmax.io._labels import parse_labels
from jsoftmax.io._tables import cells
from jsoftmax.io._tables.columns import Names
from jsoftmax.io._tables.read import open_table


def table_labels(path: Path, *, header: bool, separator: str | None = None) -> np.ndarray:
    """The column that is named as labels are, or the only one besides an index."""
    table = open_table([path], Request(header=header, separator=separator))
    names = Names(table)
    label = names.default_label(set())
    if label is None and not 0 < len(names.named) <= 2:
        raise names.no_label()
    columns = names.named if label is None else [label]
    *index, column = table.whole(columns, columns).frame
    if index and not index[0].is_unique().all():
        raise names.no_label()
    values, codes = cells.as_coded(column, lambda row: table.place(row, columns[-1]))
    if "" in values:
        row = int((codes == values.index("")).argmax())
        raise ValueError(f"{table.place(row, columns[-1])}: the label is missing")
    return parse_labels(values)[codes]
