"""`converged` is a proof, `gap` is a bound, and hard data still reaches its optimum."""

import dataclasses
import json
import warnings

import hard_problems
import jax
import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse
from barrier import Problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression

import jsoftmax as js
from jsoftmax._solver.certificate import rounding
from jsoftmax.cli import run
from jsoftmax.sklearn import SoftmaxClassifier

IRIS, KINDS = load_iris(return_X_y=True)
SEEDS = 6
PENALTIES = [{}, {"l1_ratio": 1}, {"l1_ratio": 0.5}, {"l1_ratio": 1, "group": True}]


def true_gap(theta, X, y, lam, **options):
    """From below, since the reference is a point too."""
    problem = Problem.of(X, y, lam, **options)
    coef, intercept = np.asarray(theta.coef, np.float64), np.asarray(theta.intercept, np.float64)
    value = problem.objective(coef, intercept) - problem.resolution(coef)
    return reference.gap(value, problem.least())


def assert_proven(fit, X, y, lam, **options):
    theta = getattr(fit, "theta", fit)
    assert fit.converged
    assert -1e-7 < true_gap(theta, X, y, lam, **options) <= fit.gap <= 1e-6


def iris_with(row, column, value):
    X = IRIS.copy()
    X[row, column] = value
    return X


def unix_times(n=250):
    rng = np.random.default_rng(0)
    start, wait = 1.7e9 + 3e7 * rng.random(n), rng.normal(30, 10, n)
    y = np.digitize(wait + rng.normal(0, 3, n), [22, 30, 38])
    return np.column_stack([start, start + wait, rng.standard_normal((n, 6))]), y


@pytest.fixture
def small_systems(monkeypatch):
    monkeypatch.setattr("jsoftmax._solver.planning.newton_plan.MOST_NEWTON_PARAMETERS", 16)


SLOW_WAYS = [pytest.param(way, marks=pytest.mark.slow) for way in hard_problems.MORE_WAYS[:7]]


@pytest.mark.parametrize("way", hard_problems.WAYS + SLOW_WAYS, ids=lambda way: "-".join(way[:4]))
def test_random_hard_problems_converge_within_their_gap(way):
    assert hard_problems.failures(way, range(SEEDS)) == {}


@pytest.mark.parametrize(
    ("cell", "least"),
    [
        ((140, 0, 99999), 0.0581874701),
        ((80, 2, 999999), 0.0962526185),
        ((127, 2, 99999999), 0.0504422276),
        ((127, 2, 9.97e36), 0.0504422276),
    ],
)
def test_one_huge_cell(cell, least):
    model = js.fit(iris_with(*cell), KINDS)
    value = reference.objective(model.coef, model.intercept, iris_with(*cell), KINDS, 1e-4)
    assert model.converged
    assert reference.gap(value - 1e-10, least) <= model.gap <= 1e-6


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_two_columns_of_unix_times(penalty, intercept):
    options = penalty | {"fit_intercept": intercept}
    assert_proven(js.fit(*unix_times(), 1e-3, **options), *unix_times(), 1e-3, **options)


def test_a_lasso_on_columns_far_from_zero():
    X, y = load_wine(return_X_y=True)
    options = {"l1_ratio": 1, "fit_intercept": False}
    assert_proven(js.fit(X + 1e4, y, 1e-3, **options), X + 1e4, y, 1e-3, **options)


def test_each_lane_and_fold_is_proven():
    X, lams = iris_with(127, 2, 99999999), [1e-2, 1e-3, 1e-4, 1e-5]
    lacking = np.flatnonzero(KINDS > 0)[::2]  # a fold without the first class
    folds = [(lacking, lacking + 1), (np.arange(1, 150, 2), np.arange(0, 150, 2))]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = js.sweep(X, KINDS, lams, cv=folds, width=4)
    assert set(result.statuses) == {js.Status.CONVERGED}
    for model, row, score in zip(
        result.models, result.to_table(), result.fold_scores[1], strict=True
    ):
        assert_proven(model, X, KINDS, model.lam)
        assert row["gap"] == model.gap
        theta = Problem.of(X[1::2], KINDS[1::2], model.lam).optimum()
        assert_allclose(score, reference.objective(*theta, X[::2], KINDS[::2], 0), rtol=0.02)


def test_the_estimator_is_proven():
    X = iris_with(127, 2, 99999999)
    assert_proven(SoftmaxClassifier(alpha=150e-4).fit(X, KINDS).model_, X, KINDS, 1e-4)


def test_solve_is_proven_under_jit_and_vmap(x64):
    X, lams = iris_with(127, 2, 99999999)[50:], np.array([1e-2, 1e-4, 0])
    found = jax.jit(jax.vmap(lambda lam: js.solve(X, KINDS[50:] - 1, lam, n_classes=2)))(lams)
    for lane, lam in enumerate(lams):
        assert_proven(jax.tree.map(lambda x, i=lane: x[i], found), X, KINDS[50:] - 1, lam)


@pytest.mark.parametrize("max_iter", [1, 5, 2000])
@pytest.mark.parametrize("cell", [5.0, 99999999])
def test_the_gap_of_solve_holds_in_float32(cell, max_iter):
    X = iris_with(127, 2, cell).astype(np.float32)
    solution = js.solve(X, KINDS, 1e-4, n_classes=3, max_iter=max_iter)
    assert true_gap(solution.theta, X, KINDS, 1e-4) <= solution.gap
    assert solution.converged == (solution.gap <= 1e-6)
    assert solution.converged or max_iter < 2000


def test_solve_proves_a_float32_lasso_on_columns_that_repeat_under_jit():
    X, y = reference.blobs(250, 8, 4, spread=0.5)
    X[:, 0], X[:, 2] = X[:, 0] > 0, X[:, 3]
    X[:, 1] = 1 - X[:, 0]
    X = X.astype(np.float32)
    solution = jax.jit(lambda X: js.solve(X, y, 1e-3, n_classes=4, l1_ratio=1))(X)
    assert solution.theta.coef.dtype == np.float32
    assert_proven(solution, X, y, 1e-3, l1_ratio=1)


def test_an_unfinished_working_set_has_a_true_gap():
    X, y = reference.blobs(300, 3000, 4, spread=0.15)
    options = {"lam": 0.004, "l1_ratio": 0.9}
    best = js.fit(X, y, **options)
    for share in 0.1, 0.7:
        with pytest.warns(js.ConvergenceWarning):
            early = js.fit(X, y, max_iter=int(share * best.n_iter), **options)
        assert reference.gap(early.objective, best.objective) <= early.gap < np.inf


@pytest.mark.slow
def test_a_large_fit_with_unpenalised_and_steep_columns():
    X, y = reference.blobs(3000, 300, 30, spread=0.1)
    X[:, 1] = 1e13 * X[:, 1] + 1.7e15
    factors = np.append(0, np.ones(299))
    model = js.fit(X, y, 1e-2, penalty_factor=factors)
    value = reference.objective(model.coef, model.intercept, X, y, 1e-2, None, factors)
    # The reference has that column rescaled, and so without a penalty to speak of.
    X[:, 1], factors[1] = (X[:, 1] - 1.7e15) / 1e13, 0
    least = reference.least_by_lbfgs(X, y, 1e-2, factors)
    assert model.converged
    assert -1e-9 < reference.gap(value, least) <= model.gap


@pytest.mark.parametrize("lost", [0.3, np.inf, np.nan])
def test_a_hessian_lost_to_rounding_proves_nothing(lost):
    assert np.isnan(jax.jit(rounding.of_factor)(lost))


class TestShortOfTheOptimum:
    """At the optimum any bound holds. Here each fit stops where one term of its bound matters."""

    def test_a_gap_above_one_is_measured_against_the_optimum(self):
        X, y = reference.blobs()
        far = -30 * reference.optimum(X, y, 1e-2)[1]
        with pytest.warns(js.ConvergenceWarning, match="max_iter"):
            model = js.fit(X, y, 1e-2, init=far, max_iter=1)
        assert 2 < reference.model_gap(model, X, y) <= model.gap

    def test_the_intercepts_count_where_the_coefficients_are_done(self):
        X, y = reference.blobs()
        for size in 0.5, 1, 1.5, 2:
            start = js.Params(np.zeros((3, 6)), np.array([size, 0, -size]))
            with warnings.catch_warnings(action="ignore", category=js.ConvergenceWarning):
                model = js.fit(X, y, 1e4, init=start, max_iter=1)
            assert reference.model_gap(model, X, y) <= model.gap

    @pytest.mark.parametrize("unpenalised", [1, 4], ids=["corrected", "spanning tree"])
    def test_the_features_outside_the_newton_step_count(self, small_systems, unpenalised):
        factors = 1.0 * (np.arange(8) >= unpenalised)
        for seed in range(8):
            X, y = reference.blobs(250, 8, 4, seed, spread=0.3)
            # The step takes the steepest columns, which are noise.
            X[:, :4] = 3 * np.random.default_rng(seed + 99).standard_normal((250, 4))
            X[:, 4:] += 2 * np.eye(4)[y]
            with warnings.catch_warnings(action="ignore", category=js.ConvergenceWarning):
                model = js.fit(X, y, 1e-3, penalty_factor=factors, tol=1e-2)
            assert reference.model_gap(model, X, y, factors=factors) <= model.gap
            assert model.gap < model.objective / 0.01 / 2  # far below what f* ≥ 0 alone gives

    def test_lasso_weights_that_cancel_count(self):
        """The loss is flat along them, so no gradient of it shows what they cost."""
        X, y = reference.blobs(250, 8, 4, spread=0.5)
        X[:, 2] = X[:, 3] = 1e7 * X[:, 3]
        options = {"l1_ratio": 1, "penalty_factor": np.arange(8) > 0}
        problem = Problem.of(X, y, 1e-2, **options)
        coef, intercept = map(np.float64, problem.optimum())
        least = problem.objective(coef, intercept)
        cancelling = np.outer([1, -1, 1, -1], np.eye(8)[2] - np.eye(8)[3])
        for size in 0, 0.01, 0.03, 0.1:
            start = js.Params(coef + size * cancelling, intercept)
            model = js.fit(X, y, 1e-2, init=start, tol=1, **options)
            truth = reference.gap(problem.objective(model.coef, model.intercept), least)
            assert truth <= model.gap <= 1


class TestNoPenalty:
    def test_quasi_separation_names_the_feature_and_the_class(self):
        X = pd.DataFrame({"dose": [0, 0, 1]})
        for tol in 1e-3, 1e-6, 1e-10:
            with pytest.warns(js.ConvergenceWarning, match="feature 'dose' alone .* class '(a|b)'"):
                model = js.fit(X, ["a", "b", "b"], 0, tol=tol)
            assert model.status == js.Status.SEPARABLE
            assert reference.gap(model.objective, 2 * np.log(2) / 3) <= model.gap

    def test_solve_finds_it_too(self):
        solution = js.solve(np.array([[0], [0], [1.0]]), np.array([0, 1, 1]), 0, n_classes=2)
        assert solution.status == js.Status.SEPARABLE

    @pytest.mark.parametrize("flaw", [0, 1e-3])
    def test_ties_on_a_slanted_plane(self, flaw):
        X, y = reference.blobs(200, 8, 4, spread=0.3)
        X[:, 0] = X[:, 1] + np.where(y == 3, np.arange(200) % 2, 0)
        X[np.flatnonzero(y == 3)[::7], 0] -= flaw
        with warnings.catch_warnings(action="ignore", category=js.ConvergenceWarning):
            model = js.fit(X, y, 0)
        assert Problem.of(X, y, 0).separable() == (not flaw)
        assert model.status == (js.Status.CONVERGED if flaw else js.Status.SEPARABLE)
        assert flaw or "class 3" in model.reason

    def test_an_unpenalised_feature_can_separate_at_any_lam(self):
        with pytest.warns(js.ConvergenceWarning, match="feature 2 alone .* class 0"):
            js.fit(IRIS, KINDS, 0.1, penalty_factor=[1, 1, 0, 1])

    @pytest.mark.parametrize("sparse", [False, True])
    def test_repeated_columns_are_no_obstacle(self, sparse):
        X, y = reference.blobs(200, 8, 4, spread=0.3)
        X[:, :3], X[:, 4:6] = np.eye(3)[np.arange(200) % 3], X[:, 4:6] + 30
        X[:, 3] = 100 - X[:, 4] - X[:, 5]
        model = js.fit(scipy.sparse.csr_array(X) if sparse else X, y, 0)
        least = reference.optimum(X[:, [0, 1, 4, 5, 6, 7]], y, 0)[0]
        assert model.converged
        assert -1e-12 < reference.gap(model.objective, least) <= model.gap + 1e-14

    def test_nearly_repeated_columns_are_not_taken_for_repeats(self):
        X, y = reference.blobs(200, 8, 4, spread=0.5)
        least = reference.optimum(X, y, 0)[0]
        X[:, 0] = X[:, 1] + 1e-9 * X[:, 0]
        model = js.fit(X, y, 0)
        assert model.converged
        assert_allclose(model.objective, least, rtol=1e-6)

    @pytest.mark.parametrize("seed", range(4))
    @pytest.mark.parametrize("lam", [0, 1e-2])
    def test_more_parameters_than_one_system_holds(self, small_systems, lam, seed):
        X, y = reference.blobs(250, 8, 4, seed, spread=0.3)
        X[:, 1] = 3 - X[:, 0] if seed % 2 else 1e3 * X[:, 1]
        options = {"penalty_factor": np.arange(8) > 5, "sample_weight": 1 + np.arange(250) % 3}
        model = js.fit(X, y, lam, **options)
        value = Problem.of(X, y, lam, **options).objective(model.coef, model.intercept)
        X[:, 1] *= 1 - seed % 2  # the reference would fit the rounding of a repeated column
        assert model.converged
        assert -1e-9 < reference.gap(value, Problem.of(X, y, lam, **options).least()) <= model.gap

    # With the loose tol, the bound is met, and only the missing optimum stands in the way.
    @pytest.mark.parametrize(("every", "tol"), [(2, 1e-6), (10, 1)])
    def test_so_many_are_never_converged_under_separation(self, small_systems, every, tol):
        X, y = reference.blobs(200, 8, 4, spread=0.3)
        X[:, 0] = X[:, 1] + (y == 3) * (np.arange(200) % every == 1)
        with pytest.warns(js.ConvergenceWarning, match="separa"):
            assert not js.fit(X, y, 0, tol=tol).converged

    def test_too_many_features_to_prove_are_named(self, monkeypatch):
        monkeypatch.setattr("jsoftmax._solver.planning.newton_plan.MOST_NEWTON_PARAMETERS", 8)
        with pytest.warns(js.ConvergenceWarning, match="8 unpenalised features"):
            model = js.fit(*reference.blobs(200, 8, 4, spread=0.3), 0)
        assert model.status == js.Status.PRECISION

    @pytest.mark.slow
    def test_solve_proves_thousands_of_parameters_under_vmap(self):
        X, y = reference.blobs(12000, 40, 80, spread=0.1)
        X = X.astype(np.float32)
        found = jax.vmap(lambda lam: js.solve(X, y, lam, n_classes=80))(np.array([0, 1e-3]))
        peer = LogisticRegression(alpha=0, solver="newton-cg", tol=1e-9).fit(X.astype(float), y)
        least = reference.objective(peer.coef_, peer.intercept_, X, y, 0)
        value = reference.objective(*(np.float64(part[0]) for part in found.theta), X, y, 0)
        assert found.converged.all()
        assert reference.gap(value, least) <= found.gap[0] <= 1e-6


class TestDualityGap:
    @given(seed=st.integers(0, 2**31), size=st.floats(-6, 1), penalty=st.sampled_from(PENALTIES))
    def test_it_is_true_and_tight_for_any_coefficients(self, seed, size, penalty):
        rng = np.random.default_rng(seed)
        X, y = reference.blobs(250, 8, 4, seed)
        X[:, 0] = 7  # the fit sets a constant column aside; the audit must not
        options = penalty | {"sample_weight": rng.random(250), "standardize": bool(seed % 2)}
        best = js.fit(X, y, 1e-2, **options)
        theta = js.Params(best.coef + 10**size * rng.standard_normal((4, 8)), best.intercept)
        truth = true_gap(theta, X, y, 1e-2, **options)
        assert truth <= js.duality_gap(theta, X, y, 1e-2, **options) <= truth * 1.0001 + 2e-8

    def test_it_finds_out_another_tool(self):
        X = iris_with(127, 2, 99999999)
        with warnings.catch_warnings(action="ignore"):
            peer = LogisticRegression(C=1 / 150e-4).fit(X, KINDS)
        theta = js.Params(peer.coef_, peer.intercept_)
        truth = reference.gap(reference.objective(*theta, X, KINDS, 1e-4), 0.0504422276)
        assert_allclose(js.duality_gap(theta, X, KINDS, 1e-4), truth, rtol=0, atol=2e-8)

    def test_a_model_brings_its_penalty_and_an_array_has_no_intercept(self):
        model = js.fit(IRIS, KINDS, 0.1, l1_ratio=1, fit_intercept=False)
        assert js.duality_gap(model, IRIS, KINDS, 0.1) <= 1e-6
        assert js.duality_gap(model.coef, IRIS, KINDS, 0.1, l1_ratio=1) <= 1e-6
        assert js.duality_gap(model, IRIS, KINDS, 0.1, fit_intercept=True) > 1e-3

    def test_intercepts_that_are_zero_still_count(self):
        without = js.fit(IRIS, KINDS, 0.1, fit_intercept=False)
        model = dataclasses.replace(without, fit_intercept=True)
        truth = true_gap(js.Params(model.coef, model.intercept), IRIS, KINDS, 0.1)
        assert 1e-3 < truth <= js.duality_gap(model, IRIS, KINDS, 0.1)

    def test_bad_input_is_named(self):
        with pytest.raises(ValueError, match=r"theta must have coefficients of shape \(3, 4\)"):
            js.duality_gap(np.zeros((1, 4)), IRIS, KINDS, 0.1)
        with pytest.raises(ValueError, match="theta has an intercept"):
            js.duality_gap(js.fit(IRIS, KINDS), IRIS, KINDS, 0.1, fit_intercept=False)


def test_the_command_and_the_file_have_the_gap(tmp_path, capsys):
    data, saved = str(tmp_path / "iris.csv"), str(tmp_path / "model.jsm")
    pd.DataFrame(IRIS, columns=[*"abcd"]).assign(label=KINDS).to_csv(data, index=False)
    assert run(["train", data, "--json", "-o", saved]) == 0
    model = js.load(saved)
    assert json.loads(capsys.readouterr().out)["gap"] == model.gap
    assert_proven(model, IRIS, KINDS, 1e-4)
    assert run(["train", data]) == 0
    assert f"proven gap      {model.gap:.1e}\n" in capsys.readouterr().out
