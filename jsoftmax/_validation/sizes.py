"""Sizes in bytes, to and from text."""

import numbers
import re
from typing import Any

_UNITS = "kmgt"


def as_bytes(memory: Any) -> int:
    """A number of bytes, or text such as "8 GB" or "512MiB"."""
    if isinstance(memory, str):
        match = re.fullmatch(r"\s*([\d.]+(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*", memory.lower())
        if not match or match[1].count(".") > 1 or match[1] == ".":
            raise ValueError(f"memory must be a size such as '8 GB', not {memory!r}")
        power = _UNITS.index(match[2]) + 1 if match[2] else 0
        memory = float(match[1]) * (1024 if match[3] else 1000) ** power
    if isinstance(memory, bool) or not isinstance(memory, numbers.Real):
        raise TypeError(f"memory must be a number of bytes or text such as '8 GB', not {memory!r}")
    if not 1 <= float(memory) < 2**63:
        raise ValueError(f"memory must be a positive, finite size, not {memory}")
    return int(float(memory))


def as_text(size: float) -> str:
    """Bytes, to three digits and rounded up."""
    power = min(len(_UNITS), max(1, (len(str(int(size * 1.01))) - 1) // 3))
    return f"{size * 1.005 / 1000**power:.3g} {_UNITS[power - 1].upper()}B"
