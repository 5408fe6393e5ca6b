"""What the features are called, and how much each of them matters."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jsoftmax.plot._canvas import shorten

if TYPE_CHECKING:
    from jsoftmax import Model


def slopes(model: Model) -> np.ndarray:
    """`coef` or, for two classes, one row: the log-odds of the second against the first."""
    return np.diff(model.coef, axis=0) if len(model.classes) == 2 else model.coef


def effects(model: Model) -> np.ndarray:
    """The slopes per standard deviation of each feature, or in raw units if those are unknown."""
    return slopes(model) if model.std is None else slopes(model) * model.std


def effect_unit(model: Model) -> str:
    """The label of an axis of `effects`."""
    quantity = "log-odds" if len(model.classes) == 2 else "logit"
    if model.std is None:
        return f"{quantity} per raw unit (scales unknown)"
    return f"{quantity} per standard deviation"


def row_titles(model: Model, letters: int) -> list[str]:
    """What each row of `slopes` is about, with each label cut to so many letters."""
    labels = [shorten(label, letters) for label in model.classes]
    return [f"log-odds of {labels[1]} against {labels[0]}"] if len(labels) == 2 else labels


def strongest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of at most `count` values that are not zero, the largest in size first."""
    places = np.flatnonzero(values)
    return places[np.argsort(-abs(values[places]), kind="stable")[:count]]


def layout(
    model: Model, feature_names: Iterable[object] | None, image_shape: Sequence[int] | None
) -> tuple[Callable[[int], str], tuple[int, ...] | None]:
    """The name of feature j, and the shape of a row as an image. Arguments overrule the schema."""
    d = model.coef.shape[1]
    names: Sequence[object] | None
    if feature_names is not None and image_shape is not None:
        raise ValueError("give feature_names or image_shape, not both")
    if feature_names is not None:
        names, shape = _as_names(feature_names, d), None
    elif image_shape is not None:
        names, shape = None, _as_shape(image_shape, d)
    else:
        names, shape = model.schema.feature_names, model.schema.image_shape

    def name(j: int) -> str:
        if names:
            return shorten(names[j], 28)
        return f"pixel {list(map(int, np.unravel_index(j, shape)))}" if shape else f"column {j}"

    return name, shape


def _as_names(names: Iterable[object], d: int) -> list[object]:
    if isinstance(names, str | bytes | set) or not isinstance(names, Iterable):
        raise TypeError(f"feature_names must be a list of names, not {shorten(repr(names), 60)}")
    if len(names := list(names)) != d:
        raise ValueError(f"feature_names has {len(names)} names, but the model {d} features")
    return names


def _as_shape(shape: Sequence[int], d: int) -> tuple[int, ...]:
    sides = tuple(shape) if isinstance(shape, Iterable) else ()
    if len(sides) not in (2, 3) or not all(
        isinstance(n, numbers.Integral) and n > 0 for n in sides
    ):
        raise ValueError(f"image_shape must be two or three positive whole numbers, not {shape!r}")
    if (size := math.prod(sides)) != d:
        raise ValueError(f"image_shape {shape!r} holds {size} values, but the model {d} features")
    return sides
