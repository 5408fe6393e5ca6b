"""Numbers written with a decimal point or a decimal comma."""

import re
from decimal import Decimal

_BOOLEANS = {"true": 1.0, "false": 0.0}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_MARK_NAMES = {".": "point", ",": "comma"}


def to_number(text: str) -> float | None:
    """The value of a cell, taking a comma as the decimal mark, or None if it has none."""
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return _BOOLEANS.get(text.strip().lower())


def label_value(text: str) -> Decimal | float | None:
    """The number that a label spells, if any. Whole numbers are exact, whatever their size."""
    if not _NUMERAL.fullmatch(text):
        return _BOOLEANS.get(text.lower())
    value = Decimal(text)
    return value if value == value.to_integral_value() else float(value)


def is_number(text: str) -> bool:
    return to_number(text) is not None


class DecimalMark:
    """The one decimal mark of a file, learnt from its numbers.

    `1,234` could be either of two values. The mark that goes with the separator (a comma with
    semicolons, otherwise a point) is believed at once; the other needs a number that proves it.
    """

    def __init__(self, separator: str) -> None:
        self.mark: str | None = None
        self._usual = "," if separator == ";" else "."
        self._doubt: str | None = None

    def is_news(self, text: str) -> bool:
        """Whether a number has a mark other than the settled one."""
        return ("," in text and self.mark != ",") or ("." in text and self.mark != ".")

    def learn(self, text: str, place: str) -> None:
        mark = "," if "," in text else "."
        if self.mark is not None:
            raise ValueError(
                f"{place}: {text!r} has a {_MARK_NAMES[mark]}, but other numbers have a decimal "
                f"{_MARK_NAMES[self.mark]}; use one decimal mark and no thousands separator"
            )
        if mark != self._usual and _MAYBE_THOUSANDS.fullmatch(text.strip()):
            self._doubt = self._doubt or (
                f"{place}: the {_MARK_NAMES[mark]} in {text!r} could mark thousands or decimals; "
                f"use a decimal {_MARK_NAMES[self._usual]} and no thousands separator"
            )
            return
        self.mark = mark
        if mark != self._usual:
            self._doubt = None

    def check(self) -> None:
        """Raise if a number is still ambiguous."""
        if self._doubt:
            raise ValueError(self._doubt)
