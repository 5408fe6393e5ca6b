"""A messy table from end to end, through the commands and through frames."""

import csv
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import jsoftmax as js
from jsoftmax.cli import run

TRAIN = reference.passengers(120, seed=0)
TEST = reference.passengers(40, seed=1).drop(columns="Survived").assign(PassengerId=range(40))
X, y = TRAIN.drop(columns="Survived"), TRAIN.Survived


@pytest.fixture(autouse=True)
def cli(tmp_path, monkeypatch, capsys):
    def call(command, status=0):
        assert run(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False), TEST.to_csv("test.csv", index=False)
    return call


def test_the_workflow_matches_a_scikit_learn_pipeline(cli):
    _, notes = cli("sweep train.csv --label Survived -o m.jsm")
    model, out = js.load("m.jsm"), cli("predict m.jsm test.csv --keep PassengerId --proba").out
    assert notes.splitlines() == model.schema.notes

    # With two classes, scikit-learn's one row of coefficients is twice each of ours.
    regression = LogisticRegression(alpha=120 * model.lam / 2, solver="newton-cholesky", tol=1e-12)
    pipeline = make_pipeline(reference.table_pipeline(), regression).fit(TRAIN, y)
    coef, intercept = (np.r_[-v, v] / 2 for v in (regression.coef_, regression.intercept_))
    least = reference.objective(coef, intercept, pipeline[0].transform(TRAIN), y, model.lam)
    assert_allclose(model.objective, least, rtol=1e-6)
    table = pd.read_csv(io.StringIO(out))
    assert table.PassengerId.tolist() == list(range(40))
    assert_allclose(table[["p(0)", "p(1)"]], pipeline.predict_proba(TEST), atol=1e-3)
    assert_allclose(model.predict_proba(TEST), table[["p(0)", "p(1)"]], rtol=1e-12)

    same = js.sweep(pl.from_pandas(X), y, cv=5).best
    assert same.lam == pytest.approx(model.lam)
    assert_allclose(same.objective, least, rtol=1e-6)
    assert js.duality_gap(model, X, y, model.lam) < 1e-6


@pytest.mark.parametrize("labels", [y.astype(float), y.astype("Int64"), y.astype(str)])
def test_a_frames_rows_without_a_label_are_left_out(labels):
    gaps = labels.where(np.arange(120) % 10 > 0)
    model, expected = js.fit(X, gaps, 0.1), js.fit(X[gaps.notna()], labels[gaps.notna()], 0.1)
    assert (model.schema.unlabelled, model.schema.means) == (12, expected.schema.means)
    assert_allclose(model.objective, expected.objective, rtol=1e-6)
    with pytest.warns(UserWarning, match="left out 12 rows without a label"):
        accuracy = model.score(X, gaps)
    assert accuracy == pytest.approx((model.predict(X) == labels)[gaps.notna()].mean())


def test_offsets_follow_the_rows_that_have_a_label(cli):
    kept, offset = np.arange(120) % 10 > 0, np.random.default_rng(0).standard_normal((120, 2))
    TRAIN.assign(Survived=y.astype("Int64").where(kept)).to_csv("train.csv", index=False)
    np.save("offset", offset)
    facts = json.loads(cli("train train.csv --label Survived --offset offset.npy --json").out)
    expected = js.fit(X[kept], y[kept], offset=offset[kept])
    assert_allclose(facts["objective"], expected.objective, rtol=1e-6)


def test_a_penalty_factor_names_all_of_a_columns_features():
    model = js.fit(X, y, 0.1, penalty_factor={"Embarked": 1e6})
    assert (abs(model.coef[1]) < 1e-5).tolist() == ["Emb" in f for f in model.schema.feature_names]


def test_kept_columns_are_as_written_and_stay_text(cli, tmp_path):
    js.save(
        js.Model(
            coef=np.array([[-1.0], [1]]),
            intercept=np.zeros(2),
            classes=np.array([0, 1]),
            schema=js.Schema(1, ("x",)),
        ),
        "m.jsm",
    )
    cells = ["007", "1.50", "NA", " a ", 'b,"c"\nd', "-2.5e-3", "", "=1+1", "-A1", "@x"]
    rows = [("=id", "x"), *((cell, "+1.0") for cell in cells)]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    header, *found = csv.reader(io.StringIO(cli("predict m.jsm t.csv --keep x,=id").out))
    assert header == ["x", "'=id", "prediction"]
    assert found == [["+1.0", c if i < 7 else f"'{c}", "1"] for i, c in enumerate(cells)]
    assert "no column is named 'z'" in cli("predict m.jsm t.csv --keep z", 1).err


def test_the_layout_options_reach_every_source(cli):
    TRAIN.to_csv("t.txt", sep="^", index=False, header=False)
    layout = "--separator ^ --no-header"
    facts = cli(
        f"sweep t.txt --label 2 --lams 0.1 --validation t.txt --test t.txt {layout} -o m --json"
    )
    scores = json.loads(cli("evaluate m t.txt --separator ^ --json").out)
    assert scores["n_rows"] == 120
    assert scores["accuracy"] == pytest.approx(json.loads(facts.out)["test_accuracy"])
