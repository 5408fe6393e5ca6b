"""Bounds, against the barrier method. `hard_problems.py` has the hard cases."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from barrier import Problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import jsoftmax as js
from jsoftmax._objective.penalties import PENALTIES
from jsoftmax.cli import run
from jsoftmax.sklearn import SoftmaxClassifier

X, y = reference.blobs()
slow = pytest.mark.slow


def assert_optimal(model, lam, **options):
    problem = Problem.of(X, y, lam, **options)
    assert model.converged and (model.coef.clip(*options["bounds"]) == model.coef).all()
    value = problem.objective(model.coef, model.intercept)
    assert reference.gap(value, problem.least()) <= model.gap + 1e-12
    assert_allclose(model.objective, value, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": (-0.1, 0.2)},
        {"bounds": (0.05, np.inf), "standardize": True},
        {"bounds": (0, np.inf), "l1_ratio": 1},
        {"bounds": (-np.linspace(0, 1, 18).reshape(3, 6), np.arange(1, 7) / 20), "l1_ratio": 0.5},
        pytest.param({"bounds": (0, 0.3), "l1_ratio": 1, "group": True}, marks=slow),
    ],
)
def test_the_optimum_within_bounds(options):
    model = js.fit(X, y, 0.02, **options)
    assert_optimal(model, 0.02, **options)
    assert any((model.coef == bound).any() for bound in options["bounds"])


def test_equal_bounds_fix_a_coefficient_even_of_a_constant_column():
    constant = np.c_[X[:, :5], np.full(len(X), 3.0)]
    model = js.fit(constant, y, 0.02, bounds=({5: [1, 0, -2]}, {5: [1, 0, -2]}))
    assert model.converged and model.coef[:, 5].tolist() == [1, 0, -2]
    assert_allclose(model.objective, reference.optimum(X[:, :5], y, 0.02)[0] + 0.01 * 5, rtol=1e-6)


def test_the_audit_knows_a_models_bounds():
    model = js.fit(X, y, 0.02, bounds=(-0.1, 0.2))
    assert js.duality_gap(model, X, y, 0.02) < 1e-6
    assert js.duality_gap(model, X, y, 0.02, bounds=(None, None)) > 0.1
    assert js.duality_gap(model, X, y, 0.02, bounds=(0, None)) == np.inf


@given(seed=st.integers(0, 2**31))
def test_the_proximal_point_of_a_group_in_a_box(seed):
    rng = np.random.default_rng(seed)
    box, end = np.sort(rng.normal(size=(2, 3, 1)), axis=0), rng.normal(size=3)
    box = np.stack([np.minimum(box[0], 0), np.maximum(box[1], 0)]) if seed % 2 else box
    theta = box.mean(axis=0)
    penalty = PENALTIES["bounded group"](jnp.zeros(1), jnp.ones(1), jnp.asarray(box))
    ours = theta + np.asarray(
        jax.jit(type(penalty).prox)(penalty, theta, end[:, None] - theta, 0.8)
    )

    def value(w):
        return ((w - end) ** 2).sum() / 2 + 0.8 * np.linalg.norm(w)

    least = minimize(value, theta[:, 0], bounds=box[..., 0].T, tol=1e-12).fun
    assert value(ours[:, 0]) <= least + 1e-5
    assert_allclose(ours, ours.clip(*box), atol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (0, "a pair"),
        ((1, 0), "between the bounds 1.0 and 0.0 of feature 0"),
        ((np.nan, 1), "between the bounds nan"),
        (([0, 0], None), r"lower bound has shape \(2,\)"),
        ((None, {"age": 1}), "upper bound names 'age'"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.fit(X, y, bounds=bounds)


def test_the_command(tmp_path, capsys):
    np.savez(path := tmp_path / "d.npz", X=X, y=y)
    options = ["--lam", "0.02", "--bounds", "2=-1,-2,0:", "--bounds", "-0.1:0.2", "--json"]
    assert run(["train", str(path), *options]) == 0
    lower, upper = np.full((3, 6), -0.1), np.full((3, 6), 0.2)
    lower[:, 2], upper[:, 2] = [-1, -2, 0], np.inf
    least = Problem.of(X, y, 0.02, bounds=(lower, upper)).least()
    assert_allclose(json.loads(capsys.readouterr().out)["objective"], least, rtol=1e-6)


@slow
def test_an_estimator_bounds_the_log_odds():
    two = y % 2

    def value(w):
        margins = (2 * two - 1) * (X @ w[:-1] + w[-1])
        return np.logaddexp(0, -margins).sum() + (w[:-1] ** 2).sum() / 2

    best = minimize(value, np.zeros(7), bounds=[(0, 0.5)] * 6 + [(None, None)], tol=1e-14).x
    estimator = SoftmaxClassifier(bounds=(0, dict.fromkeys(range(6), 0.5))).fit(X, two)
    assert_allclose(estimator.coef_[0], best[:-1], atol=5e-3)
    assert (estimator.coef_.min(), estimator.coef_.max()) == (0, 0.5)


@slow
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_sweep(l1_ratio):
    options = {"bounds": (0, 0.4), "l1_ratio": l1_ratio}
    for model in js.sweep(X, y, cv=3, width=2, **options).models[::4]:
        assert_optimal(model, model.lam, **options)


@slow
def test_solve_under_vmap():
    lams, uppers = jnp.array([0.1, 0.0]), jnp.array([0.2, 0.3])
    found = jax.vmap(lambda lam, top: js.solve(X, y, lam, n_classes=3, bounds=(0, top)))(
        lams, uppers
    )
    assert found.converged.all() and (found.theta.coef.max(axis=(1, 2)) == uppers).all()
    pairs = zip(lams.tolist(), uppers.tolist(), strict=True)
    least = [Problem.of(X, y, lam, bounds=(0, top)).least() for lam, top in pairs]
    assert_allclose(found.objective, least, rtol=2e-6)
