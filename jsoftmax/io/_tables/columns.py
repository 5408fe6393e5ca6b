"""Which columns of a table are features, the label and the weight."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from jsoftmax.io._dataset import NoLabels, Request
from jsoftmax.io._labels import LABEL_NAMES, listing, tidy
from jsoftmax.io._pixels import pixel_layout
from jsoftmax.io._schema import Schema
from jsoftmax.io._tables.table import Table


@dataclass(frozen=True)
class Roles:
    """Positions of columns in the table."""

    features: list[int]  # in the order of X
    categorical: list[int]
    label: int | None
    weight: int | None
    kept: list[int]
    image_shape: tuple[int, int] | None

    @property
    def texts(self) -> set[int]:
        """The columns that are needed as they were written."""
        return {c for c in (*self.categorical, *self.kept, self.label) if c is not None}

    @property
    def wanted(self) -> list[int]:
        """All columns that are needed."""
        return sorted(c for c in {*self.features, *self.texts, self.weight} if c is not None)


class Names:
    """Finds a table's columns by name: exactly if possible, otherwise in any letter case."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.named = [column for column, name in enumerate(table.columns) if name]
        self._folded = defaultdict(list)
        for column in self.named:
            self._folded[_folded(table.columns[column])].append(column)

    def find(self, name: str | None) -> int | None:
        name = tidy(name or "")
        alike = self._folded.get(_folded(name), [])
        found = [column for column in alike if self._table.columns[column] == name] or alike
        if len(found) > 1:
            raise self._error(f"{len(found)} columns are named {name!r}", "rename them")
        return found[0] if found else None

    def require(self, name: str) -> int:
        if (column := self.find(name)) is None:
            raise self._error(f"no column is named {name!r}")
        return column

    def require_all(self, names: Iterable[str]) -> list[int]:
        """Each name is a column's, or else several with commas between them."""
        lists = ([name] if self.find(name) is not None else name.split(",") for name in names)
        return list(dict.fromkeys(self.require(name) for listed in lists for name in listed))

    def default_label(self, taken: set[int]) -> int | None:
        found = [c for name in LABEL_NAMES for c in self._folded.get(name, []) if c not in taken]
        if len(found) > 1:
            choices = listing([self._table.columns[column] for column in found])
            raise self._error(f"the label could be any of {choices}", _CHOOSE_LABEL)
        return found[0] if found else None

    def no_label(self) -> ValueError:
        error = self._error("found no column named label, target, class or y", _CHOOSE_LABEL)
        return NoLabels(*error.args)

    def _error(self, problem: str, advice: str | None = None) -> ValueError:
        columns = listing([self._table.columns[column] for column in self.named])
        parts = (problem, advice, f"the columns are {columns}")
        return ValueError(f"{self._table.name}: " + "; ".join(filter(None, parts)))


_CHOOSE_LABEL = "choose the label column with label= (--label)"


def _folded(name: str) -> str:
    """Without its case, or the mark that `numpy.savetxt` puts before a header."""
    return name.casefold().removeprefix("# ")


def assign_roles(table: Table, request: Request) -> Roles:
    schema = request.schema or Schema(0)
    if schema.columns and not table.has_header:
        table.columns = _names_without_a_header(table, schema)
    names = Names(table)
    ignored, kept = names.require_all(request.ignore), names.require_all(request.keep)
    features, image_shape = _schema_features(table, names, schema)
    categorical = names.require_all(request.categorical)
    categorical += [
        c
        for c, name in zip(features, schema.columns or (), strict=False)
        if name in schema.categories
    ]
    weight = names.require(request.weight) if request.weight else names.find(schema.weight)
    label = names.require(request.label) if request.label else names.find(schema.label)

    chosen = [*{*ignored}, *{*categorical, *features}]
    chosen += [column for column in (weight, label) if column is not None]
    if len(taken := set(chosen)) < len(chosen):
        twice = table.columns[next(column for column in chosen if chosen.count(column) > 1)]
        raise ValueError(
            f"{table.name}: column {twice!r} can be only one of label, weight, feature and ignored"
        )
    if label is None and (request.with_labels or not features):
        label = names.default_label(taken)
    if label is None and request.with_labels:
        raise names.no_label()

    if not features:
        others = {*ignored, weight, label}
        features = [names.require(table.columns[c]) for c in names.named if c not in others]
        if not features:
            raise ValueError(f"{table.name}: no columns are left to use as features")
        layout = pixel_layout([table.columns[column] for column in features])
        if layout and len(layout[0]) == len(features) and not categorical:
            features, image_shape = [features[i] for i in layout[0]], layout[1]
    if not request.with_labels:
        label = weight = None
    categorical = [column for column in features if column in categorical]
    return Roles(features, categorical, label, weight, kept, image_shape)


def _names_without_a_header(table: Table, schema: Schema) -> list[str]:
    """By their number: the training table's columns, those but the label, or the features alone."""
    every = [str(i + 1) for i in range(schema.numbered)]
    layouts = every, [name for name in every if name != schema.label], list(schema.columns or ())
    for names in layouts:
        if len(names) == len(table.columns):
            return names
    expected = " or ".join(dict.fromkeys(str(len(names)) for names in layouts if names))
    raise ValueError(f"{table.name} has {len(table.columns)} columns; expected {expected}")


def _schema_features(
    table: Table, names: Names, schema: Schema
) -> tuple[list[int], tuple[int, int] | None]:
    """The columns that a schema asks for, if it determines them, and their shape as an image."""
    layout = pixel_layout(table.columns)
    if layout and len(layout[0]) == schema.n_features:
        flat = schema.columns is None and schema.image_shape is None
        if flat or [n for n in schema.image_shape or () if n > 1] == list(layout[1]):
            return layout  # pixel0, pixel1 and 1x1 all name the first pixel
    features = [names.require(name) for name in schema.columns or ()]
    if len(set(features)) < len(features):  # the schema has both `a` and `A`
        missing = [name for name in schema.columns or () if name not in table.columns]
        raise ValueError(f"{table.name}: no column is named exactly {listing(missing)}")
    return features, None
