"""Axes of a size that suits each plot, text that stays text, and picture files."""

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from jsoftmax.io import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

BLUE, RED, GREY = "#2166ac", "#b2182b", "#777777"
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}

_USUAL_SIZE = 5.6, 4.2  # inches
_LONGEST_SIDE = 24.0
_MOST_STRETCH = 1.5  # of a panel's height, beside a taller one
_PANEL_SIZES: WeakKeyDictionary[Axes, tuple[float, float]] = WeakKeyDictionary()  # for `save`


def matplotlib(module: str) -> ModuleType:
    """One of matplotlib's modules."""
    if not importlib.util.find_spec("matplotlib"):
        raise ImportError("this needs matplotlib; install it with: pip install matplotlib")
    return importlib.import_module(f"matplotlib.{module}")


def canvas(ax: Axes | None, size: tuple[float, float] = _USUAL_SIZE) -> tuple[Axes, float]:
    """Axes for a plot that wants `size` inches, and the factor by which its text must shrink."""
    if ax is not None and ax not in _PANEL_SIZES:
        room = min(ax.bbox.width / size[0], ax.bbox.height / size[1]) / ax.figure.dpi
        return ax, min(1.0, 1.25 * room)  # `size` includes the margins
    scale = min(1.0, _LONGEST_SIDE / max(size))
    size = scale * size[0], scale * size[1]
    if ax is None:
        return matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1], scale
    _PANEL_SIZES[ax] = size
    return ax, scale


def shorten(label: object, most: int) -> str:
    """A label with control characters as escapes. A long one keeps its ends, which tell most."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def add_colour_bar(ax: Axes, image: AxesImage, label: str) -> None:
    """A colour bar that belongs to `ax`, and takes no room from it."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0.0, 0.025, 1.0)), label=label)
    bar.ax.tick_params(labelsize=8)


def check_path(path: str | os.PathLike[str]) -> None:
    """Raise an error if matplotlib is missing, or if the suffix names no picture format."""
    known = matplotlib("backend_bases").FigureCanvasBase.get_supported_filetypes()
    formats = sorted(set(known) - {"pgf", "raw", "rgba"})  # these need LaTeX, or have no header
    if _format(path) not in formats:
        raise ValueError(
            f"cannot tell the picture format of {os.fspath(path)!r}; "
            f"end its name with one of .{', .'.join(formats)}"
        )


def save(path: str | os.PathLike[str], *panels: Callable[..., object]) -> None:
    """Draw panels side by side and write the picture. This needs neither pyplot nor a display.

    Args:
        path: The file. Its suffix gives the format.
        panels: Functions of `ax=`, such as `functools.partial(weights, model)`.
    """
    check_path(path)
    if not panels or not all(map(callable, panels)):
        raise TypeError("save needs one or more functions of ax=, such as partial(weights, model)")
    figure = matplotlib("figure").Figure(layout="constrained")
    grid = figure.add_gridspec(1, len(panels))
    sizes = {}
    for place, panel in zip(grid, panels, strict=True):
        ax = figure.add_subplot(place)
        _PANEL_SIZES[ax] = _USUAL_SIZE
        panel(ax=ax)
        sizes[ax] = _PANEL_SIZES.pop(ax)
    widths, heights = zip(*sizes.values(), strict=True)
    for ax, (width, height) in sizes.items():
        if max(heights) > _MOST_STRETCH * height and ax.get_aspect() == "auto":
            ax.set_box_aspect(height / width)
    grid.set_width_ratios(widths)
    figure.set_size_inches(sum(widths), max(heights))
    with atomic_write(path) as file:
        figure.savefig(file, format=_format(path), dpi=150, bbox_inches="tight")


def _format(path: str | os.PathLike[str]) -> str:
    return Path(path).suffix[1:].lower()
