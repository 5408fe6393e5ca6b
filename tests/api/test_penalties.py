"""L1, elastic net, group penalties and penalty factors."""

import warnings

import jax
import numpy as np
import pytest
import reference
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import jsoftmax as js
from jsoftmax.sklearn import SoftmaxClassifier, SoftmaxClassifierCV

X, y = reference.blobs(spread=0.6)
FACTORS = np.array([0, 1, 1, 0.2, 5, 1])


def sizes(matrix, group):
    return np.linalg.norm(matrix, axis=0) + 0 * matrix if group else abs(matrix)


def objective(coef, intercept, X, y, lam, ratio, group=False, factors=1.0):
    kink = (factors * sizes(coef, group)).sum() / (len(coef) if group else 1)
    return (
        reference.objective(coef, intercept, X, y, lam * (1 - ratio), None, factors)
        + lam * ratio * kink
    )


def violation(model, X, y, factors=1.0):
    """The largest breach of the optimality conditions, over all features, in units of λ."""
    error = softmax(X @ model.coef.T + model.intercept, axis=1) - np.eye(len(model.coef))[y]
    l1, size = model.lam * model.l1_ratio * factors, sizes(model.coef, model.group)
    gradient = error.T @ X / len(y) + model.lam * (1 - model.l1_ratio) * factors * model.coef
    active = abs(gradient + l1 * model.coef / np.where(size > 0, size, 1))
    breach = np.where(size > 0, active, sizes(gradient, model.group) - l1)
    return max(breach.max(), abs(error.mean(axis=0)).max()) / model.lam


def gap(model, X, y, factors=1.0, **options):
    """Against a tight fit, which is first shown to meet the optimality conditions."""
    options |= {"l1_ratio": model.l1_ratio, "group": model.group, "tol": 1e-14}
    best = js.fit(X, y, model.lam, init=model, **options)
    X = X.toarray() if scipy.sparse.issparse(X) else X
    assert violation(best, X, y, factors) < 1e-4
    return reference.gap(
        *(
            objective(m.coef, m.intercept, X, y, m.lam, m.l1_ratio, m.group, factors)
            for m in (model, best)
        )
    )


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_the_optimum_and_its_zeros_are_sagas(ratio):
    peer = LogisticRegression(
        C=1 / (0.04 * 120), l1_ratio=ratio, solver="saga", tol=1e-12, max_iter=10**5
    )
    with warnings.catch_warnings(action="ignore"):
        peer.fit(X, y)
    model = js.fit(X, y, 0.04, l1_ratio=ratio)
    solution = js.solve(X, y, 0.04, n_classes=3, l1_ratio=ratio)
    least = objective(peer.coef_, peer.intercept_, X, y, 0.04, ratio)
    for coef, intercept in (model.coef, model.intercept), map(np.array, solution.theta):
        assert (
            abs(reference.gap(objective(coef.astype(float), intercept, X, y, 0.04, ratio), least))
            <= 1e-6
        )
        assert ((coef == 0) == (peer.coef_ == 0)).all()
    assert_allclose(model.objective, least, rtol=1e-6)
    assert solution.converged
    assert (model.coef == 0).any()


@given(
    seed=st.integers(0, 2**31),
    power=st.floats(-4, 0),
    ratio=st.sampled_from([0.1, 1]),
    group=st.booleans(),
)
def test_any_penalty_keeps_the_promise(seed, power, ratio, group):
    X, y = reference.blobs(seed=seed, spread=0.6)
    X = (X + 3) * 10 ** np.random.default_rng(seed).uniform(-2, 1, 6)
    model = js.fit(X, y, 10**power, l1_ratio=ratio, group=group, penalty_factor=FACTORS)
    assert gap(model, X, y, FACTORS, penalty_factor=FACTORS) <= 1e-6


def test_a_group_is_dropped_whole():
    zeros = js.fit(X, y, 0.15, l1_ratio=1, group=True).coef == 0
    assert (zeros == zeros[0]).all()
    assert 0 < zeros[0].sum() < 6


@pytest.mark.parametrize("shape", [(120, 6, 3), (40, 120, 3)])
def test_penalty_factors_on_a_smooth_penalty(shape):
    X, y = reference.blobs(*shape, spread=0.3)
    factors = np.append(FACTORS, np.ones(shape[1] - 6))
    model = js.fit(X, y, 0.1, penalty_factor={0: 0, 3: 0.2, 4: 5})
    assert reference.model_gap(model, X, y, factors=factors) <= 1e-6


@pytest.mark.parametrize("sparse", [False, True])
def test_a_working_set_misses_no_feature(sparse):
    X, y = reference.blobs(300, 3000, 4, spread=0.15)
    X = scipy.sparse.csr_array(X * (X > 1.5)) if sparse else X
    model = js.fit(X, y, 0.004, l1_ratio=0.9)
    assert model.coef.any(axis=0).sum() > 171  # more than the first set allows for
    assert gap(model, X, y) <= 1e-6


def test_the_default_grid_starts_where_all_is_zero():
    result = js.sweep(X, y, l1_ratio=0.5, cv=3)
    pull = abs((np.eye(3)[y] - 1 / 3).T @ X).max() / 120
    assert_allclose(result.lams[0], pull / 0.5, rtol=1e-3)
    counts = [row["non_zeros"] for row in result.to_table()]
    assert counts[0] == 0 < counts[1] < counts[-1]
    assert max(gap(model, X, y) for model in result.models) <= 1e-6


def test_the_estimators_and_the_file_carry_the_penalty(tmp_path):
    options = {"group": True, "penalty_factor": FACTORS}
    expected = js.fit(X, y, 0.1, l1_ratio=1, **options)
    single = SoftmaxClassifier(alpha=12, l1_ratio=1, **options).fit(X, y)
    search = SoftmaxClassifierCV(alphas=[12], l1_ratios=[1], cv=2, **options).fit(X, y)
    for estimator in single, search:
        js.save(estimator.model_, tmp_path / "model")
        model = js.load(tmp_path / "model")
        assert_allclose(model.objective, expected.objective, rtol=1e-6)
        assert (model.l1_ratio, model.group) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1.5}, "between 0 and 1, but is 1.5"),
        ({"l1_ratio": -0.1}, "l1_ratio must be finite and not negative"),
        ({"group": True}, "l1_ratio must be above 0"),
        ({"penalty_factor": -FACTORS}, "penalty_factor is negative at row 1"),
        ({"penalty_factor": {"age": 0}}, "'age', which is not a feature"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        js.fit(X, y, **options)


def test_a_kink_has_no_derivative():
    with pytest.raises(ValueError, match="only with l1_ratio=0"):
        jax.grad(lambda lam: js.solve(X, y, lam, n_classes=3, l1_ratio=1).objective)(0.1)
