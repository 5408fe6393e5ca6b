"""Coefficients with their covariance, and the scores of the whole model."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from jsoftmax._model.inference.basis import Basis
from jsoftmax._model.inference.likelihood import Likelihood, Optimum, log_softmax
from jsoftmax._model.inference.terms import Terms
from jsoftmax._model.model import Model, logit_blocks, stacked
from jsoftmax._validation.defaults import OBJECTIVE_FLOOR

# Curvature in a `Basis` that counts as none: where an optimum is known to exist, and elsewhere.
_UNRESOLVED, _SEPARATED = 1e-11, 1e-8
_ALONG = 1e-4  # the share of a term that may lie along such directions
_SAME_OBJECTIVE, _NEAR_OPTIMUM = 1e-4, 1e-3
_OTHER_DATA = (
    "standard errors need the rows, weights and offset that the model was fitted with, but on "
    "these its objective is {:.6g}, where {:.6g} was expected; for effects alone, give no data"
)


class Rows(NamedTuple):
    X: Any
    codes: np.ndarray
    weights: np.ndarray  # counts, or ratios with a mean of one
    offset: np.ndarray | None


class Estimates(NamedTuple):
    """Against the reference class. A term that has no estimate is NaN."""

    coef: np.ndarray  # (K − 1, terms)
    covariance: np.ndarray  # of its entries, row by row
    aliased: dict[int, list[int]]
    unbounded: np.ndarray  # like `coef`: the data do not pin these down
    n_parameters: int
    log_likelihood: float


def ridge_of(model: Model) -> np.ndarray:
    """The penalty's curvature along each feature."""
    ridge = np.full(model.coef.shape[1], model.lam)
    ridge *= 1 if model.penalty_factor is None else model.penalty_factor
    if model.standardize and model.std is not None:
        ridge *= np.where(model.std > 0, model.std, 1) ** 2
    return ridge


def estimate(
    model: Model, rows: Rows, terms: Terms, order: np.ndarray, meat: np.ndarray | None
) -> Estimates:
    """Refine the fit, and invert its Hessian. `order` has the reference class first.

    Under separation, the terms outside the separating directions keep the estimates of the limit
    (Geyer 2009). With weights for a `meat`, the covariance is the sandwich.
    """
    K, total, ridge = len(order), rows.weights.sum(), ridge_of(model)
    loss, doubt = _loss_and_doubt(model, rows)
    objective = loss / total + (ridge * model.coef**2).sum() / 2
    _check(objective, model.objective, _SAME_OBJECTIVE)
    exists = (model.converged and model.gap is not None) or ridge.all()
    exists &= np.bincount(rows.codes, rows.weights, K).all()

    # Rows whose class is beyond doubt, such as one with a huge cell, should not set the scales.
    scaling = rows.weights * (doubt + np.finfo(float).eps ** 2 if exists else 1)
    basis = Basis.of(rows.X, scaling, total * ridge, terms.estimated(ridge))
    back = basis.to_original
    # A ridge centres the K rows of coefficients, which is this prior on their differences.
    prior = np.kron(np.eye(K - 1) - 1 / K, (back[:, :-1] * total * ridge) @ back[:, :-1].T)
    likelihood, theta = _likelihood(rows, basis, order, prior), stacked(model)
    best = likelihood.maximise(basis.from_original(theta[order[1:]] - theta[order[0]]))
    if np.isnan(model.objective):  # made by hand
        _check(objective, best.value / total, _NEAR_OPTIMUM)

    shown, flat = terms.contrasts(back), best.curvatures < (_UNRESOLVED if exists else _SEPARATED)
    along = (shown.T @ best.directions.reshape(K - 1, len(shown), -1)).reshape(-1, len(flat))
    unbounded = np.linalg.norm(along[:, flat], axis=1) > _ALONG * np.linalg.norm(along, axis=1)
    bread, inner = along[:, ~flat] / best.curvatures[~flat], _inner(likelihood, best, ~flat, meat)
    invalid = unbounded | np.tile(np.isin(terms.shown, list(basis.aliased)), K - 1)
    return Estimates(
        np.where(invalid.reshape(K - 1, -1), np.nan, best.theta @ shown),
        np.where(invalid | invalid[:, None], np.nan, bread @ inner @ bread.T),
        basis.aliased,
        unbounded.reshape(K - 1, -1),
        best.theta.size,
        best.log_likelihood,
    )


def likelihood_scores(found: Estimates, rows: Rows, K: int, has_intercept: bool) -> dict[str, Any]:
    """AIC, BIC, and the likelihood-ratio test against the model without features (Wilks 1938)."""
    basis = Basis.of(np.empty((len(rows.codes), 0)), rows.weights, np.empty(0), [0][:has_intercept])
    size, counts = (K - 1) * has_intercept, np.bincount(rows.codes, rows.weights)
    start = basis.from_original(np.log(counts[1:, None] / counts[0]) * has_intercept)
    null = _likelihood(rows, basis, np.arange(K), np.zeros((size, size))).maximise(start)
    deviance, df = -2 * found.log_likelihood, found.n_parameters - size
    statistic = max(-2 * null.log_likelihood - deviance, 0)
    return {
        "aic": deviance + 2 * found.n_parameters,
        "bic": deviance + float(np.log(rows.weights.sum())) * found.n_parameters,
        **(
            {"lr_statistic": statistic, "lr_df": df, "lr_p": float(chdtrc(df, statistic))}
            if df
            else {}
        ),
    }


def _likelihood(rows: Rows, basis: Basis, order: np.ndarray, prior: np.ndarray) -> Likelihood:
    offset = None if rows.offset is None else rows.offset[:, order]
    return Likelihood(basis, np.argsort(order)[rows.codes], rows.weights, offset, prior)


def _inner(likelihood: Likelihood, best: Optimum, kept: np.ndarray, meat: Any) -> np.ndarray:
    """The covariance of the gradient, along the Hessian's `kept` eigenvectors."""
    if meat is None:
        return np.diag(best.curvatures[kept])
    directions = best.directions[:, kept]
    return directions.T @ likelihood.score_products(best.theta, meat) @ directions


def _loss_and_doubt(model: Model, rows: Rows) -> tuple[float, np.ndarray]:
    """The summed loss, and each row's chance of another class than its likeliest."""
    loss, doubt = 0.0, np.empty(len(rows.codes))
    for block, logits in logit_blocks(model, rows.X, rows.offset):
        log_proba = log_softmax(logits)
        loss -= rows.weights[block] @ log_proba[rows.codes[block], np.arange(logits.shape[1])]
        doubt[block] = -np.expm1(log_proba.max(axis=0))
    return loss, doubt


def _check(objective: float, expected: float, tolerance: float) -> None:
    if abs(objective - expected) > tolerance * max(expected, OBJECTIVE_FLOOR):
        raise ValueError(_OTHER_DATA.format(objective, expected))
