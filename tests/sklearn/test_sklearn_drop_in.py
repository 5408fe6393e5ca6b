"""What code written for scikit-learn's estimators does to them besides `fit` and `predict`."""

import inspect
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import average_precision_score, f1_score, get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import jsoftmax as js
from jsoftmax.sklearn import SoftmaxClassifier, SoftmaxClassifierCV

WEIGHTS, GROUPS = np.random.default_rng(1).uniform(0, 4, 120), np.arange(120) % 7


def data(*labels):
    X, y = blobs(d=4, K=len(labels), spread=0.3)
    return X, np.array(labels)[y]


def search(**options):
    return SoftmaxClassifierCV(**{"Cs": [1], "cv": 3, "use_legacy_attributes": False} | options)


@pytest.mark.parametrize(
    ("labels", "scoring", "meant"),
    [
        ((1, 2), make_scorer(f1_score, pos_label=1), None),
        (("a", "b"), make_scorer(f1_score, pos_label="a"), None),
        (
            (1, 2),
            make_scorer(average_precision_score, pos_label=1, response_method="predict_proba"),
            None,
        ),
        ((1, 2, 3), make_scorer(f1_score, labels=[1, 2], average="macro"), None),
        ((1, 2), make_scorer(f1_score, average="macro"), None),
        ((1, 5, 50), "neg_mean_absolute_error", None),
        (("a", "b"), lambda model, X, y: np.mean((model.predict(X) == "a") & (y == "a")), None),
        (("a", "b"), "f1", make_scorer(f1_score, pos_label="b")),
        ((1, 2), "f1", make_scorer(f1_score, pos_label=2)),
    ],
)
def test_the_scorer_gets_the_labels(labels, scoring, meant):
    X, y = data(*labels)
    expected = cross_val_score(SoftmaxClassifier(), X, y, scoring=meant or scoring, cv=3)
    assert_allclose(search(scoring=scoring).fit(X, y).scores_.ravel(), expected, atol=1e-4)


def test_the_splitter_gets_the_labels():
    class Recording(KFold):
        def split(self, X, y, groups):
            self.seen = y
            return super().split(X)

    X, y = data("a", "b")
    assert_array_equal(search(cv=Recording(2)).fit(X, y).cv.seen, y)


@pytest.mark.parametrize("classes", [["no", "yes"], [9, 1], ["z", "a", "m"], [0.5, 1.5, 0.5]])
def test_classes_may_be_renamed(classes):
    X, y = data(*range(len(classes)))
    estimator = SoftmaxClassifier().fit(X, y)
    codes, proba = estimator.predict(X), estimator.predict_proba(X)
    estimator.classes_ = np.array(classes)
    assert_array_equal(estimator.predict(X), estimator.classes_[codes], strict=True)
    assert_array_equal(estimator.predict_proba(X), proba)
    if len(set(classes)) < len(classes):
        with pytest.raises(ValueError, match="repeats a label"):
            estimator.model_.predict(X)
    else:
        assert estimator.model_.converged
        assert estimator.model_.classes.tolist() == sorted(classes)
        assert_array_equal(estimator.model_.predict(X), estimator.predict(X))


@pytest.mark.parametrize("kind", [SoftmaxClassifier, SoftmaxClassifierCV])
@pytest.mark.parametrize(
    ("coef", "intercept", "classes"),
    [
        (np.array([[1, -2, 0, 3]]), np.array([0.5]), ["b", "a"]),
        (np.array([1.0, -2, 0, 3]), 0.0, [1, 2]),
        (np.eye(3, 4, dtype=np.float32), 0.0, [7, 3, 5]),
        (np.eye(3, 4), np.array([1.0, 0, 0]), ["a", "b", "c"]),
    ],
)
def test_attributes_set_without_a_fit(kind, coef, intercept, classes, tmp_path):
    X, _ = data(0, 1)
    ours, theirs = kind(), LogisticRegression()
    with pytest.raises(NotFittedError):
        ours.predict(X)
    for estimator in ours, theirs:
        estimator.coef_, estimator.intercept_ = coef, intercept
        estimator.classes_ = np.array(classes)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for name in "decision_function", "predict_proba", "predict_log_proba":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
    assert (ours.model_.gap, ours.model_.converged) == (None, False)
    js.save(ours.model_, tmp_path / "model")
    assert_array_equal(js.load(tmp_path / "model").predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("classes_", [1, 2], r"classes_ has shape \(2,\), but coef_ is for 3 classes"),
        ("intercept_", [1, 2], r"not \(3, 4\) and \(2,\)"),
        ("coef_", np.ones((3, 5)), "X has 4 features, but the model 5"),
    ],
)
def test_attributes_that_disagree_are_named(name, value, message):
    X, y = data(0, 1, 2)
    estimator = SoftmaxClassifier().fit(X, y)
    setattr(estimator, name, value)
    with pytest.raises(ValueError, match=message):
        estimator.predict(X)


@pytest.mark.parametrize("labels", [(0, 1), (0, 1, 2)])
@pytest.mark.parametrize("name", ["coef_", "intercept_"])
def test_only_the_result_of_a_fit_claims_a_proof(labels, name, monkeypatch):
    fit, (X, y) = js.fit, data(*labels)
    monkeypatch.setattr(js, "fit", lambda *args, **kwargs: replace(fit(*args, **kwargs), gap=1e-9))
    estimator = search().fit(X, y)
    assert (estimator.model_.gap, estimator.model_.converged) == (1e-9, True)
    getattr(estimator, name)[0] += 1
    for model in estimator.model_, search(refit=False).fit(X, y).model_:
        assert (model.gap, model.converged, np.isnan(model.objective)) == (None, False, True)


@pytest.mark.parametrize(
    ("kind", "twin"),
    [(SoftmaxClassifier, LogisticRegression), (SoftmaxClassifierCV, LogisticRegressionCV)],
)
def test_scikit_learn_s_parameters_are_taken(kind, twin):
    X, y = data(0, 1, 2)
    ours, plain = clone(kind(**twin().get_params())).fit(X, y), kind().fit(X, y)
    assert_array_equal(ours.coef_, plain.coef_)
    assert ours.n_iter_.shape == plain.n_iter_.shape
    assert ours.score(X, y) == plain.score(X, y)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def piped(estimator):
    return make_pipeline(FunctionTransformer(), estimator)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "f1_macro"])
@pytest.mark.parametrize("weights", [{}, {"sample_weight": WEIGHTS}])
def test_groups_and_weights_are_routed_through_a_pipeline(scoring, weights):
    X, y = data(0, 1, 2)
    folds = list(GroupKFold(3).split(X, y, GROUPS))
    expected = search(cv=folds, scoring=scoring).fit(X, y, **weights)
    score = expected.score(X, y, **weights)
    with sklearn.config_context(enable_metadata_routing=True):
        ours = search(cv=GroupKFold(3), scoring=scoring)
        ours.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        assert piped(ours).fit(X, y, groups=GROUPS, **weights).score(X, y, **weights) == score
    assert_array_equal(ours.scores_, expected.scores_)
    assert_array_equal(ours.coef_, expected.coef_)


def test_weights_are_routed_to_a_plain_fit(routing):
    X, y = data(0, 1, 2)
    ours = SoftmaxClassifier().set_fit_request(sample_weight=True)
    piped(ours).fit(X, y, sample_weight=WEIGHTS)
    assert_array_equal(ours.coef_, SoftmaxClassifier().fit(X, y, WEIGHTS).coef_)


def test_the_splitter_and_the_scorer_get_what_they_request(routing):
    def total(y, predicted, cost, sample_weight=None):
        assert sample_weight is None
        return cost.sum()

    X, y = data(0, 1, 2)
    scorer = make_scorer(total).set_score_request(cost=True, sample_weight=False)
    ours = search(cv=GroupKFold(3).set_split_request(groups="site"), scoring=scorer)
    pipeline = piped(ours.set_fit_request(sample_weight=True))
    pipeline.fit(X, y, site=GROUPS, cost=WEIGHTS, sample_weight=WEIGHTS)
    expected = [WEIGHTS[held_out].sum() for _, held_out in GroupKFold(3).split(X, y, GROUPS)]
    assert_allclose(ours.scores_.ravel(), expected)
    assert ours.score(X, y, cost=WEIGHTS) == WEIGHTS.sum()
    with pytest.raises(TypeError, match="colour"):
        ours.fit(X, y, site=GROUPS, colour=GROUPS)


def test_metadata_is_refused_without_routing():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search().fit(*data(0, 1), cost=WEIGHTS)


@pytest.mark.parametrize("name", ["accuracy", "neg_log_loss"])
def test_our_own_scores_are_those_of_scikit_learn_s_scorers(name):
    X, y = data("a", "b", "c")
    cv = [(y != "c", np.arange(60)), (np.arange(120), np.arange(120))]  # lacking, and overlapping
    ours, theirs = (
        search(Cs=[0.01, 100], cv=cv, scoring=scoring).fit(X, y, WEIGHTS).scores_
        for scoring in (name, get_scorer(name))
    )
    assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("kind", [list, pd.Series, lambda v: sparse.coo_array(v[:, None])])
def test_metadata_of_any_kind_is_cut_to_the_fold(kind, routing):
    def total(y, predicted, cost, unit):
        assert unit == [1, 2]
        return float(cost.sum() if sparse.issparse(cost) else sum(cost))

    scorer = make_scorer(total).set_score_request(cost=True, unit=True)
    ours = search(cv=KFold(3), scoring=scorer).fit(*data(0, 1), cost=kind(WEIGHTS), unit=[1, 2])
    assert_allclose(ours.scores_.ravel(), WEIGHTS.reshape(3, -1).sum(axis=1))


def test_one_number_weighs_every_row():
    X, y = data(0, 1, 2)
    expected = SoftmaxClassifier(C=2).fit(X, y).coef_
    assert_allclose(SoftmaxClassifier().fit(X, y, 2).coef_, expected, atol=1e-6)


def test_the_default_tol_is_that_of_fit():
    assert SoftmaxClassifier().tol == inspect.signature(js.fit).parameters["tol"].default
