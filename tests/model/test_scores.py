"""The ROC AUC, in `evaluate` and in a sweep, and the report on many classes."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import jsoftmax as js
from jsoftmax._model import roc
from jsoftmax._selection.scoring import Scorer

pytestmark = pytest.mark.filterwarnings("ignore:the best lam")

X, y = reference.blobs(spread=0.7)
COUNTS = np.random.default_rng(1).integers(0, 4, len(y))
FOLDS = [(np.flatnonzero(np.arange(120) % 3 != k), np.arange(k, 120, 3)) for k in range(3)]
LAMS = [1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003]


def identity(K):
    """A model whose logits are its features."""
    return js.Model(
        coef=np.eye(K), intercept=np.zeros(K), classes=np.arange(K), schema=js.Schema(K)
    )


def draw(n, K, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(K, size=n)
    return scale * (rng.normal(size=(n, K)) + np.eye(K)[labels]), labels, rng.random(n)


def in_blocks(logits, labels, weights, count):
    model, blocks = identity(logits.shape[1]), np.array_split(np.arange(len(labels)), count)
    first, *rest = (js.evaluate(model, logits[i], labels[i], weights[i]) for i in blocks)
    return sum(rest, first)


def their_areas(labels, proba, weights):
    """scikit-learn's area of each label that has weight."""
    return {
        k: metrics.roc_auc_score(labels == k, proba[:, k], sample_weight=weights)
        for k in np.unique(labels[weights > 0])
    }


def their_auc(y, proba, sample_weight):
    return np.mean(list(their_areas(y, proba, sample_weight).values()))


@given(K=st.integers(2, 6), n=st.integers(6, 40), count=st.integers(1, 6), seed=st.integers(0, 999))
def test_the_auc_of_any_blocks_is_scikit_learn_s(K, n, count, seed):
    logits, labels, weights = draw(n, K, seed=seed)
    logits, labels[:2] = logits.round(), (0, 1)  # with ties, and often with absent classes
    ours = in_blocks(logits, labels, weights, count)
    expected = their_areas(labels, identity(K).predict_proba(logits), weights)
    found = {row["label"]: row["roc_auc"] for row in ours.to_dict()["per_class"]}
    assert found == pytest.approx(dict.fromkeys(range(K)) | expected)
    assert (ours.roc_auc, ours.roc_auc_error) == (pytest.approx(np.mean([*expected.values()])), 0)


@pytest.mark.parametrize(("K", "scale"), [(2, 1), (2, 100), (4, 1)])
def test_the_auc_is_roc_auc_score(K, scale):
    logits, labels, _ = draw(120, K, scale)
    proba, weights = identity(K).predict_proba(logits), COUNTS.astype(float)
    scores = proba[:, 1] if K == 2 else proba
    expected = metrics.roc_auc_score(labels, scores, sample_weight=weights, multi_class="ovr")
    ours = js.evaluate(identity(K), logits, labels, weights)
    weights[:], labels[:] = 1, 0  # the caller's arrays are free for the next block
    assert_allclose(ours.roc_auc, expected)


def test_one_label_has_no_auc():
    ours = js.evaluate(identity(3), np.eye(3), [1, 1, 0], [1, 1, 0])
    facts = json.loads(json.dumps(ours.to_dict(), allow_nan=False))
    assert np.isnan(ours.roc_auc) and "roc auc            -\n" in str(ours)
    assert {facts["roc_auc"], *(row["roc_auc"] for row in facts["per_class"])} == {None}


@pytest.mark.parametrize(("K", "scale"), [(2, 1), (2, 300), (5, 1), (5, 30), (5, 1e-4)])
def test_bins_bound_the_memory_and_their_error(monkeypatch, K, scale):
    monkeypatch.setattr(roc, "_MOST_KEPT", 1000)
    monkeypatch.setattr(roc, "_BINS", 0)
    logits, labels, weights = draw(2100, K, scale)
    proba = identity(K).predict_proba(logits)
    scores = proba[:, 1] if K == 2 else proba
    expected = metrics.roc_auc_score(labels, scores, sample_weight=weights, multi_class="ovr")
    whole, *sums = (in_blocks(logits, labels, weights, count) for count in (1, 2, 23))
    assert 0 < abs(whole.roc_auc - expected) <= whole.roc_auc_error and "±" in str(whole)
    assert scale != 1 or whole.roc_auc_error < 1e-3
    for ours in sums:
        assert sum(block.proba.size for block in ours.ranking.blocks) <= 1000
        assert_allclose(ours.roc_auc, whole.roc_auc, rtol=1e-12)


def test_small_blocks_do_not_pile_up():
    assert len(in_blocks(*draw(50, 3), 50).ranking.blocks) == 1


def test_many_classes_lead_with_their_errors():
    logits, labels, weights = draw(600, 25)
    ours, guess = js.evaluate(identity(25), logits, labels, weights), logits.argmax(axis=1)
    confusion = metrics.confusion_matrix(labels, guess, sample_weight=weights)
    errors = confusion * (1 - np.eye(25))
    for pair, weight in zip(ours.most_confused(3), np.sort(errors.ravel())[:-4:-1], strict=True):
        i, j = pair["label"], pair["predicted"]
        assert_allclose([pair["weight"], errors[i, j], pair["share"] * confusion[i].sum()], weight)
    f1 = metrics.f1_score(labels, guess, sample_weight=weights, average=None)
    assert_allclose([f1[row["label"]] for row in ours.worst_classes()], np.sort(f1)[:10])
    titles = [part.split()[0] for part in str(ours).split("\n\n")]
    assert titles == ["accuracy", "Most", "Worst", "All"]
    assert "Most" not in str(in_blocks(*draw(600, 20), 1))
    assert "Worst" not in str(js.evaluate(identity(25), np.eye(25), np.arange(25)))


@pytest.mark.parametrize("held_out", [{"cv": FOLDS}, {"validation": 0.4}])
def test_a_sweep_scores_as_scikit_learn_does(held_out):
    ours, theirs = (
        js.sweep(X, y, LAMS, metric=metric, sample_weight=COUNTS, **held_out)
        for metric in ("roc_auc", their_auc)
    )
    for name in "fold_scores", "train_scores", "score_errors", "best_index":
        assert_allclose(getattr(ours, name), getattr(theirs, name))


def test_a_class_that_a_fold_does_not_train_on_is_all_ties():
    cv = [(np.flatnonzero(y[:80] > 0), np.arange(80, 120))]
    with pytest.warns(UserWarning, match="holds out all rows of some classes"):
        ours, theirs = (js.sweep(X, y, LAMS, cv=cv, metric=m) for m in ("roc_auc", their_auc))
    assert_allclose(ours.scores, theirs.scores)
    assert ours.scores.max() < (0.5 + 1 + 1) / 3


def test_a_validation_set_may_lack_a_class_and_have_a_new_label():
    labels = np.where(y == 1, 3, y)
    with pytest.warns(UserWarning, match="found 3"):
        result = js.sweep(X, y, LAMS, validation=(X, labels, COUNTS), metric="roc_auc")
    proba = np.pad(result.best.predict_proba(X), ((0, 0), (0, 1)))
    evaluation = js.evaluate(result.best, X, labels, COUNTS, warn=False)
    assert_allclose([result.scores.max(), evaluation.roc_auc], their_auc(labels, proba, COUNTS))


def test_the_standard_error_survives_a_class_of_one_row():
    rows = np.append(np.flatnonzero(y == 0), np.flatnonzero(y == 1)[0])
    result = js.sweep(X, y, LAMS, validation=(X[rows], y[rows]), metric="roc_auc")
    assert np.isfinite(result.score_errors).all()


def test_a_sweep_refuses_what_it_cannot_rank():
    lone = np.flatnonzero(y == 0)[:5]
    with pytest.raises(ValueError, match="held-out rows of fold 1 all have the same label"):
        js.sweep(
            X, y, LAMS, cv=[FOLDS[0], (np.delete(np.arange(120), lone), lone)], metric="roc_auc"
        )
    with pytest.raises(ValueError, match="several processes"):
        Scorer.of("roc_auc", None, SimpleNamespace(several=True))
