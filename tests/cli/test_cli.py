import contextlib
import csv
import inspect
import io
import json
import os
import re
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose

import jsoftmax as js
import jsoftmax.cli
from jsoftmax.cli import run

X, y = reference.blobs()
LABELS = np.array(["007", "=1+1", "Na"])
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and file modes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(label=LABELS[y])
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame[list("fedcba")].assign(note="x").to_csv(tmp_path / "new.csv", sep=";", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    def call(command, status=0):
        assert run(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return call


def process(command, *python_options):
    arguments = [sys.executable, *python_options, "-m", "jsoftmax", *command.split()]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_train_predict_evaluate(cli, folder):
    facts = json.loads(cli("train data.csv --lam 0.01 --test data.csv -o model --json").out)
    least, coef, intercept = reference.optimum(X, y, 0.01)
    guess = (X @ coef.T + intercept).argmax(axis=1)
    assert_allclose(facts["objective"], least, rtol=1e-6)
    assert facts["converged"]
    assert facts["train_accuracy"] == facts["test_accuracy"] == (guess == y).mean()

    cli("predict model new.csv --proba -o out.csv")
    header, *rows = csv.reader(io.StringIO((folder / "out.csv").read_text()))
    assert header == ["prediction", "p(007)", "p(=1+1)", "p(Na)"]
    assert [row[0] for row in rows] == [["007", "'=1+1", "Na"][code] for code in guess]
    assert_allclose(np.array(rows)[:, 1:].astype(float), js.load("model").predict_proba(X))
    assert cli("predict model new.csv").out.splitlines()[1:] == [row[0] for row in rows]

    scores = json.loads(cli("evaluate model data.csv --json --plot scores.png").out)
    assert_allclose(scores["log_loss"], reference.objective(coef, intercept, X, y, 0), rtol=1e-3)
    assert (folder / "scores.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("always:.*blank cells")
@pytest.mark.parametrize("block_rows", [1, 100])
@pytest.mark.parametrize("mark", ",;\t")
def test_a_blank_row_keeps_its_place(cli, folder, monkeypatch, mark, block_rows):
    monkeypatch.setattr("jsoftmax.io._load.MAX_BLOCK_ROWS", block_rows)
    js.save(js.fit(pd.DataFrame(np.eye(3), columns=list("uvw")), list("abc")), "model")
    text = ',,\nu,v,w\n,,\n1,0,0\n\n , ,\n"","",""\n0,1,0\n  \n0,0,1\n,,\n\n'
    (folder / "new.csv").write_text(text.replace(",", mark))
    out, err = cli("predict model new.csv")
    assert out.split() == ["prediction", '""', "a", '""', '""', "b", "c"]
    assert re.findall(r"\d+", err) == ["3", "6", "7"]
    table = pd.read_csv(io.StringIO(cli("predict model new.csv --proba").out))
    assert table.isna().sum(axis=1).tolist() == [4, 0, 4, 4, 0, 0]


def test_libsvm_files_for_a_model_of_dense_rows(cli, folder):
    np.savez("eye", X=np.eye(3), y=[0, 1, 2])
    (folder / "all.svm").write_text("0 1:1\n1 2:1\n2 3:1\n")
    (folder / "some.svm").write_text("0 1:1\n1 2:1\n")
    command = "sweep eye.npz --lams 0.1 --validation some.svm --test some.svm --metric accuracy"
    facts = json.loads(cli(f"{command} --first-index 1 -o model --json").out)
    assert facts["test_accuracy"] == facts["results"][0]["score"] == 1
    assert cli("predict model all.svm").out.split()[1:] == ["0", "1", "2"]
    assert cli("predict model some.svm --first-index 0").out.split()[1:] == ["1", "2"]
    assert json.loads(cli("evaluate model some.svm --first-index 1 --json").out)["accuracy"] == 1
    assert "--first-index" in cli("predict model some.svm", 1).err


def test_the_sample_is_announced(cli, folder):
    out, err = cli("train --lam 1e-3 --plot weights.svg")
    assert "sample of MNIST" in err
    assert "train mnist" in err
    assert float(out.split("test accuracy")[1].strip(" %\n")) > 88
    assert "<svg" in (folder / "weights.svg").read_text()


def test_check_gradient(cli):
    assert json.loads(cli("check-gradient data.csv --json").out)["autodiff"] < 1e-12


def test_sweep_ignores_the_test_split(cli, folder):
    pd.read_csv("data.csv").assign(label="007").to_csv("other.csv", index=False)
    command = (
        "sweep data.csv --lams 1e-4:10:8 --test other.csv --csv table.csv -o model --plot p.png"
    )
    facts = json.loads(cli(f"{command} --json").out)
    expected = js.sweep(X, y, np.logspace(-4, 1, 8), cv=5)
    assert_allclose([row["score"] for row in facts["results"]], expected.scores, rtol=1e-6)
    assert_allclose(pd.read_csv("table.csv").score, expected.scores, rtol=1e-6)
    assert_allclose([facts["lam"], js.load("model").lam], expected.best.lam)
    assert (folder / "p.png").stat().st_size


def test_a_warning_is_one_line(cli):
    with pytest.warns(js.ConvergenceWarning):  # sets the filter that the command runs under
        js.fit(X, y, max_iter=1)
        out, err = cli("train data.csv --max-iter 1 --json")
    assert not json.loads(out)["converged"]
    assert err.startswith("warning: not converged")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("train missing.csv", 1, "no such file"),
        ("train data.csv --lam -1", 1, "not negative"),
        ("train data.csv --lam x", 2, "--lam"),
        ("train missing.csv -o nowhere/model", 1, "nowhere/model"),
        ("train data.csv -o data.csv", 1, "already an input"),
        ("sweep data.csv --lams 0:1:5", 2, "positive ends"),
        ("sweep data.csv --cv 3 --holdout 0.2", 2, "only one of"),
        ("predict data.csv data.csv", 1, "not a jsoftmax model"),
    ],
)
def test_an_error_is_one_line(cli, command, status, message):
    out, err = cli(command, status)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_output_in_a_narrow_encoding(folder, monkeypatch, cli):
    for command in "", *jsoftmax.cli.cli.commands:
        assert cli(f"{command} --help").out.isascii()
    js.save(js.fit(np.eye(2), ["a", "猫"]), "model")
    np.savez("eye", X=np.eye(2), y=["a", "猫"])
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    for command, text in ("evaluate", b"\\u732b"), ("predict", "猫".encode()):
        arguments = [sys.executable, "-m", "jsoftmax", command, "model", "eye.npz"]
        assert text in subprocess.check_output(arguments)


def test_help_and_predict_do_not_import_jax():
    js.save(js.fit(pd.DataFrame(X, columns=list("abcdef")), y), "model")
    for command in "--help", "train --help", "predict model new.csv":
        out, imports = process(command, "-X", "importtime").communicate()
        assert out.startswith(("Usage", "prediction"))
        assert " jax\n" not in imports


@posix_only
def test_ctrl_c_keeps_the_finished_lams(folder):
    # The signal is sent from the first report of finished λ, so nothing depends on timing.
    script = """if True:
        import os, signal, time, jsoftmax as js, jsoftmax.cli
        sweep = js.sweep
        def interrupted(*args, callback, **options):
            def report(result):
                callback(result)
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(600)
            return sweep(*args, callback=report, **options)
        js.sweep = interrupted
        signal.signal(signal.SIGINT, signal.default_int_handler)
        jsoftmax.cli.main()
    """
    command = [sys.executable, "-c", script, "sweep", "data.csv", "--lams=1,0.01,1e-4", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 128 + signal.SIGINT
    assert [row["lam"] for row in json.loads(done.stdout)["results"]] == [1]


def test_penalties_soft_labels_and_offsets(cli):
    soft, offset = 0.8 * np.eye(3)[y] + 0.2 / 3, np.random.default_rng(0).standard_normal((120, 3))
    np.save("soft.npy", soft)
    np.save("offset.npy", offset)
    terms = "--soft-labels soft.npy --offset offset.npy --l1-ratio 1 --group --penalty-factor b 0"
    options = {"l1_ratio": 1, "group": True, "penalty_factor": {1: 0}}
    expected = js.fit(X, soft, 0.1, offset=offset, **options)
    for command in "train data.csv --lam 0.1", "sweep data.csv --lams 0.1 --plot path.png":
        facts = json.loads(cli(f"{command} {terms} -o model --json").out)
        assert_allclose(facts["objective"], expected.objective, rtol=1e-6)
        assert facts["non_zeros"] == np.count_nonzero(expected.coef) < 18
    scores = json.loads(cli("evaluate model data.csv --offset offset.npy --json").out)
    assert scores["accuracy"] == facts["train_accuracy"] == expected.score(X, y, offset=offset)
    np.save("offset.npy", offset[1:])
    assert "fewer rows" in cli("predict model new.csv --offset offset.npy", 1).err


@pytest.mark.parametrize("command", ["train", "sweep", "sweep --l1-ratio 1"])
def test_a_huge_index_is_refused_before_its_width_is_allocated(cli, folder, command):
    (folder / "huge.svm").write_text("0 1:1\n1 268435455:1\n" * 5)
    tracemalloc.start()
    try:
        assert "268,435,456 features" in cli(f"{command} huge.svm --memory 8GB", 1).err
        assert tracemalloc.get_traced_memory()[1] < 2**29  # a number for each takes 2**31
    finally:
        tracemalloc.stop()


def test_a_budget_and_a_checkpoint(cli):
    command = "train data.csv --checkpoint kept"
    assert "the memory budget is 1 KB" in cli(f"{command} --memory 1kB", 1).err
    assert cli(f"{command} --memory 50MB").out == cli(command).out
    assert "differs in lam" in cli(f"{command} --lam 1", 1).err
    assert "--coordinator" in cli(f"{command} --processes 2", 2).err


@pytest.mark.parametrize(("command", "function"), [("train", "fit"), ("sweep", "sweep")])
def test_the_defaults_are_those_of_the_functions(command, function):
    wanted = inspect.signature(getattr(js, function)).parameters
    found = {option.name: option.default for option in jsoftmax.cli.cli.commands[command].params}
    for name in {"lam", "tol", "max_iter", "l1_ratio", "metric", "rule", "seed"} & set(wanted):
        assert found[name] == wanted[name].default


@posix_only
@pytest.mark.parametrize("terminal", [False, True])
def test_standard_error_gets_a_bar_on_a_terminal_and_nothing_else(terminal):
    import termios

    screen, stream = os.openpty() if terminal else os.pipe()
    if terminal:
        termios.tcsetwinsize(stream, (24, 80))
    command = [sys.executable, "-m", "jsoftmax", "train", "data.csv"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=stream, check=True)
    os.close(stream)
    shown = b""
    with contextlib.suppress(OSError):  # a terminal's way to end
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    assert (b"fit " in shown and b"leaked" not in shown) if terminal else shown == b""
