"""The checked settings that `fit` and `sweep` share."""

from dataclasses import dataclass

from jsoftmax._validation import arrays
from jsoftmax._validation.sizes import as_bytes


def penalty_kind(l1_ratio: float, group: bool, bounded: bool = False) -> str:
    """The kind of penalty that these settings stand for."""
    if arrays.as_non_negative(l1_ratio, "l1_ratio") > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, but is {l1_ratio}")
    if group and not l1_ratio:
        raise ValueError("group replaces the L1 part of the penalty, so l1_ratio must be above 0")
    if bounded:
        return "bounded group" if group else "bounded"
    return "group" if group else "l1" if l1_ratio else "l2"


@dataclass(frozen=True)
class Settings:
    """What to fit, apart from λ, and how closely."""

    fit_intercept: bool
    standardize: bool
    l1_ratio: float
    group: bool
    tol: float
    max_iter: int
    memory: float | str | None

    def __post_init__(self) -> None:
        arrays.as_non_negative(self.tol, "tol")
        arrays.as_count(self.max_iter, "max_iter")
        for name in "fit_intercept", "standardize", "group":
            if getattr(self, name) not in (True, False):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        penalty_kind(self.l1_ratio, self.group)
        if self.memory is not None:
            as_bytes(self.memory)
