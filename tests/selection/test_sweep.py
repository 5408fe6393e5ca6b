import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import metrics
from sklearn.model_selection import GroupKFold

import jsoftmax as js
from jsoftmax._selection import search

pytestmark = pytest.mark.filterwarnings("ignore:the best lam")

X, y = reference.blobs(spread=0.7)
LAMS = [1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003]
FOLDS = [(np.flatnonzero(np.arange(120) % 3 != k), np.arange(k, 120, 3)) for k in range(3)]
COUNTS = np.random.default_rng(0).integers(0, 4, len(y))


def held_out_rows(y=y, **options):
    """The rows of each fold, as a metric sees them: each row's weight gives away its number."""
    seen = []

    def spy(labels, proba, sample_weight):
        seen.append(np.round(sample_weight).astype(int) - 1000)
        return 0.0

    js.sweep(X, y, [1.0], metric=spy, sample_weight=1000 + np.arange(120), **options)
    return [rows for rows in seen if len(rows) < 60 and rows.min() >= 0]


@pytest.mark.parametrize("width", [None, 4, 100])
def test_every_lam_keeps_the_promise_in_the_order_given(width):
    lams = [1e-3, 1e6, 1e-8, 1e-3, 1.0, 0.5, 1e-5, 30.0]
    result = js.sweep(X * [1e3, 1, 1, 1, 1, 1e-3], y, lams, width=width)
    assert result.lams.tolist() == [model.lam for model in result.models] == lams
    for model in result.models:
        assert reference.model_gap(model, X * [1e3, 1, 1, 1, 1, 1e-3], y) <= 1e-6
    assert result.scores is result.best is None


@pytest.mark.parametrize("standardize", [False, True])
def test_fold_scores_come_from_each_folds_own_rows(standardize):
    features = X * np.where(np.arange(120) % 3 == 0, 1.5, 1)[:, None]
    options = {"sample_weight": COUNTS, "class_weight": "balanced", "standardize": standardize}
    result = js.sweep(features, y, LAMS, cv=FOLDS, tol=1e-12, **options)
    for scores, (train, test) in zip(result.fold_scores, FOLDS, strict=True):
        A, b, w = features[train], y[train], COUNTS[train]
        w = w / np.bincount(b, w)[b]
        factors = np.cov(A.T, aweights=w, ddof=0).diagonal() if standardize else 1
        for score, lam in zip(scores, LAMS, strict=True):
            theta = reference.optimum(A, b, lam, weights=w, factors=factors)[1:]
            expected = reference.objective(*theta, features[test], y[test], 0, COUNTS[test])
            assert_allclose(score, expected, rtol=1e-4)
    refit = js.fit(features, y, LAMS[result.scores.argmin()], **options)
    assert_allclose(result.best.objective, refit.objective, rtol=1e-6)


def test_wide_data_is_scored_on_unseen_rows():
    X, y = reference.blobs(40, 120, spread=0.3)
    result = js.sweep(X, y, [0.1], cv=[(np.arange(30), np.arange(30, 40))], tol=1e-12)
    theta = reference.optimum(X[:30], y[:30], 0.1)[1:]
    assert_allclose(result.scores, reference.objective(*theta, X[30:], y[30:], 0), rtol=1e-4)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("log_loss", metrics.log_loss),
        (metrics.log_loss, metrics.log_loss),
        ("top_2", metrics.top_k_accuracy_score),
        ("accuracy", lambda y, p, **w: metrics.accuracy_score(y, p.argmax(1), **w)),
        (
            "balanced_accuracy",
            lambda y, p, **w: metrics.balanced_accuracy_score(y, p.argmax(1), **w),
        ),
        ("macro_f1", lambda y, p, **w: metrics.f1_score(y, p.argmax(1), average="macro", **w)),
    ],
)
def test_metrics_match_scikit_learn(metric, expected):
    result = js.sweep(X[:60], y[:60], LAMS, validation=(X[60:], y[60:], COUNTS[60:]), metric=metric)
    probas = [softmax(X @ m.coef.T + m.intercept, axis=1) for m in result.models]
    scores = np.array([expected(y[60:], p[60:], sample_weight=COUNTS[60:]) for p in probas])
    assert_allclose(result.scores, scores, rtol=1e-9)
    assert_allclose(result.train_scores, [expected(y[:60], p[:60]) for p in probas], rtol=1e-9)
    sign = 1 if expected is metrics.log_loss else -1
    assert result.best.lam == LAMS[(sign * scores).round(10).argmin()]


def test_the_one_standard_error_rule():
    result = js.sweep(X, y, LAMS, cv=FOLDS, rule="one_se")
    mean, error = result.fold_scores.mean(0), result.fold_scores.std(0, ddof=1) / 3**0.5
    within = np.array(LAMS)[mean <= mean.min() + error[mean.argmin()]]
    assert result.best.lam == within.max() > LAMS[mean.argmin()]


def test_folds_are_stratified_seeded_and_cover_each_row_once():
    folds = held_out_rows(np.sort(y), cv=5)
    assert sorted(np.concatenate(folds)) == list(range(120))
    assert all(np.bincount(np.sort(y)[rows]).tolist() == [8, 8, 8] for rows in folds)
    assert np.array_equal(folds, held_out_rows(np.sort(y), cv=5))
    assert not np.array_equal(folds, held_out_rows(np.sort(y), cv=5, seed=1))
    assert np.bincount(y[held_out_rows(validation=0.25)[0]]).tolist() == [10, 10, 10]


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_are_never_split(cv):
    groups = np.arange(120) % 17
    folds = held_out_rows(cv=cv, groups=groups.astype(str))
    assert sorted(group for rows in folds for group in set(groups[rows])) == list(range(17))


def test_a_class_with_one_row():
    labels = np.append(np.sort(y[:-1] % 2), 2)
    with pytest.warns(UserWarning, match="count as errors: 2$"):
        result = js.sweep(X, labels, LAMS, cv=5)
    assert np.isfinite(result.fold_scores).all()
    assert result.best.classes.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"X": [[0], [1]], "y": ["a", "b"], "cv": 2},
        {"X": [[0], [1]], "y": np.eye(2), "validation": 0.5},
        {"X": X, "y": y, "cv": 3, "groups": y},
        {"X": X, "y": y, "cv": [(y != 1, y == 1)]},
    ],
)
def test_folds_that_train_on_no_held_out_class_are_refused(options):
    with pytest.raises(ValueError, match="no held-out row's class was trained on"):
        js.sweep(**options)


def test_an_unseen_validation_label_is_an_error():
    with pytest.warns(UserWarning, match="found 7, but the classes are 0, 1, 2"):
        result = js.sweep(X, y, LAMS, validation=(X, np.where(y == 2, 7, y)), metric="accuracy")
    assert_allclose(result.scores, [((m.predict(X) == y) & (y != 2)).mean() for m in result.models])


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_the_default_grid_finds_the_best_lam_in_any_unit(unit):
    dense = js.sweep(X, y, np.logspace(-4, 1, 40), cv=FOLDS)
    result = js.sweep(X * unit, y, cv=FOLDS)
    assert 0.5 < result.best.lam / unit**2 / dense.best.lam < 2


def test_the_default_grid_extends_downwards():
    features = X * [1e-3, 1e-3, 1e-3, 1, 1, 1]
    features[:, 3:] = np.random.default_rng(0).standard_normal((120, 3))
    features[:, :3] += 1e-2 * np.eye(3)[y]
    assert js.sweep(features, y, cv=FOLDS).scores.min() < 0.1


def test_warnings_name_the_edge_and_the_failures():
    with pytest.warns(UserWarning, match="10, is at the edge of the grid; add smaller"):
        js.sweep(X, y, [10, 1000], cv=FOLDS)
    with pytest.warns(js.ConvergenceWarning, match="lam 0.0001: .*raise max_iter"):
        result = js.sweep(X, y, [1e6, 1e-4], max_iter=2)
    assert result.statuses == [js.Status.CONVERGED, js.Status.MAX_ITER]


def test_the_result_is_a_table_that_grows():
    sizes = []
    result = js.sweep(X, y, LAMS, cv=FOLDS, width=4, callback=lambda r: sizes.append(len(r.lams)))
    frame = pd.DataFrame(result.to_table())
    assert frame.lam[frame.chosen].tolist() == [result.best.lam]
    assert (sizes, len(str(result).splitlines())) == ([4, 8], 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lams": [1, -1]}, r"lams\[1\] is -1"),
        ({"lams": []}, "must list 1 to"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 121}, "as many rows"),
        ({"cv": 3, "validation": 0.2}, "not both"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "both trains on and holds out row 2"),
        ({"cv": [([0, 1], [120])]}, "names row 120"),
        ({"validation": 1.5}, "between 0 and 1"),
        ({"validation": (X[:, 1:], y)}, "5 features"),
        ({"validation": (X, y + 3)}, "no label in the validation data matches a class"),
        ({"metric": "auc"}, "unknown metric"),
        ({"groups": y}, "groups need cv"),
        ({"metric": None}, "needs cv"),
        ({"summed": True}, "needs lams"),
        ({"cv": [([0, 1], [])]}, "no held-out row"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        js.sweep(X, y, **options)


@pytest.mark.parametrize("class_weight", [None, {1: 3.0}])
def test_the_folds_alone_at_strengths_beside_the_summed_loss(class_weight):
    cv, alphas = [(FOLDS[0][0], []), (np.r_[0:30, 0:20], [])], [1.0, 30.0, 3.0]
    options = {"sample_weight": COUNTS, "class_weight": class_weight}
    result = js.sweep(X, y, alphas, cv=cv, metric=None, summed=True, width=2, **options)
    assert (result.models, result.scores, result.best) == ([], None, None)
    assert [row["lam"] for row in result.to_table()] == alphas
    for models, (train, _) in zip(result.fold_models, cv, strict=True):
        w = COUNTS[train] * np.where(y[train] == 1, 3 if class_weight else 1, 1)
        for model, alpha in zip(models, alphas, strict=True):
            assert model.lam == pytest.approx(alpha / w.sum())
            least = reference.optimum(X[train], y[train], alpha / w.sum(), weights=w)[0]
            assert_allclose(model.objective, least, rtol=1e-6)


def test_summed_strengths_are_scored_and_resumed(tmp_path):
    alphas = 80 * np.array(LAMS[:4])
    expected = js.sweep(X, y, LAMS[:4], cv=FOLDS)
    options = {"cv": FOLDS, "summed": True, "checkpoint": tmp_path}
    for callback in None, lambda _: pytest.fail("a λ was fitted again"):
        result = js.sweep(X, y, alphas, callback=callback, **options)
        assert_allclose(result.fold_scores, expected.fold_scores, rtol=1e-6)
        assert_allclose([model.lam for model in result.models], alphas / 120)


def test_unscored_folds_are_prepared_once_though_none_can_be_kept(monkeypatch):
    made, make = [], search.make_fitter
    monkeypatch.setattr(search, "_MOST_KEPT_BYTES", 0)
    monkeypatch.setattr(search, "make_fitter", lambda *args: made.append(1) or make(*args))
    js.sweep(X, y, LAMS, cv=FOLDS, metric=None, width=4)
    assert len(made) == len(FOLDS)


def test_a_caller_may_take_over_the_warnings():
    assert not js.fit(X, y, max_iter=1, warn=False).converged
    assert js.sweep(X, y, [1e-4], max_iter=1, warn=False).statuses == [js.Status.MAX_ITER]


def test_all_accuracies_agree_where_probabilities_round_to_a_tie():
    options = {"metric": "accuracy", "fit_intercept": False, "warn": False}
    result = js.sweep(X * 1e-9, y, [1.0], validation=(X * 1e-9, y, COUNTS), **options)
    rows = X * 1e-9, y, COUNTS
    expected = np.average(result.best.predict(rows[0]) == y, weights=COUNTS)
    found = result.scores[0], result.best.score(*rows), js.evaluate(result.best, *rows).accuracy
    assert found == (expected,) * 3
