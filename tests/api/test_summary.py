"""`summary` against statsmodels. Most models are SciPy's rough fits, so that nothing compiles."""

import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import jsoftmax as js
from jsoftmax.cli import run

TRUTH = np.array([[0, 0, 0, 0], [1, -0.5, 0, 0.3], [-0.5, 0.2, 0.7, -0.2]])


def draw(seed, n=400, truth=TRUTH):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3))
    return X, (X @ truth[:, :-1].T + truth[:, -1] + rng.gumbel(size=(n, len(truth)))).argmax(axis=1)


X, y = draw(0)


def rough(X, y, lam=0.0, weights=None, offset=0, intercept=True, **fields):
    """A model that is only near its optimum."""
    (n, d), Y = X.shape, np.eye(y.max() + 1)[y]
    w = np.ones(n) / n if weights is None else weights / weights.sum()
    A, ridge = np.c_[X, np.ones(n) * intercept], np.r_[np.full(d, lam), 0]

    def objective(flat):
        theta = flat.reshape(-1, d + 1)
        logs = log_softmax(A @ theta.T + offset, axis=1)
        value = (ridge * theta**2).sum() / 2 - w @ (Y * logs).sum(axis=1)
        return value, (((np.exp(logs) - Y).T * w) @ A + ridge * theta).ravel()

    found = minimize(objective, np.zeros(Y.shape[1] * (d + 1)), jac=True, tol=1e-4)
    theta, classes = found.x.reshape(-1, d + 1), np.arange(Y.shape[1])
    fields = {"schema": js.Schema(d), "lam": lam, "objective": found.fun} | fields
    return js.Model(coef=theta[:, :-1], intercept=theta[:, -1], classes=classes, **fields)


def mnlogit(X, y, **options):
    design = np.c_[X, np.ones(len(X))]
    return sm.MNLogit(y, design).fit(disp=0, tol=1e-12, **options)


def assert_agrees(ours, coef, std_error, terms=slice(None)):
    assert abs((ours.coef[:, terms] - coef.T) / std_error.T).max() < 1e-5
    assert_allclose(ours.std_error[:, terms], std_error.T, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
def test_all_figures_match_statsmodels(options):
    ours = js.summary(rough(X, y), X, y, sandwich=bool(options), level=0.9)
    theirs = mnlogit(X, y, **options)
    assert_agrees(ours, theirs.params, theirs.bse)
    assert_allclose(ours.p, theirs.pvalues.T, rtol=1e-4)
    assert_allclose(np.stack([ours.lower, ours.upper], -1), theirs.conf_int(0.1), atol=1e-6)
    assert_allclose(ours.covariance, theirs.cov_params(), atol=1e-8)
    scores = ours.log_likelihood, ours.aic, ours.bic, ours.lr_statistic, ours.lr_df, ours.lr_p
    expected = theirs.llf, theirs.aic, theirs.bic, theirs.llr, theirs.df_model, theirs.llr_pvalue
    assert_allclose(scores, expected, rtol=1e-5)
    last = ours.to_table()[-1]
    assert (last["class"], last["feature"]) == (2, "intercept")
    assert_allclose(last["odds_ratio"], np.exp(theirs.params[-1, -1]), rtol=1e-5)


@given(powers=st.lists(st.integers(-8, 8), min_size=3, max_size=3), far=st.sampled_from([0, 1e6]))
def test_units_do_not_matter(powers, far):
    model, scale, theirs = rough(X, y), 10.0 ** np.array(powers), mnlogit(X, y)
    intercept = model.intercept - far * model.coef.sum(axis=1)
    model = replace(model, coef=model.coef / scale, intercept=intercept)
    ours = js.summary(model, (X + far) * scale, y)
    assert_agrees(ours, *(v[:-1] / scale[:, None] for v in (theirs.params, theirs.bse)), slice(3))


def test_a_huge_cell_on_a_row_that_it_decides():
    model, theirs = rough(X, y), mnlogit(X, y)
    proven = replace(
        model, status=js.Status.CONVERGED, gap=1e-6, objective=model.objective * 400 / 401
    )
    ours = js.summary(proven, np.r_[X, [[1e12, 0, 0]]], np.r_[y, 1])
    assert_agrees(ours, theirs.params, theirs.bse)


def test_another_reference():
    ours, theirs = js.summary(rough(X, y), X, y, "2"), mnlogit(X, (y + 1) % 3)
    assert (ours.reference, ours.classes.tolist()) == (2, [0, 1])
    assert_agrees(ours, theirs.params, theirs.bse)


def test_whole_weights_are_counts():
    w = np.arange(400) % 3
    for options in {}, {"cov_type": "HC0"}:
        ours = js.summary(rough(X, y, weights=w), X, y, sample_weight=w, sandwich=bool(options))
        theirs = mnlogit(np.repeat(X, w, axis=0), np.repeat(y, w), **options)
        assert_agrees(ours, theirs.params, theirs.bse)
        assert_allclose(ours.bic, theirs.bic)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_other_weights_are_sampling_weights():
    w, two = np.random.default_rng(1).uniform(0.1, 9, 400), y % 2
    ours = js.summary(rough(X, two, weights=w), X, two, sample_weight=w)
    glm = sm.GLM(two, np.c_[X, np.ones(400)], sm.families.Binomial(), var_weights=w)
    theirs = glm.fit(cov_type="HC0", tol=1e-12)
    assert_agrees(ours, theirs.params[:, None], theirs.bse[:, None])
    assert (ours.kind, ours.aic, ours.lr_p) == ("sandwich", None, None)


@pytest.mark.parametrize("intercept", [True, False])
def test_an_offset(intercept):
    two, offset = y % 2, np.c_[X[:, 0], X[:, 1] ** 2]
    ours = js.summary(rough(X, two, offset=offset, intercept=intercept), X, two, offset=offset)
    shift, ones = offset[:, 1] - offset[:, 0], np.ones((400, int(intercept)))
    theirs = sm.Logit(two, np.c_[X, ones], offset=shift).fit(disp=0, tol=1e-12)
    assert_agrees(ours, theirs.params[:, None], theirs.bse[:, None])
    null = sm.Logit(two, np.ones(400), offset=shift)
    least = null.fit(disp=0).llf if intercept else null.loglike([0])
    assert_allclose((ours.lr_statistic, ours.lr_df), (2 * (theirs.llf - least), 3))


def test_collinear_terms_are_named():
    wide = np.c_[X, X[:, 0] - 2 * X[:, 2], np.full(400, 0.1)]
    ours, theirs = js.summary(rough(wide, y), wide, y, feature_names=list("abcde")), mnlogit(X, y)
    assert_agrees(ours, theirs.params, theirs.bse, [0, 1, 2, 5])
    assert np.isnan(ours.coef[:, 3:5]).all() and ours.aic == pytest.approx(theirs.aic)
    assert (
        "constant 'e'" in ours.notes[-2]
        and "'d'. Its effect is in that of 'a', 'c'" in ours.notes[-1]
    )


def test_separated_terms_are_named_and_the_rest_stand():
    rare = (np.arange(400) < 20) & (y == 1)
    ours = js.summary(rough(np.c_[X, rare], y), np.c_[X, rare], y)
    theirs = mnlogit(X[~rare], y[~rare])
    assert_agrees(ours, theirs.params, theirs.bse, [0, 1, 2, 4])
    assert {*ours.to_table()[3].values()} == {1, "x3", None}
    assert ours.notes[-1].startswith("Separated") and ours.notes[-1].endswith("'x3'.")
    assert ours.lr_p is None
    apart = (X[:, 0] > X[:, 1]).astype(int)
    assert np.isnan(js.summary(rough(X, apart), X, apart).coef[:, :2]).all()


def with_a_category():
    frame = pd.DataFrame({"x": X[:, 0], "c": np.array(list("pqr"))[np.arange(400) % 3]})
    schema = js.Schema(4, ("x", "c"), {"c": ("p", "q", "r")}, label="y")
    return frame, np.c_[frame.x, np.eye(3)[np.arange(400) % 3]], schema


def test_categories_stand_against_their_first_level():
    frame, encoded, schema = with_a_category()
    model, theirs = rough(encoded, y, schema=schema), mnlogit(encoded[:, [0, 2, 3]], y)
    ours = js.summary(model, frame, y)
    assert ours.features == ("x", "c=q", "c=r", "intercept") and "Collinear" not in repr(ours)
    assert_agrees(ours, theirs.params, theirs.bse)
    assert_allclose(js.summary(model).coef, theirs.params.T, atol=1e-2)


def test_the_laplace_posterior():
    frame, encoded, schema = with_a_category()
    _, coef, intercept = reference.optimum(encoded, y, 0.05)
    A, P = np.c_[encoded, np.ones(400)], softmax(encoded @ coef.T + intercept, axis=1)
    hessian = sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer(a, a)) for p, a in zip(P, A, strict=True)
    )
    hessian += 400 * 0.05 * np.diag(np.tile([1, 1, 1, 1, 0], 3))
    terms = [[1, 0, 0, 0, 0], [0, -1, 1, 0, 0], [0, -1, 0, 1, 0], [0, 1, 0, 0, 1]]
    contrasts = np.kron([[-1, 1, 0], [-1, 0, 1]], terms)
    ours = js.summary(rough(encoded, y, 0.05, schema=schema), frame, y)
    assert_allclose(ours.coef.ravel(), contrasts @ np.c_[coef, intercept].ravel(), atol=1e-6)
    assert_allclose(ours.covariance, contrasts @ np.linalg.pinv(hessian) @ contrasts.T, atol=1e-8)
    assert np.isnan(ours.p).all() and ours.aic is None and "Laplace" in repr(ours)


@pytest.mark.parametrize("sandwich", [False, True])
def test_intervals_cover_as_often_as_they_say(sandwich):
    start = js.Model(
        coef=TRUTH[:, :-1], intercept=TRUTH[:, -1], classes=np.arange(3), schema=js.Schema(3)
    )
    covered = []
    for seed in range(300):
        X, y = draw(seed, 500)
        model = replace(start, objective=reference.objective(start.coef, start.intercept, X, y, 0))
        found = js.summary(model, X, y, sandwich=sandwich)
        covered.append((found.lower < TRUTH[1:]) & (found.upper > TRUTH[1:]))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"lam": 0.1, "l1_ratio": 0.5}, "L1"),
        ({"bounds": (np.full((3, 3), -9), np.full((3, 3), 9))}, "bounds"),
    ],
)
def test_effects_only(fields, why):
    model = replace(rough(X, y), **fields)
    ours = js.summary(model, X, y)
    assert_allclose(ours.coef[:, :-1], model.coef[1:] - model.coef[0])
    assert (
        np.isnan(ours.std_error).all() and why in ours.notes[-1] and "std error" not in repr(ours)
    )


def test_refusals():
    model = rough(X, y)
    with pytest.raises(ValueError, match="the rows, weights and offset that the model was fitted"):
        js.summary(model, *draw(1))
    with pytest.raises(ValueError, match="reference is 7"):
        js.summary(model, reference=7)
    wide = replace(model, coef=np.zeros((3, 5000)), schema=js.Schema(5000))
    with pytest.raises(ValueError, match="limited to 4,096 parameters"):
        js.summary(wide, np.broadcast_to(0.0, (10**9, 5000)), y)
    assert repr(js.summary(wide)).count("\n") < 40


def test_a_fitted_model_with_all_of_its_penalty():
    X, y = reference.blobs()
    model = js.fit(X, y, 0.1, standardize=True, penalty_factor=np.arange(1, 7))
    assert_allclose(js.summary(model, X, y).coef, js.summary(model).coef, atol=1e-2)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = "=a", "<b>", "c"
    pd.DataFrame(X, columns=names).assign(y=y).to_csv("t.csv", index=False)
    js.save(model := rough(X, y, schema=js.Schema(3, names)), "m")
    assert run(["explain", "m", "t.csv", "--reference", "1", "--json", "--csv", "out.csv"]) == 0
    expected = js.summary(model, X, y, 1)
    assert json.loads(capsys.readouterr().out)["aic"] == pytest.approx(expected.aic)
    first = next(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (first["feature"], float(first["z"])) == ("'=a", pytest.approx(expected.z[0, 0]))
    assert "&lt;b&gt;" in expected._repr_html_() and "<b>" not in expected._repr_html_()
    assert run(["explain", "m"]) == 0 and "Effects only" in capsys.readouterr().out
