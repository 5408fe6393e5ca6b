"""Labels and other text values: as written, and integers only where that loses nothing."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

LABEL_NAMES = ("label", "target", "class", "y")


def tidy(text: str) -> str:
    """Remove what cannot be seen: padding, and the difference between two forms of one accent."""
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def listing(values: Sequence[str], limit: int = 12) -> str:
    """Values for a one-line message."""
    shown = ", ".join(repr(value[:40]) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown}, ... ({len(values):,} in all)"


def are_integers(y: np.ndarray) -> bool | None:
    """True for integers, False for text, None for other labels."""
    return {"i": True, "u": True, "U": False}.get(y.dtype.kind)


def parse_labels(texts: Sequence[str]) -> np.ndarray:
    """int64 if writing the integers back would give the same text, and the text otherwise."""
    y = np.array(texts, str)
    return y.astype(np.int64) if all(map(_is_integer, set(texts))) else y


def match_labels(y: np.ndarray, integers: bool | None, place: Callable[[int], str]) -> np.ndarray:
    """Give labels the type of the training labels, so that `7` is one class in every file."""
    if integers is None or are_integers(y) in (None, integers):
        return y
    if not integers:
        return y.astype(str)
    for row, text in enumerate(y.tolist()):
        if not _is_integer(text):
            raise ValueError(
                f"{place(row)}: label {text!r} is not an integer, as the training labels are"
            )
    return y.astype(np.int64)


def _is_integer(text: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text)) and -(2**63) <= int(text) < 2**63
