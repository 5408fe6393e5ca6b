"""Images as rows of features."""

import math
import re
from collections.abc import Sequence

import numpy as np

from jsoftmax.io._schema import Schema

BYTE_SCALE = 255.0


def pixel_layout(names: Sequence[str]) -> tuple[list[int], tuple[int, int]] | None:
    """Find an image among columns named `pixel0`, `pixel1`, ... or `1x1`, `1x2`, ...

    Returns the positions of its pixels, row by row, and its shape.
    """
    found = sorted(
        (tuple(int(number) for number in match.groups() if number), position)
        for position, name in enumerate(names)
        if (match := re.fullmatch(r"pixel_?(\d{1,9})|(\d{1,9})x(\d{1,9})", name, re.IGNORECASE))
    )
    if len(found) < 4 or found[0][0] not in {(0,), (1,), (0, 0), (1, 1)}:
        return None
    first, last = found[0][0], found[-1][0]
    sizes = [end - start + 1 for start, end in zip(first, last, strict=False)]
    height, width = sizes if len(sizes) == 2 else [math.isqrt(sizes[0])] * 2
    if not math.prod(sizes) == height * width == len(found):
        return None
    return [position for _, position in found], (height, width)


def are_bytes(pixels: np.ndarray) -> bool:
    """Whether a table's pixels are whole numbers from 0 to 255, and not just zeros and ones."""
    return 1 < pixels.max(initial=0) <= BYTE_SCALE and pixels.min() >= 0 and _are_whole(pixels)


def pixel_scale(name: str, schema: Schema, byte_images: bool) -> float:
    """What to divide a source's values by, so that they mean what the schema's did."""
    if byte_images and schema.pixel_scale == 1:
        raise ValueError(
            f"{name} holds images of bytes, but the training data did not; "
            "store both with the same type, shape and scale"
        )
    return schema.pixel_scale or (BYTE_SCALE if byte_images else 1.0)


def scale_pixels(name: str, pixels: np.ndarray, scale: float, out: np.ndarray) -> np.ndarray:
    """Divide pixels by `scale`, into float32 `out`. Pixels that are scaled already are refused."""
    if pixels.dtype.kind == "f" and pixels.max(initial=0) <= 1 and not _are_whole(pixels):
        raise ValueError(
            f"{name}: these pixels are scaled already, but the model divides pixels by {scale:g}; "
            f"store them from 0 to {scale:g}"
        )
    return np.divide(pixels, np.float32(scale), out=out, dtype=np.float32)


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == np.trunc(values)).all())
