"""Exported models, as onnxruntime runs them."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

import jsoftmax as js
from jsoftmax.cli import run

CLASSES = [[-1, 2**40], ["a", "é", "猫"], [0.5, 1.5], [False, True], list(range(150))]
TABLE_MODEL = Path(__file__).parents[1] / "fixtures" / "version-3.jsm"


def session(model, folder, **options):
    js.export_onnx(model, path := folder / "m.onnx", **options)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def drawn(rng, classes):
    coef, intercept = rng.normal(size=(len(classes), 4)), rng.normal(size=len(classes))
    return js.Model(coef=coef, intercept=intercept, classes=np.array(classes), schema=js.Schema(4))


@given(
    seed=st.integers(0, 2**31),
    classes=st.sampled_from(CLASSES),
    rows=st.integers(1, 9),
    dtype=st.sampled_from([None, "float64"]),
)
def test_labels_and_probabilities(tmp_path_factory, seed, classes, rows, dtype):
    model = drawn(rng := np.random.default_rng(seed), classes)
    X = (10 ** rng.uniform(-1, 3) * rng.normal(size=(rows, 4))).astype(dtype or "float32")
    served = session(model, tmp_path_factory.mktemp("onnx"), dtype=dtype)
    labels, proba = served.run(["label", "probabilities"], {"X": X})
    logits = X @ model.coef.T + model.intercept
    assert labels.tolist() == [classes[k] for k in logits.argmax(axis=1)]
    assert_allclose(proba, softmax(logits, axis=1), atol=1e-12 if dtype else 1e-7)


def test_features_far_from_zero_get_float64(tmp_path):
    model = drawn(np.random.default_rng(0), [0, 1])
    model = replace(model, intercept=-1.7e9 * model.coef[:, 0])
    assert session(model, tmp_path).get_inputs()[0].type == "tensor(double)"


def test_the_command_names_a_tables_features(tmp_path):
    path = tmp_path / "m.onnx"
    assert run(["export", str(TABLE_MODEL), "-o", str(path)]) == 0
    facts = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    names = ["size", "size is missing", "colour=red", "colour is missing"]
    assert json.loads(facts["feature_names"]) == names
    assert js.Schema.from_dict(json.loads(facts["schema"])) == js.load(TABLE_MODEL).schema


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        js.export_onnx(js.load(TABLE_MODEL), tmp_path / "m.onnx")
