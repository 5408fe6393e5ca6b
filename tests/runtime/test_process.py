"""What fits do to the process around them: its threads, its forks and its memory."""

import gc
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from reference import blobs
from sklearn.exceptions import ConvergenceWarning

import jsoftmax as js
from jsoftmax._runtime.compilation import compiled, job, memory_cache
from jsoftmax._runtime.devices import Devices
from jsoftmax._runtime.fitter import Fitter
from jsoftmax._solver.planning.plan import make_plan
from jsoftmax._solver.planning.shape import Shape
from jsoftmax.sklearn import SoftmaxClassifier, SoftmaxClassifierCV


def output_of(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_an_estimator_at_work_leaves_other_threads_their_warnings(monkeypatch):
    inside, go_on, fit = threading.Event(), threading.Event(), Fitter.fit

    def pausing(*arguments):
        if threading.current_thread() is not threading.main_thread():
            inside.set()
            go_on.wait(60)
        return fit(*arguments)

    monkeypatch.setattr(Fitter, "fit", pausing)
    X, y = blobs(d=4, K=3)
    js.fit(X, y)  # imports are done
    filters, before = warnings.filters, list(warnings.filters)
    with ThreadPoolExecutor(1) as thread:
        other = thread.submit(SoftmaxClassifier(max_iter=1).fit, X, y)
        try:
            assert inside.wait(60)
            assert warnings.filters is filters and filters == before
            with pytest.raises(js.ConvergenceWarning):  # the suite turns warnings into errors
                js.fit(X, y, max_iter=1)
        finally:
            go_on.set()
    assert type(other.exception()) is ConvergenceWarning


def test_jaxopt_is_imported_in_silence_and_without_a_filter():
    script = """if True:
        import sys, warnings
        from concurrent.futures import ThreadPoolExecutor
        import scipy.optimize
        from jsoftmax._solver.steps import lbfgs
        class Watch:
            def find_spec(name, *_):
                if name.startswith("jaxopt."):
                    seen.add(tuple(warnings.filters))
        warnings.simplefilter("error")
        seen = {tuple(warnings.filters)}
        sys.meta_path.insert(0, Watch)
        solvers = set(ThreadPoolExecutor(4).map(lambda _: lbfgs.load().LBFGS, range(4)))
        import jaxopt
        print(solvers == {jaxopt.LBFGS}, len(seen | {tuple(warnings.filters)}))
    """
    assert output_of(script) == ["True 1"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_fits_or_is_told_to_spawn():
    script = """if True:
        import multiprocessing, signal, numpy as np
        import jsoftmax as js
        from jsoftmax.sklearn import SoftmaxClassifier, SoftmaxClassifierCV
        X, y = np.tile(np.eye(2), (5, 1)), np.arange(10) % 2
        def attempt(code):
            signal.alarm(60)
            try:
                return eval(code)
            except RuntimeError as error:
                return "spawn" if "get_context('spawn')" in str(error) else error
        def in_a_child(*codes):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(*pool.map_async(attempt, codes).get(60))
        in_a_child("js.fit(X, y).converged")
        estimator = SoftmaxClassifier().fit(X, y)
        in_a_child("estimator.model_.predict(X[:2])", "estimator.predict(X[:2])")
        in_a_child(
            "js.fit(X, y)",
            "js.sweep(X, y)",
            "js.solve(X, y, 0.1, n_classes=2)",
            "SoftmaxClassifier().fit(X, y)",
            "SoftmaxClassifierCV().fit(X, y)",
        )
        print(js.fit(X, y).converged)
    """
    before, predicting, fitting, parent = output_of(script)
    assert (before, predicting, parent) == ("True", "[0 1] [0 1]", "True")
    assert set(fitting.split()) == {"spawn"}


@pytest.fixture
def room_for_three(no_programs, monkeypatch):
    monkeypatch.setattr(memory_cache, "_MOST_PROGRAMS", 3)


@pytest.fixture
def double(room_for_three):
    """A program, to be called with a width for its array and another for its plan."""
    program = compiled(lambda plan, x: 2 * x)

    def call(width, planned=None):
        plan = make_plan(Shape(8, planned or width, 2))
        assert np.asarray(program(Devices(None, None), plan, np.ones(width))).sum() == 2 * width

    return call


@pytest.mark.parametrize("planned", [None, 1], ids=["a plan each", "one plan"])
def test_programs_do_not_pile_up(double, planned):
    def alive():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    before = alive()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda width: double(width, planned), range(1, 21)))
    assert alive() - before <= 3


def test_the_latest_programs_are_kept_and_so_are_the_user_s(double, compilations):
    users = jax.jit(lambda x: x + 1)
    for width in range(2, 10):
        users(np.ones(1))
        double(1)
        double(width)
    assert len(compilations) == 1 + 1 + 8


def test_a_job_keeps_all_its_programs_whatever_other_threads_do(double, compilations):
    with job(), ThreadPoolExecutor(1) as thread:
        for others in range(10, 15), range(20, 25):
            with job():
                list(map(double, range(1, 6)))
            list(thread.map(double, others))
    assert len(compilations) == 5 + 10
    double(1)
    assert len(compilations) == 5 + 10 + 1


def test_a_search_compiles_once_for_all_folds(room_for_three, monkeypatch, compilations):
    monkeypatch.setattr(memory_cache, "_MOST_PROGRAMS", 0)
    SoftmaxClassifierCV(Cs=[0.1, 1], cv=3, refit=False).fit(*blobs(d=4, K=3))
    assert 0 < len(compilations) == len(set(compilations))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_does_not_hang_on_a_table(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n0,a\n1,b\n")
    script = """if True:
        import multiprocessing, jsoftmax.io as io
        io.load_dataset("t.csv")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map_async(io.load_dataset, ["t.csv"]).get(60)
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert b"forked after Polars" in done.stderr
