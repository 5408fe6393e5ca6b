"""Says what a wrong gradient resembles, and where it is most wrong.

Gradients are flat here: the (K, d) coefficients row by row, then the K intercepts if there are any.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import norm  # which does not overflow
from scipy.special import softmax

_ROUNDING = 1e-5  # of a gradient's length: what float32 may leave
_UNEXPLAINED = 1e-2  # of the error: the most that a resemblance may leave
_SAME_FACTOR = 1e-4
_WHOLE, _PENALTY, _DATA = "the gradient", "the penalty", "the data term"
_OF_COEF, _OF_INTERCEPT = "the data term of coef", "the intercept's gradient"
_INTERCEPT_PENALTY = "the penalty is applied to the intercept, which has none"


class Point(NamedTuple):
    """Where the gradient was taken. `theta` is flat, and `Y` holds (n, K) probabilities."""

    theta: np.ndarray
    X: np.ndarray
    Y: np.ndarray
    lam: float
    weights: np.ndarray
    offset: np.ndarray | float

    def split(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients' entries as a matrix, and the intercepts', which may be none."""
        K, d = self.Y.shape[1], self.X.shape[1]
        return flat[: K * d].reshape(K, d), flat[K * d :]

    def only_coef(self, flat: np.ndarray) -> np.ndarray:
        """With zeros for the intercepts."""
        coef, intercept = self.split(flat)
        return np.append(coef, np.zeros_like(intercept))

    def gradient(self, axis: int = 1) -> np.ndarray:
        """With the softmax along this axis of the (n, K) logits."""
        coef, intercept = self.split(self.theta)
        logits = self.X @ coef.T + (intercept if len(intercept) else 0) + self.offset
        errors = (softmax(logits, axis) - self.Y).T * (self.weights / self.weights.sum())
        return np.append(errors @ self.X + self.lam * coef, errors.sum(axis=1)[: len(intercept)])


def diagnose(
    claimed: np.ndarray, shapes: list[tuple[int, ...]], exact: np.ndarray, point: Point
) -> str:
    """A sentence or two about `claimed`, which `grad_fn` returned as arrays of these `shapes`."""
    coef, intercept = point.split(exact)
    wanted = [coef.shape, intercept.shape] if len(intercept) else [coef.shape]
    transposed = shapes[:1] == [coef.shape[::-1]] != [coef.shape]
    if claimed.size != exact.size or transposed:
        got, needed = (" and ".join(map(str, each[:3])) for each in (shapes, wanted))
        found = f"has shape {got}, but theta {needed}" if shapes else "is missing: return it"
        return f"The gradient {'is transposed: it ' if transposed else ''}{found}."
    if (bad := np.flatnonzero(~np.isfinite(claimed))).size:
        return (
            f"NaN or infinity in {len(bad)} of {claimed.size} entries, "
            f"first at {_entry(int(bad[0]), point)}. "
            "If exp overflows, subtract each row's largest logit first."
        )
    i = int(abs(claimed - exact).argmax())
    cause = next(_resemblances(claimed, exact, point), "no common mistake matches")
    return (
        f"{cause[0].upper()}{cause[1:]}. The largest error, {claimed[i] - exact[i]:.2g}, is at "
        f"{_entry(i, point)}: {claimed[i]:.4g}, not {exact[i]:.4g}."
    )


def _resemblances(claimed: np.ndarray, exact: np.ndarray, point: Point) -> Iterator[str]:
    """The explanations that fit, the most telling first."""
    error, (coef, intercept) = claimed - exact, point.split(exact)
    rounding = _ROUNDING * max(norm(claimed), norm(exact))
    slack = min(rounding, _UNEXPLAINED * norm(error))
    unweighted = point._replace(weights=np.ones(len(point.X)))
    lookalikes = {
        "the gradient is zero": np.zeros_like(exact),
        "the gradient is transposed": np.append(coef.T, intercept),
        "the intercept's gradient comes before that of coef": np.append(intercept, coef),
        "the softmax runs over the rows, not the classes": point.gradient(axis=0),
        "the sample_weight is ignored": unweighted.gradient(),
        "the offset is ignored": point._replace(offset=0.0).gradient(),
    }
    yield from (name for name, other in lookalikes.items() if norm(claimed - other) <= slack)
    yield from _wrong_factors(error, exact, point, slack)

    wrong_coef, wrong_intercept = point.split(abs(error) > _ROUNDING * abs(error).max())
    rows, columns = map(np.unique, wrong_coef.nonzero())
    if not wrong_coef.any():
        yield "only the intercept's gradient is wrong"
    if wrong_coef.sum() + wrong_intercept.sum() == 1:
        yield "only one entry is wrong"
    if len({*rows, *np.flatnonzero(wrong_intercept)}) == 1:
        yield f"only class {rows[0]} is wrong"
    if len(columns) == 1 < coef.shape[1] and not wrong_intercept.any():
        yield f"only feature {columns[0]} is wrong"
    if norm(error) <= rounding:
        yield "the error is as small as the rounding of float32: compute in float64"


def _wrong_factors(
    error: np.ndarray, exact: np.ndarray, point: Point, slack: float
) -> Iterator[str]:
    """Fit the error by least squares as a sum of the gradient's own terms, as few as will do."""
    penalty = point.lam * point.only_coef(point.theta)
    data = point._replace(lam=0.0).gradient()
    terms = {_DATA: data, _PENALTY: penalty} if penalty.any() else {_WHOLE: exact}
    terms[_INTERCEPT_PENALTY] = point.lam * point.theta - penalty
    if len(point.split(exact)[1]):
        terms |= {_OF_COEF: point.only_coef(data), _OF_INTERCEPT: data - point.only_coef(data)}
    terms = {name: term for name, term in ({_WHOLE: exact} | terms).items() if term.any()}
    for count in range(1, min(len(terms), error.size - 1, 3) + 1):
        fits = []
        for names in combinations(terms, count):
            overlap = {_WHOLE, _DATA} & {*names} and {_OF_COEF, _OF_INTERCEPT} & {*names}
            if overlap or (_WHOLE in names and {_DATA, _PENALTY} & {*names}):
                continue
            lengths = np.array([norm(terms[name]) for name in names])
            basis = np.column_stack([terms[name] for name in names]) / lengths
            excess = np.linalg.lstsq(basis, error)[0]
            fits.append((norm(basis @ excess - error), names, 1 + excess / lengths))
        if fits and (best := min(fits, key=lambda fit: fit[0]))[0] <= slack:
            yield "; ".join(_describe(*pair, point) for pair in zip(*best[1:], strict=True))


def _describe(term: str, factor: float, point: Point) -> str:
    """What it means that a term has this factor where it should have 1."""
    if term == _INTERCEPT_PENALTY:
        return term
    (n, K), total = point.Y.shape, point.weights.sum()
    known = [(0.0, "is missing"), (-1.0, "has the wrong sign")]
    if term == _PENALTY:
        known += [
            (2, "is doubled: the gradient of lam·‖W‖²/2 is lam·W"),
            (1 / n, "is divided by n, as only the data term should be"),
            (1 / point.lam, "lacks its factor lam"),
        ]
    else:
        known += [
            (n, f"lacks the 1/n: it is a sum over {n} rows, not a mean"),
            (-n, "has the wrong sign and lacks the 1/n"),
            (total, "is not divided by the sum of the weights"),
            (total / n, "is divided by n, not by the sum of the weights"),
            (1 / n, "is divided by n twice"),
            (1 / K, f"is divided by the {K} classes as well"),
        ]
    for value, meaning in known:
        near = math.isclose(factor, value, rel_tol=_SAME_FACTOR, abs_tol=_ROUNDING * (not value))
        if near and value != 1:
            return f"{term} {meaning}"
    return f"{term} is {factor:.6g} times what it should be"


def _entry(index: int, point: Point) -> str:
    """The name of a flat gradient's entry."""
    coef, intercept = point.split(point.theta)
    if index >= coef.size:
        return f"intercept[{index - coef.size}]"
    row, column = divmod(index, coef.shape[1])
    return f"{'coef' if len(intercept) else 'theta'}[{row}, {column}]"
