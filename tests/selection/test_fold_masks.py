"""A fold trains on exactly its own rows, and is scored on exactly the others."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.special import softmax

import jsoftmax as js

X, y = reference.blobs(spread=0.7)
ROWS, LAM = np.arange(120), 0.01


def held_out_loss(train, held_out):
    theta = reference.optimum(X[train], y[train], LAM)[1:]
    return reference.objective(*theta, X[held_out], y[held_out], 0)


def test_dealt_folds_leave_their_held_out_rows_out():
    """With a group for each fold, the folds are known whatever the seed."""
    groups = ROWS % 3
    result = js.sweep(X, y, [LAM], cv=3, groups=groups, tol=1e-12)
    expected = [held_out_loss(groups != k, groups == k) for k in range(3)]
    assert_allclose(np.sort(result.fold_scores.ravel()), np.sort(expected), rtol=1e-4)


def test_a_row_counts_as_often_as_its_fold_names_it():
    train, held_out = np.random.default_rng(0).integers(80, size=80), np.r_[90:120, 90:100]
    result = js.sweep(X, y, [LAM], cv=[(train, held_out)], tol=1e-12)
    assert_allclose(result.scores, held_out_loss(train, held_out), rtol=1e-4)


def test_a_class_that_a_fold_lacks_gets_no_chance_even_without_an_intercept():
    train, held_out = ROWS[:80][y[:80] < 2], ROWS[80:]
    with pytest.warns(UserWarning, match="count as errors: 2$"):
        result = js.sweep(X, y, [LAM], cv=[(train, held_out)], fit_intercept=False, tol=1e-12)
    coef = reference.optimum(X[train], y[train], LAM, intercept=False, n_classes=3)[1]
    proba = softmax(X[held_out] @ coef.T + [0, 0, -np.inf], axis=1)[np.arange(40), y[held_out]]
    assert_allclose(result.scores, -np.log(proba.clip(np.finfo(float).eps)).mean(), rtol=1e-4)
