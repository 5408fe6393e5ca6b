"""The package as a whole: its imports, its wheel and the examples in its docs."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import reference

import jsoftmax as js

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if EXAMPLE.search(page.read_text("utf-8"))]


def test_using_the_package_changes_nothing_global():
    script = """if True:
        import sys, jax, numpy as np
        before = dict(jax.config.values)
        from jsoftmax import *
        assert not jax.live_arrays()
        assert fit(np.eye(2), [0, 1]).converged
        assert {name: jax.config.values[name] for name in before} == before
        assert not {"sklearn", "matplotlib", "polars", "pooch"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_type_checkers_see_every_export():
    source = Path(js.__file__).read_text()
    assert sorted(re.findall(r"import (\w+) as \1", source)) == js.__all__


def test_the_wheel_trains_outside_the_checkout(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    assert (tmp_path / "jsoftmax" / "py.typed").exists()
    script = "import jsoftmax.cli as cli; print(cli.__file__); cli.main()"
    out = subprocess.check_output(
        [sys.executable, "-c", script, "train"],
        cwd=tmp_path,
        text=True,
    )
    assert out.startswith(str(tmp_path.resolve()))
    assert "test accuracy" in out


def run_examples(page):
    """The names that the page's examples define."""
    names = {}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(example, page.name, "exec"), names)
    return names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


# jaxopt warns only if no earlier test has imported it, so the warning cannot be expected.
@pytest.mark.filterwarnings("ignore:JAXopt is no longer maintained:DeprecationWarning")
def test_the_readme_s_examples_reach_the_optimum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples(ROOT / "README.md")
    X, y, fits = names["X"], names["y"], names["fits"]
    values = [
        reference.objective(coef, 0, X, y, lam)
        for coef, lam in zip(fits.params, [0.1, 0.01, 0.001], strict=True)
    ]
    # The optima, as scikit-learn's newton-cg finds them in float64.
    assert values == pytest.approx([1.10232, 0.53258, 0.26976], abs=5e-4)
    assert reference.gap_bound(names["model"], X, y) < 1e-6
