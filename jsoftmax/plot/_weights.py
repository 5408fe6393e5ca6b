"""Each class's weights, as tiles of one axes."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jsoftmax.plot._canvas import BLUE, GREY, RED, VERBATIM, add_colour_bar, canvas
from jsoftmax.plot._features import effect_unit, effects, layout, row_titles, slopes, strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsoftmax import Model

_TILE, _LONE_TILE = 1.3, 3.4  # inches, for the longer side of an image
_BARS, _LONE_BARS = 1.4, 3.4  # inches, from the longest bar to the left to that to the right
_LINE, _LETTER = 0.17, 0.068  # inches, in 8-point text


def weights(
    model: Model,
    *,
    ax: Axes | None = None,
    top: int | None = None,
    feature_names: Iterable[object] | None = None,
    image_shape: Sequence[int] | None = None,
) -> Axes:
    """Each class's weights as an image or, if the rows are not images, its strongest features.

    Features are ranked by their effect per standard deviation, or in raw units if `model.std` is
    None. Two classes get one panel, with the log-odds of the second against the first.
    Red speaks for a class and blue against it. In a colour image, grey is a weight of zero.

    Args:
        top: How many features to name for each class: by default 10, or 5 beyond 12 classes.
        feature_names: A name for each feature, in place of the schema's names or image shape.
        image_shape: The height and width of a row as an image, and its channels first or last.
    """
    if top is None:
        top = 10 if len(model.classes) <= 12 else 5
    if not isinstance(top, numbers.Integral) or top < 1:
        raise ValueError(f"top must be a whole number of at least 1, not {top!r}")
    name, shape = layout(model, feature_names, image_shape)
    if shape and (images := _as_images(slopes(model), shape)) is not None:
        return _draw_images(model, ax, images)
    if image_shape is not None:
        raise ValueError(f"image_shape must have 1, 3 or 4 channels, not {image_shape!r}")
    return _draw_bars(model, ax, top, name)


def _as_images(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """The rows as (K, height, width) or (K, height, width, 3), if they are such images."""
    while len(shape) > 2 and 1 in shape:
        shape = shape[: shape.index(1)] + shape[shape.index(1) + 1 :]
    images = rows.reshape(len(rows), *shape)
    if images.ndim == 4 and images.shape[-1] not in (3, 4):
        images = np.moveaxis(images, 1, -1)  # channels came first
    if images.ndim == 4 and images.shape[-1] in (3, 4):
        return images[..., :3]
    return images if images.ndim == 3 else None


def _grid(count: int, width: float, height: float) -> tuple[int, int]:
    """The rows and columns that make tiles of this size a picture wider than it is high."""
    rows = max(1, round(math.sqrt(count * width / height / 2)))
    columns = math.ceil(count / rows)
    return math.ceil(count / columns), columns


def _draw_images(model: Model, ax: Axes | None, images: np.ndarray) -> Axes:
    height, width = images.shape[1:3]
    pixel = (_LONE_TILE if len(images) == 1 else _TILE) / max(height, width)
    above, beside = math.ceil(1.5 * _LINE / pixel), math.ceil(0.08 / pixel)
    down, across = height + above, width + beside
    rows, columns = _grid(len(images), across, down)
    ax, scale = canvas(ax, (columns * across * pixel + 1, rows * down * pixel + 0.4))

    sheet = np.full((rows * down, columns * across - beside, *images.shape[3:]), np.nan)
    letters = 16 if len(images) == 1 else max(5, int(across * pixel / _LETTER) - 2)
    for k, (title, image) in enumerate(zip(row_titles(model, letters), images, strict=True)):
        x, y = k % columns * across, k // columns * down + above
        sheet[y : y + height, x : x + width] = image
        place = x + (width - 1) / 2, y - 0.5 - 0.03 / pixel
        ax.text(*place, title, ha="center", va="bottom", size=8 * scale, **VERBATIM)

    # A few extreme weights would wash out all the others.
    limit = float(np.quantile(abs(images[images != 0]), 0.998)) if images.any() else 1.0
    if images.ndim == 4:
        colours = np.clip(0.5 + sheet / (2 * limit), 0, 1)
        ax.imshow(np.nan_to_num(colours, nan=1.0), interpolation="nearest")
    else:
        shown = ax.imshow(sheet, "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
        add_colour_bar(ax, shown, "log-odds per unit" if len(images) == 1 else "weight")
    title = "Weights" if len(images) == 1 else "Weights by class"
    ax.set_title(title if images.any() else "All weights are zero")
    ax.set_axis_off()
    return ax


def _draw_bars(model: Model, ax: Axes | None, top: int, name: Callable[[int], str]) -> Axes:
    """A tile holds a title and then a name, bar and value on each line. x counts inches."""
    table = effects(model)
    listed = [[(name(j), row[j]) for j in strongest(row, top)] for row in table]
    name_width = _LETTER * max((len(text) for tile in listed for text, _ in tile), default=0) + 0.2
    reach = (_LONE_BARS if len(table) == 1 else _BARS) / 2
    width, lines = name_width + 2 * reach + 0.1, max(1, *map(len, listed)) + 2
    rows, columns = _grid(len(table), width, lines * _LINE)
    ax, scale = canvas(ax, (columns * width + 0.2, rows * lines * _LINE + 0.7))

    style = {"va": "center", "size": 8 * scale, **VERBATIM}
    inches = reach / (abs(table).max() or 1)
    titles = row_titles(model, 16 if len(table) == 1 else int(0.8 * width / _LETTER))
    for k, (title, tile) in enumerate(zip(titles, listed, strict=True)):
        left, head = k % columns * width, k // columns * lines
        middle, zero = left + width / 2, left + name_width + reach
        ax.text(middle, head, title, ha="center", weight="bold", **style)
        if not tile:
            ax.text(middle, head + 1, "all zero", ha="center", color=GREY, **style)
            continue
        ax.plot([zero, zero], [head + 0.5, head + len(tile) + 0.5], color=GREY, linewidth=0.6)
        for y, (text, value) in enumerate(tile, head + 1):
            colour, side, gap = (RED, "right", -0.04) if value > 0 else (BLUE, "left", 0.04)
            ax.barh(y, value * inches, 0.7, zero, color=colour)
            ax.text(zero - reach - 0.05, y, text, ha="right", **style)
            ax.text(zero + gap, y, f"{value:+.3g}", ha=side, **style)
    ax.set(xlim=(0, columns * width), ylim=(rows * lines - 1, -1), xticks=[], yticks=[])
    ax.set(xlabel=effect_unit(model), frame_on=False)
    ax.set_title("Strongest features" if len(table) == 1 else "Strongest features by class")
    return ax
