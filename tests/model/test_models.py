"""Saved models and their evaluation."""

import dataclasses
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from sklearn import metrics

import jsoftmax as js

X, y = reference.blobs(spread=0.5)
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version-1.jsm"


@pytest.mark.parametrize(
    "classes",
    [[3, 2**60, -1], ["é", "=1", ""], [0.1, 1.0, 2.5], [b"\xff", b"a", b"b"], [2**70, 0, 1]],
)
def test_a_model_comes_back_whole(tmp_path, classes):
    model = js.fit(X, [classes[code] for code in y])
    js.save(model, tmp_path / "model")
    for copy in js.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_equal(dataclasses.asdict(copy), dataclasses.asdict(model))
        assert copy.classes.dtype == model.classes.dtype


@pytest.mark.parametrize(("version", "proof"), [(1, (None, None)), (2, (2.5e-7, "why"))])
def test_a_file_of_each_version_opens(version, proof):
    model = js.load(VERSION_1.with_name(f"version-{version}.jsm"))
    assert model.coef.tolist() == [[1, 0.5, -2], [-1, -0.5, 2]]
    assert model.intercept.tolist() == [0.25, -0.25]
    assert (model.lam, model.n_iter, model.objective, model.converged) == (0.01, 2, 0.5, True)
    assert (model.gap, model.reason) == proof
    assert model.history.tolist() == [0.75, 0.5]
    assert model.schema.feature_names == ("size", "colour=red", "colour=é")
    assert (model.schema.label, model.schema.pixel_scale) == ("kind", 1)
    assert model.predict([[1, 1, 0], [0, 0, 1]]).tolist() == ["007", "NA"]


def test_version_1_reads_tables_as_it_did(tmp_path):
    model = js.load(VERSION_1)
    (path := tmp_path / "t.csv").write_text("size,colour,kind\n1,red,007\n0,é,NA\n")
    data = js.load_dataset(path, schema=model.schema)
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 1, 0], [0, 0, 1]], ["007", "NA"])
    encoded = pd.DataFrame(data.X, columns=model.schema.feature_names)
    for rows in data.X, encoded, pd.read_csv(path):
        assert model.decision_function(rows).tolist() == [[1.75, -1.75], [-1.75, 1.75]]
    schema = dataclasses.replace(model.schema, categories={"colour": ("NA", "é")})
    path.write_text("size,colour\n1,NA\n")
    assert next(js.read_blocks(path, schema, with_labels=False)).X.tolist() == [[1, 1, 0]]


def test_version_3_holds_the_encoder():
    model = js.load(VERSION_1.with_name("version-3.jsm"))
    rows = pd.DataFrame({"size": [None, 1], "colour": ["red", None]})
    assert model.decision_function(rows)[:, 0].tolist() == [2.5 - 4 + 0.5 + 0.25, 1 - 2 + 0.25]
    assert model.schema.not_missing == ("NA",) and len(model.schema.notes) == 5
    assert (model.fit_intercept, model.standardize) == (True, True)
    assert (model.std.tolist(), model.penalty_factor.tolist()) == ([2, 0.3, 0.5, 0.5], [1, 1, 0, 2])
    assert [np.unique(bound).tolist() for bound in model.bounds] == [[-4], [np.inf]]


def test_a_model_keeps_the_spread_of_its_features():
    weights = np.arange(120) % 3
    model = js.fit(X, y, sample_weight=weights, standardize=True)
    assert_allclose(model.std, np.repeat(X, weights, axis=0).std(axis=0))


@given(place=st.integers(0, VERSION_1.stat().st_size - 1), flip=st.integers(0, 255))
def test_damage_is_reported_or_harmless(tmp_path_factory, place, flip):
    content = bytearray(VERSION_1.read_bytes())
    content[place] ^= flip
    path = tmp_path_factory.mktemp("damage") / "model"
    path.write_bytes(content if flip else content[:place])
    try:
        model = js.load(path)
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert_equal(dataclasses.asdict(model), dataclasses.asdict(js.load(VERSION_1)))


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "jsoftmax model", "version": 4}))
    with pytest.raises(ValueError, match=r"version 4 .* upgrade"):
        js.load(tmp_path / "model")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        js.save(js.load(VERSION_1), tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_evaluation_matches_scikit_learn_and_adds_up():
    model, w = js.fit(X, y), np.arange(120) % 4
    proba, guess = model.predict_proba(X), model.predict(X)
    ours = js.evaluate(model, X[:50], y[:50], w[:50]) + js.evaluate(model, X[50:], y[50:], w[50:])
    assert_allclose(ours.confusion, metrics.confusion_matrix(y, guess, sample_weight=w))
    assert_allclose(ours.accuracy, metrics.accuracy_score(y, guess, sample_weight=w))
    assert_allclose(ours.log_loss, metrics.log_loss(y, proba, sample_weight=w))
    assert_allclose(ours.top_k_accuracy, metrics.top_k_accuracy_score(y, proba, sample_weight=w))
    table = [
        [row[name] for row in ours.to_dict()["per_class"]]
        for name in ("precision", "recall", "f1", "support")
    ]
    assert_allclose(
        table, metrics.precision_recall_fscore_support(y, guess, average=None, sample_weight=w)
    )
    excess = w * (proba.max(axis=1) - (guess == y))
    bins = np.histogram(proba.max(axis=1), 15, (0, 1), weights=excess)[0]
    assert_allclose(ours.calibration_error, abs(bins).sum() / w.sum())


def test_unseen_labels_are_errors_with_rows_of_their_own():
    model, labels = js.fit(X, y), np.where(np.arange(120) < 20, 8 + y % 2, y)
    with pytest.warns(UserWarning, match="found 8, 9, but the classes are 0, 1, 2"):
        ours, guess = js.evaluate(model, X, labels), model.predict(X)
    assert_allclose(ours.accuracy, (guess == labels).mean())
    assert_allclose(ours.balanced_accuracy, metrics.balanced_accuracy_score(labels, guess))
    assert_allclose(ours.macro_f1, metrics.f1_score(labels, guess, average="macro"))
    assert [row["label"] for row in ours.to_dict()["per_class"]] == [0, 1, 2, 8, 9]
