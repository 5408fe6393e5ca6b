"""Labels, weights, frames and bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import jsoftmax as js

X, y = reference.blobs()
COUNTS = np.random.default_rng(0).integers(0, 4, len(y))


@pytest.mark.parametrize(
    "classes",
    [
        [10, 50, 20],
        [1, 2, 3],
        ["b", "007", "NA"],
        [2**32 + 1, 1, 2**53 + 1],
        [0.5, -1.0, 2.0],
        [2**70, 1, -1],
    ],
)
def test_labels_come_back_as_given(classes):
    model = js.fit(X, [classes[code] for code in y])
    _, coef, intercept = reference.optimum(X, y, model.lam)
    assert model.classes.tolist() == sorted(classes)
    assert model.predict(X).tolist() == [classes[k] for k in (X @ coef.T + intercept).argmax(1)]


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_two_classes_match_scikit_learn():
    model = js.fit(X, y == 0, 0.01, tol=1e-12)
    peer = LogisticRegression(C=2 / (0.01 * len(y)), solver="newton-cholesky", tol=1e-12)
    assert_allclose(model.predict_proba(X), peer.fit(X, y == 0).predict_proba(X), atol=1e-6)
    assert (model.coef.shape, model.predict(X).dtype) == ((2, 6), bool)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"standardize": True}])
def test_integer_weights_are_repeated_rows(options):
    counts = COUNTS // 2
    weighted = js.fit(X, y, 0.01, sample_weight=3 * counts, tol=1e-12, **options)
    repeated = js.fit(X.repeat(counts, axis=0), y.repeat(counts), 0.01, tol=1e-12, **options)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-5)
    assert weighted.score(X, y, counts) == repeated.score(X.repeat(counts, 0), y.repeat(counts))


def test_class_weights_are_row_weights():
    model = js.fit(X, y, sample_weight=COUNTS, class_weight={0: 5, 2: 0.5})
    assert reference.model_gap(model, X, y, weights=COUNTS * np.array([5, 1, 0.5])[y]) <= 1e-6
    model = js.fit(X, y, sample_weight=COUNTS, class_weight="balanced")
    assert reference.model_gap(model, X, y, weights=COUNTS / np.bincount(y, COUNTS)[y]) <= 1e-6


def test_a_class_without_weight_is_not_a_class():
    assert js.fit(X, y, sample_weight=y != 1).classes.tolist() == [0, 2]


def changed(array, index, value):
    array = np.array(array, dtype=float if isinstance(value, float) else object)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": changed(X, (5, 2), np.nan)}, "X has NaN at row 5, column 2"),
        ({"X": changed(X, (7, 0), -np.inf)}, "X has infinity at row 7, column 0"),
        ({"X": changed(X, (7, 1), "1,5")}, "'1,5', not a number, at row 7, column 1"),
        ({"X": np.ma.masked_equal(X, X[3, 4])}, "masked value at row 3, column 4"),
        ({"X": X * 1e200}, "overflows"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": X[:, 0]}, r"shape \(rows, features\)"),
        ({"X": X + 1j}, "real numbers"),
        ({"y": changed(y, 4, np.nan)}, "y has NaN at row 4"),
        ({"y": changed(y.astype(str), 4, None)}, "None at row 4"),
        ({"y": [*y[:-1], "a"]}, "all text or all numbers"),
        ({"y": y[1:]}, "120 rows of features, but y has 119"),
        ({"y": y * 0}, "only one class"),
        ({"y": X[:, 0]}, "continuous"),
        ({"X": np.ones((6000, 1)), "y": np.arange(6000)}, "identifiers"),
        ({"X": csr_array((6000, 2**24)), "y": np.arange(6000) % 3000}, r"need [\d.]+ TB"),
        ({"sample_weight": changed(y, 9, -1.0)}, "negative at row 9"),
        ({"sample_weight": changed(y, 9, np.inf)}, "infinity at row 9"),
        ({"sample_weight": y * 0}, "zero for all rows"),
        ({"class_weight": {7: 1}}, "7, which is not a label"),
        ({"class_weight": "even"}, "'balanced' or a dict"),
        ({"lam": -1}, "lam must be finite and not negative"),
        ({"lam": [1, 2]}, "one number"),
        ({"max_iter": 0}, "at least 1"),
        ({"init": np.zeros((3, 5))}, r"shape \(3, 6\)"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.fit(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_are_matched_by_name(library):
    frame = library.DataFrame(dict(zip("abcdef", X.T, strict=True)) | {"f": X[:, 5] > 0})
    values = np.column_stack([X[:, :5], X[:, 5] > 0])
    model = js.fit(frame, library.Series(y.astype(str)))
    assert reference.model_gap(model, values, y) <= 1e-6
    assert_allclose(model.predict_proba(frame[list("fedcba")]), model.predict_proba(values))
    with pytest.raises(ValueError, match="lacks the column 'f'"):
        model.predict(frame[list("abcde")])


@pytest.mark.parametrize(
    "names",
    [
        [0, "u"],
        ["u", 0],
        [0, 1],
        [7, 2.5],
        [True, False],
        pd.MultiIndex.from_product([["a"], [1, 2]]),
    ],
)
def test_column_names_need_not_be_text(names, tmp_path):
    frame = pd.DataFrame(X[:, :2], columns=names)
    model = js.fit(frame, y, 0.1, penalty_factor={list(frame)[1]: 0})
    assert_allclose(model.coef, js.fit(X[:, :2], y, 0.1, penalty_factor=[1, 0]).coef)
    js.save(model, tmp_path / "model")
    for copy in model, js.load(tmp_path / "model"):
        assert_allclose(copy.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(X[:, :2]))
    with pytest.raises(ValueError, match="lacks the column"):
        model.predict(frame.set_axis(["p", "q"], axis=1))
    with pytest.raises(ValueError, match="more than one column named"):
        model.predict(frame.iloc[:, [1, 0, 0]])


def test_frames_of_other_kinds_for_a_model_with_names():
    model, expected = js.fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), y), js.fit(X[:, :2], y)
    for frame in (
        pd.DataFrame(X[:, :2]),
        pd.DataFrame({0: "text", "b": X[:, 1], "a": X[:, 0]}),
        pa.table({"b": X[:, 1], "a": X[:, 0]}),
    ):
        assert_allclose(model.predict_proba(frame), expected.predict_proba(X[:, :2]))


def test_tensors():
    torch = pytest.importorskip("torch")
    features = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    model = js.fit(features, torch.tensor(y))
    assert reference.model_gap(model, features.detach().double().numpy(), y) <= 1e-6


def test_prediction_refuses_bad_rows():
    model = js.fit(X, y)
    with pytest.raises(ValueError, match="NaN at row 5, column 2"):
        model.predict(changed(X, (5, 2), np.nan))
    with pytest.raises(ValueError, match="5 features"):
        model.predict_proba(X[:, :5])
