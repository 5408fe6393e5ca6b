import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

import jsoftmax as js

X, y = reference.blobs()
rng = np.random.default_rng(0)
THETA = js.Params(rng.standard_normal((3, 6)), rng.standard_normal(3))


def bare_gradient(coef):
    return (softmax(X @ coef.T, axis=1) - np.eye(3)[y]).T @ X / len(y)


@given(seed=st.integers(0, 2**31), lam=st.floats(0, 10), size=st.floats(1e-2, 30))
def test_loss_and_gradient_match_their_references(seed, lam, size):
    rng = np.random.default_rng(seed)
    theta = js.Params(size * rng.standard_normal((3, 6)), rng.standard_normal(3))
    weights = rng.integers(0, 4, len(y)).astype(float)
    with jax.enable_x64(True):
        value, gradient = js.loss_and_grad(theta, X, y, lam, sample_weight=weights)
        automatic = jax.grad(js.loss)(theta, X, y, lam, sample_weight=weights)
    assert_allclose(value, reference.objective(*theta, X, y, lam, weights), rtol=1e-12)
    error = (softmax(X @ theta.coef.T + theta.intercept, axis=1) - np.eye(3)[y]).T * weights
    expected = error @ X / weights.sum() + lam * theta.coef, error.sum(axis=1) / weights.sum()
    for ours, theirs, wanted in zip(gradient, automatic, expected, strict=True):
        assert_allclose(ours, wanted, atol=1e-12)
        assert_allclose(theirs, wanted, atol=1e-12)


def test_a_bare_matrix_is_a_model_without_intercept():
    assert_allclose(js.loss(THETA.coef, X, y), reference.objective(THETA.coef, 0, X, y, 0), 1e-6)
    assert_allclose(js.grad(THETA.coef, X, y), bare_gradient(THETA.coef), atol=1e-6)


def test_predictions():
    expected = softmax(X @ THETA.coef.T + THETA.intercept, axis=1)
    assert_allclose(js.predict_proba(THETA, X), expected, atol=1e-6)
    assert (js.predict(THETA, X) == expected.argmax(axis=1)).all()


def test_extreme_logits_stay_finite_and_right():
    theta = 1e4 * THETA.coef
    assert_allclose(js.loss(theta, X, y), reference.objective(theta, 0, X, y, 0), rtol=1e-5)
    for gradient in js.grad, jax.grad(js.loss):
        assert_allclose(gradient(theta, X, y), bare_gradient(theta), atol=1e-6)
    assert_allclose(js.predict_proba(theta, X).sum(axis=1), 1, rtol=1e-6)


def test_a_tiny_loss_is_not_rounded_away():
    assert_allclose(js.loss(np.array([[30.0], [0.0]]), [[1.0]], [0]), np.exp(-30), rtol=1e-5)


@pytest.mark.parametrize("label", [-1, 3, 2**32 + 1, 0.5])
def test_a_label_out_of_range_gives_nan(label):
    bad = np.append(y[:-1], label)
    assert np.isnan(js.loss(THETA, X, bad))
    assert np.isnan(js.grad(THETA, X, y=bad).coef).all()


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"shape \(K, 6\), not \(6, 3\)"):
        js.loss(THETA.coef.T, X, y)
    with pytest.raises(ValueError, match="120 rows, but y"):
        js.loss(THETA, X, y[1:])


def test_vmap_over_lam():
    lams = jnp.array([0.0, 0.1, 1.0])
    values = jax.vmap(lambda lam: js.loss(THETA, X, y, lam))(lams)
    assert_allclose(values, [reference.objective(*THETA, X, y, lam) for lam in lams], rtol=1e-6)


def test_an_optax_optimiser_reaches_the_optimum():
    optimiser = optax.adam(0.05)

    def step(_, carry):
        updates, state = optimiser.update(js.grad(carry[0], X, y, 0.1), carry[1])
        return optax.apply_updates(carry[0], updates), state

    start = js.Params(jnp.zeros((3, 6)), jnp.zeros(3))
    theta, _ = jax.lax.fori_loop(0, 500, step, (start, optimiser.init(start)))
    assert_allclose(js.loss(theta, X, y, 0.1), reference.optimum(X, y, 0.1)[0], rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_check_gradient_passes(scale):
    theta = js.Params(THETA.coef / scale, THETA.intercept)
    check = js.check_gradient(theta, X * scale, y, 0.1 * scale**2, sample_weight=np.arange(120))
    assert check.autodiff <= 1e-12
    assert check.finite_difference <= 1e-8


def test_check_gradient_passes_at_the_optimum():
    assert js.check_gradient(js.Params(*reference.optimum(X, y, 0.1)[1:]), X, y, 0.1).passed


@pytest.mark.parametrize(
    "wrong",
    [
        lambda theta, X, y, lam: js.grad(theta, X, y),
        lambda theta, X, y, lam: js.grad(theta, X, y, lam).at[1, 2].add(1e-6),
    ],
)
def test_check_gradient_catches_a_wrong_gradient(wrong):
    check = js.check_gradient(THETA.coef, X, y, 0.1, grad_fn=wrong)
    assert not check.passed
    assert min(check) > 1e-8
