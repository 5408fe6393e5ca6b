"""Images as rows of features."""

import numpy as np

from jsoftmax.io._memory import aligned_empty

BYTE_SCALE = 255.0


def scale_pixels(name: str, pixels: np.ndarray, scale: float) -> np.ndarray:
    """Divide stored pixels by `scale`, into float32. Pixels that are scaled already are refused."""
    if pixels.dtype.kind == "f" and pixels.max() <= 1 and (pixels != np.trunc(pixels)).any():
        raise ValueError(
            f"{name}: these pixels are scaled already, but the model divides pixels by {scale:g}; "
            f"store them from 0 to {scale:g}"
        )
    out = aligned_empty(pixels.shape, np.float32)
    return np.divide(pixels, np.float32(scale), out=out, dtype=np.float32)
