"""scikit-learn's penalty and coefficients, in the terms of `jsoftmax.fit`, and back.

scikit-learn minimises `Σ wᵢ lossᵢ + alpha · (r ‖w‖₁ + (1 − r) ‖w‖² / 2)`, with `alpha = 1 / C`.
For two classes it has one row `w`, where the optimum here has the two rows `(−w / 2, w / 2)`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np


def setting(value: Any, default: Any) -> Any:
    """An argument, or the default if it holds one of scikit-learn's words for "not set"."""
    return default if isinstance(value, str) and value in ("deprecated", "warn") else value


def as_lams(
    alphas: np.ndarray, l1_ratio: float, total_weight: float, n_classes: int
) -> tuple[np.ndarray, float]:
    """The λ and `l1_ratio` of the same optima. Two rows have the same ‖·‖₁, but half the ‖·‖²."""
    factor = 2 - l1_ratio if n_classes == 2 else 1
    return factor * alphas / total_weight, l1_ratio / factor if alphas.any() else 0.0


def to_sklearn_rows(rows: np.ndarray) -> np.ndarray:
    """Coefficients or intercepts with one row for two classes."""
    return rows[1:] - rows[:1] if len(rows) == 2 else rows


def from_sklearn_rows(rows: np.ndarray) -> np.ndarray:
    """Coefficients or intercepts with a row for every class."""
    return np.concatenate([rows / -2, rows / 2]) if len(rows) == 1 else rows


def from_sklearn_bounds(bounds: Any, n_classes: int, features: list[str] | int) -> Any:
    """Bounds on `coef_`, as bounds on a row for every class."""
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), of which either may be None")
    keys = range(features) if isinstance(features, int) else features
    shape, sides = (1 if n_classes == 2 else n_classes, len(keys)), []
    for side, endless in zip(bounds, (-np.inf, np.inf), strict=True):
        if isinstance(side, Mapping):
            for key in side.keys() - keys:
                raise ValueError(f"bounds names {key!r}, which is not a feature")
            side = np.transpose([np.broadcast_to(side.get(k, endless), shape[0]) for k in keys])
        sides.append(np.broadcast_to(endless if side is None else side, shape))
    lower, upper = sides
    if n_classes == 2:
        return np.vstack([-upper, lower]) / 2, np.vstack([-lower, upper]) / 2
    return lower, upper


def reciprocal(values: Any) -> np.ndarray:
    """`alpha` from `C`, or `C` from `alpha`."""
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(values, np.float64)


def as_alphas(values: Any, name: str, ndim: int) -> np.ndarray:
    """The checked `alpha` values of the argument `name`: C, Cs, alpha or alphas."""
    numbers = _as_numbers(values, name, ndim)
    inverse = name.startswith("C")
    alphas = reciprocal(numbers) if inverse else numbers
    if not (np.isfinite(alphas) & (numbers >= 0)).all():
        allowed = "positive" if inverse else "finite and not negative"
        raise ValueError(f"{name} must be {allowed}, not {numbers.squeeze().tolist()}")
    return alphas


def as_l1_ratios(values: Any, name: str, ndim: int, penalty: str | None) -> np.ndarray:
    """The checked shares of the L1 penalty. As in scikit-learn, a named penalty overrides them."""
    values, penalty = setting(values, None), setting(penalty, "auto")
    if penalty not in ("auto", "l1", "l2", "elasticnet", None):
        raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {penalty!r}")
    if penalty == "elasticnet" and values is None:
        raise ValueError(f"penalty='elasticnet' needs {name}")
    if values is None or penalty in ("l1", "l2", None):
        return np.array([float(penalty == "l1")])
    ratios = _as_numbers(values, name, ndim)
    if not ((ratios >= 0) & (ratios <= 1)).all():
        raise ValueError(f"{name} must lie between 0 and 1, not {ratios.squeeze().tolist()}")
    return ratios


def _as_numbers(values: Any, name: str, ndim: int) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != ndim or not array.size or array.dtype.kind not in "iuf":
        wanted = "a list of numbers" if ndim else "a number"
        raise ValueError(f"{name} must be {wanted}, not {values!r}")
    return array.astype(np.float64).ravel()
