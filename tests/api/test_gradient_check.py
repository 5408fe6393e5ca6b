"""What a failed check says. The wrong gradients are made in NumPy."""

import json
import pickle

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import jsoftmax as js
from jsoftmax.cli import run

X, y = reference.blobs()
RNG = np.random.default_rng(0)
W, B, LAM = RNG.normal(size=(3, 6)), RNG.normal(size=3), 0.1


def data_term(coef=W, intercept=0.0, axis=1):
    errors = (softmax(X @ coef.T + intercept, axis) - np.eye(3)[y]).T / len(X)
    return errors @ X, errors.sum(axis=1)


D, P = data_term()[0], LAM * W
DW, DB = data_term(W, B)


def check(gradient, theta=W, **options):
    return js.check_gradient(theta, X, y, LAM, grad_fn=lambda *_, **__: gradient, **options)


@pytest.mark.parametrize(
    ("gradient", "words"),
    [
        (-D - P, "The gradient has the wrong sign"),
        (P - D, "The data term has the wrong sign"),
        (120 * D + P, "The data term lacks the 1/n"),
        (120 * (D + P), "The gradient lacks the 1/n"),
        (120 * D, "sum over 120 rows, not a mean; the penalty is missing"),
        (D, "The penalty is missing"),
        (D.astype(np.float32), "The penalty is missing"),
        (D + 2 * P, "The penalty is doubled"),
        (D + P / 120, "The penalty is divided by n"),
        (D + W, "The penalty lacks its factor lam"),
        (1.7 * (D + P), "The gradient is 1.7 times"),
        (0 * D, "The gradient is zero"),
        ((D + P).T, "transposed: it has shape (6, 3), but theta (3, 6)"),
        ((D + P).T.ravel(), "The gradient is transposed"),
        (D[0], "has shape (6,), but theta (3, 6)"),
        (None, "is missing: return it"),
        (np.where(W[1, 2] == W, np.inf, D), "in 1 of 18 entries, first at theta[1, 2]"),
        (D * np.nan, "NaN or infinity in 18 of 18"),
        (data_term(axis=0)[0] + P, "softmax runs over the rows"),
        ((D + P).astype(np.float32), "float32"),
        ((D + P) * [[1], [1], [0]], "Only class 2"),
        ((D + P) * [0, 1, 1, 1, 1, 1], "Only feature 0"),
        (D + LAM * np.sign(W), "No common mistake"),
    ],
)
def test_a_mistake_is_named(gradient, words):
    result = check(gradient)
    assert not result and words in result.diagnosis
    assert result.diagnosis in repr(result) and len(repr(result)) <= 240  # pytest cuts more


@pytest.mark.parametrize(
    ("gradient", "words"),
    [
        ((DW + P, DB + LAM * B), "The penalty is applied to the intercept"),
        ((DW + P, 120 * DB), "The intercept's gradient lacks the 1/n"),
        ((120 * DW + P, DB), "The data term of coef lacks the 1/n"),
        ((DW + P, DB + np.array([0, 1, 0])), "is at intercept[1]"),
        ((DB, DW + P), "comes before"),
        (DW + P, "has shape (3, 6), but theta (3, 6) and (3,)"),
    ],
)
def test_a_mistake_about_the_intercept_is_named(gradient, words):
    assert words in check(gradient, js.Params(W, B)).diagnosis


def test_ignored_arguments_are_named():
    assert "sample_weight is ignored" in check(D + P, sample_weight=1 + y).diagnosis
    assert "offset is ignored" in check(D + P, offset=X[:, :3]).diagnosis


def test_no_penalty_is_blamed_at_zero():
    result = check(-data_term(0 * W)[0], 0 * W)
    assert result.diagnosis.startswith("The gradient has the wrong sign. ")


@given(row=st.integers(0, 2), column=st.integers(0, 5), power=st.integers(-6, 6))
def test_the_largest_error_is_found(row, column, power):
    gradient = D + P
    gradient[row, column] += 10.0**power
    words = (
        f"one entry is wrong. The largest error, {10.0**power:.2g}, is at theta[{row}, {column}]"
    )
    assert words in check(gradient).diagnosis


def test_the_result_is_a_pair():
    right, wrong = check((D + P).ravel()), check(D)
    assert right and not right.diagnosis
    autodiff, finite_difference = wrong
    assert wrong._asdict() == {"autodiff": autodiff, "finite_difference": finite_difference}
    assert wrong == js.GradientCheck(autodiff, finite_difference)
    assert pickle.loads(pickle.dumps(wrong)).diagnosis == wrong.diagnosis


def test_the_command_prints_the_diagnosis(tmp_path, monkeypatch, capsys):
    failed = check(D * np.nan)
    monkeypatch.setattr(js, "check_gradient", lambda *_, **__: failed)
    np.savez(path := tmp_path / "data.npz", X=X, y=y)
    assert run(["check-gradient", str(path)]) == 1
    assert failed.diagnosis in capsys.readouterr().out
    assert run(["check-gradient", str(path), "--json"]) == 1
    facts = json.loads(capsys.readouterr().out)
    assert (facts["autodiff"], facts["diagnosis"]) == (None, failed.diagnosis)
