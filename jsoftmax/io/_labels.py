"""Labels and other text values: as written, and integers only where that loses nothing."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np

LABEL_NAMES = ("label", "target", "class", "y")
MISSING_WORDS = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "Null"]
)

_NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_SAVETXT = re.compile(r"-?[0-9]\.[0-9]{18}e\+0[0-9]")  # as numpy.savetxt writes every number


def missing_words(real: Iterable[str]) -> frozenset[str]:
    """What stands for a missing label or category, where these words are `real` ones."""
    return MISSING_WORDS.difference(real) | {""}


def tidy(text: str) -> str:
    """Remove what cannot be seen: padding, and the difference between two forms of one accent."""
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def _shortened(value: object) -> str:
    return repr(value[:40] if isinstance(value, str) else value)


def listing(values: Sequence[Any], limit: int = 12, show: Callable[[Any], str] = _shortened) -> str:
    """Values for a one-line message."""
    shown = ", ".join(map(show, values[:limit]))
    return shown if len(values) <= limit else f"{shown}, ... ({len(values):,} in all)"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def label_value(text: str) -> Decimal | float | None:
    """The number that a label spells, if any. Whole numbers are exact, whatever their size."""
    if not _NUMERAL.fullmatch(text):
        return {"true": 1.0, "false": 0.0}.get(text.lower())
    value = Decimal(text)
    return value if value == value.to_integral_value() else float(value)


def places_by_value(texts: Iterable[object], known: Iterable[object]) -> list[int]:
    """For each text, the place of the one among `known` with the same number or time, or -1."""
    values = [_value(str(text)) for text in known]
    counts = Counter(values)
    places = {value: place for place, value in enumerate(values) if counts[value] == 1}
    places.pop(None, None)
    return [places.get(_value(str(text)), -1) for text in texts]


def _value(text: str) -> object:
    if (number := label_value(text)) is None:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return number


def are_integers(y: np.ndarray) -> bool | None:
    """True for integers, False for text, None for other labels."""
    return {"i": True, "u": True, "U": False}.get(y.dtype.kind)


def parse_labels(texts: Sequence[str]) -> np.ndarray:
    """int64 if writing the integers back would give the same text, and the text otherwise."""
    y = np.array(texts, str)
    if all(map(_SAVETXT.fullmatch, texts)) and not (y.astype(float) % 1).any():
        return y.astype(float).astype(np.int64)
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
