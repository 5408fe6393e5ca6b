"""The judge of the benchmarks, against the reference solver."""

import numpy as np
import pytest
import reference
import scipy.sparse
from barrier import Problem

from bench import judge


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_lower_bound_holds_from_anywhere_and_is_tight_from_near_by(l1_ratio, intercept):
    X, y = reference.blobs(250, 8, 3, spread=0.5)
    problem = Problem.of(X, y, 1e-2, l1_ratio=l1_ratio, fit_intercept=intercept)
    coef, constant = map(np.float64, problem.optimum())
    coef[abs(coef) < 1e-6] = 0
    least = problem.objective(coef, constant)
    assert judge.objective(judge.Fit(coef, constant), X, y, 1e-2, l1_ratio) == pytest.approx(least)
    for rows, factor in (X, 1.001), (scipy.sparse.csr_array(X), 1.001), (X, 0), (X, -1):
        fit = judge.Fit(factor * coef, constant)
        bound = judge.lower_bound(fit, rows, y, 1e-2, l1_ratio, intercept)
        assert bound <= least + 1e-12
        assert factor < 1 or judge.gap(least, bound) < judge.GAP / 50


@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.3, 0.2)])
def test_the_lower_bound_holds_and_is_tight_within_bounds(bounds):
    X, y = reference.blobs(250, 8, 3, spread=0.5)
    problem = Problem.of(X, y, 1e-2, bounds=bounds)
    coef, constant = map(np.float64, problem.optimum())
    least = problem.objective(coef, constant)
    held = np.isclose(coef[..., None], bounds, rtol=0, atol=1e-6)
    assert held.any()
    for factor in 0, -1, 1.001:
        fit = judge.Fit(np.select(held.transpose(2, 0, 1), bounds, factor * coef), constant)
        bound = judge.lower_bound(fit, X, y, 1e-2, bounds=bounds)
        assert bound <= least + 1e-12
    assert judge.gap(least, bound) < judge.GAP / 50
