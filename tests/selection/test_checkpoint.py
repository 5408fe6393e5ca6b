"""Resuming from a checkpoint folder."""

import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import reference

import jsoftmax as js
from jsoftmax._runtime import fitter, programs, runner

X, y = reference.blobs(300, 12, 4, spread=0.7)
LAMS = [1, 0.1, 0.01, 0.001, 0.0001]


def test_a_killed_sweep_resumes_with_the_waves_that_are_left(tmp_path):
    np.savez(tmp_path / "data.npz", X=X, y=y)
    script = f"""if True:
        import os, signal, numpy as np, jsoftmax as js
        def die(result):
            if len(result.lams) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
        js.sweep(**np.load("data.npz"), lams={LAMS}, cv=3, width=1, checkpoint="c", callback=die)
    """
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )

    waves = []
    resumed = js.sweep(X, y, LAMS, cv=3, width=2, checkpoint=tmp_path / "c", callback=waves.append)
    assert [len(result.lams) for result in waves] == [5]
    assert max(reference.model_gap(model, X, y) for model in resumed.models) < 1e-6
    unbroken = js.sweep(X, y, LAMS, cv=3, width=2)
    np.testing.assert_allclose(resumed.fold_scores, unbroken.fold_scores, rtol=5e-3)


def test_a_finished_sweep_is_read_back_whole(tmp_path, monkeypatch):
    first = js.sweep(X, y, cv=3, checkpoint=tmp_path)
    monkeypatch.delattr(fitter.Fitter, "fit")
    assert js.sweep(X, y, cv=3, checkpoint=tmp_path).to_table() == first.to_table()


def test_a_fit_goes_on_from_its_last_stretch(tmp_path, monkeypatch):
    monkeypatch.setitem(runner.WORK_PER_CALL, "cpu", 1)
    advance, calls = programs.advance, []

    def failing(*args):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return advance(*args)

    monkeypatch.setattr(programs, "advance", failing)
    with pytest.raises(KeyboardInterrupt):
        js.fit(X, y, checkpoint=tmp_path)
    resumed, unbroken = js.fit(X, y, checkpoint=tmp_path), js.fit(X, y)
    assert resumed.converged and reference.model_gap(resumed, X, y) < 1e-6
    np.testing.assert_array_equal(resumed.history[:4], unbroken.history[:4])
    assert resumed.history[4] < resumed.history[3] and resumed.n_iter == len(resumed.history)
    np.testing.assert_array_equal(js.fit(X, y, checkpoint=tmp_path).coef, resumed.coef)


@pytest.mark.parametrize(
    "change",
    [
        {"X": np.where(np.arange(300)[:, None] == 170, 0, X)},
        {"y": np.roll(y, 1)},
        {"lam": 0.5},
        {"sample_weight": np.arange(300)},
        {"standardize": True},
        {"class_weight": "balanced"},
        {"tol": 1e-8},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_checkpoint_of_another_job_is_refused(tmp_path, change):
    js.fit(X, y, checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=f"other data or settings.* {next(iter(change))};"):
        js.fit(**{"X": X, "y": y} | change, checkpoint=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_other_folds_are_refused(tmp_path):
    js.sweep(X, y, [0.1], cv=3, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="differs in cv"):
        js.sweep(X, y, [0.1], cv=3, seed=1, checkpoint=tmp_path)


def test_a_checkpoint_of_another_release_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "fit.checkpoint", "w") as archive:
        archive.writestr("record.json", '{"job": {}, "models": 0, "facts": null}')
    with pytest.raises(ValueError, match="from another release"):
        js.fit(X, y, checkpoint=tmp_path)


def test_a_damaged_checkpoint_is_named(tmp_path):
    js.fit(X, y, checkpoint=tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="is damaged"):
        js.fit(X, y, checkpoint=tmp_path)
