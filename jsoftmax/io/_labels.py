"""Labels and other text values: as written, and integers only where that loses nothing."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jsoftmax.io._numerals import label_value

LABEL_NAMES = ("label", "target", "class", "y")


def tidy(text: str) -> str:
    """Remove what cannot be seen: padding, and the difference between two forms of one accent."""
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def listing(values: Sequence[object], limit: int = 12) -> str:
    """Values for a one-line message."""
    shown = ", ".join(repr(v[:40] if isinstance(v, str) else v) for v in values[:limit])
    return shown if len(values) <= limit else f"{shown}, ... ({len(values):,} in all)"


def are_integers(y: np.ndarray) -> bool | None:
    """True for integers, False for text, None for other labels."""
    return {"i": True, "u": True, "U": False}.get(y.dtype.kind)


def parse_labels(texts: Sequence[str]) -> np.ndarray:
    """int64 if writing the integers back would give the same text, and the text otherwise."""
    y = np.array(texts, str)
    return y.astype(np.int64) if all(map(_is_integer, set(texts))) else y


def match_labels(y: np.ndarray, integers: bool | None, place: Callable[[int], str]) -> np.ndarray:
    """Give labels the type of the training labels, so that `7` and `7.0` are one class."""
    if integers is None or are_integers(y) in (None, integers):
        return y
    if not integers:
        return y.astype(str)
    texts, values = y.tolist(), {}
    for text in dict.fromkeys(texts):
        value = label_value(text)
        if value is None or not -(2**63) <= value < 2**63 or value % 1:
            raise ValueError(
                f"{place(texts.index(text))}: label {text!r} is not an integer, "
                "as the training labels are"
            )
        values[text] = int(value)
    return np.array([values[text] for text in texts], np.int64)


def warn_of_near_twins(place: str, values: Iterable[str]) -> None:
    """`Red` and `red`, or `1` and `1.0`, may be one value typed in two ways; `A` and `a` not."""
    seen: dict[str, str] = {}
    for value in values:
        key = unicodedata.normalize("NFKC", value).casefold() if len(value) > 1 else value
        if (twin := seen.setdefault(re.sub(r"\.0*$", "", key), value)) != value:
            warnings.warn(f"{place}: {twin!r} and {value!r} count as different", stacklevel=2)
            return


def _is_integer(text: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text)) and -(2**63) <= int(text) < 2**63
