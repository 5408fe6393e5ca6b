import subprocess
import sys
from dataclasses import replace
from functools import partial

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import jsoftmax as js
from jsoftmax import plot


def make_model(K=3, d=4, classes=None, lam=0.1, history=(2.0, 1.1, 1.0), **schema):
    return js.Model(
        coef=np.random.default_rng(0).standard_normal((K, d)) / (1 + lam),
        intercept=np.zeros(K),
        classes=np.arange(K) if classes is None else np.array(classes),
        lam=lam,
        status=js.Status.CONVERGED,
        n_iter=len(history),
        objective=1 + lam,
        history=np.array(history),
        schema=js.Schema(d, **schema),
    )


def make_result(lams, scored=True, failed=(), **model):
    """The held-out loss is least at λ = 1."""
    lams = np.array(lams, float)
    return js.SweepResult(
        lams=lams,
        models=[make_model(lam=lam, **model) for lam in lams],
        statuses=[js.Status.MAX_ITER if lam in failed else js.Status.CONVERGED for lam in lams],
        metric="log_loss",
        greater_is_better=False,
        fold_scores=abs(lams - 1)[None] if scored else None,
        train_scores=lams / 2 if scored else None,
        score_errors=np.full(len(lams), 0.25) if scored else None,
        rule="best",
    )


def drawn(function, *args, **kwargs):
    ax = Figure().add_subplot()
    assert function(*args, ax=ax, **kwargs) is ax
    ax.figure.draw_without_rendering()
    return ax


def texts(artists):
    return [artist.get_text() for artist in artists]


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata().tolist()


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 1), (1, 4, 5)])
def test_grey_weights_are_tiled_with_symmetric_colours(shape):
    model = make_model(d=20, classes=["a", "b", "c"], image_shape=shape)
    ax = drawn(plot.weights, model)
    (image,) = ax.images
    expected = np.hstack(model.coef.reshape(3, 4, 5))
    np.testing.assert_array_equal(image.get_array().compressed(), expected.ravel())
    assert image.norm.vmin == -image.norm.vmax
    assert texts(ax.texts) == ["a", "b", "c"]


@pytest.mark.parametrize("shape", [(5, 6, 3), (3, 5, 6)])
def test_colour_weights_are_grey_at_zero(shape):
    model = make_model(d=90, image_shape=shape)
    model.coef[:] = 0
    model.coef[0, 0] = 7
    colours = drawn(plot.weights, model).images[0].get_array().reshape(-1, 3)
    assert set(map(tuple, colours.tolist())) == {(1, 1, 1), (0.5, 0.5, 0.5), (1, 0.5, 0.5)}


@pytest.mark.parametrize(
    ("columns", "names"), [(None, ["column 2", "column 0"]), (("p", "q", "r", "s"), ["r", "p"])]
)
def test_the_strongest_features_are_named_in_order(columns, names):
    model = make_model(columns=columns)
    model.coef[0] = 2, 0, -4, 1
    ax = drawn(plot.weights, model, top=2)
    assert texts(ax.texts)[:5] == ["0", names[0], "-4", names[1], "+2"]
    assert ax.patches[0].get_width() == pytest.approx(2 * ax.patches[1].get_width())


def test_top_must_be_positive():
    with pytest.raises(ValueError, match="top must be"):
        plot.weights(make_model(), top=0)


def test_labels_stay_text_and_long_ones_keep_their_ends():
    names = ("$\\nonsense{$", "_hidden", "start" + "x" * 200 + "end")
    options = {"d": 3, "classes": names, "columns": names}
    model = make_model(**options)
    shown = [
        texts(drawn(plot.weights, model).texts),
        texts(drawn(plot.confusion, js.evaluate(model, np.eye(3), names)).get_xticklabels()),
        texts(drawn(plot.coefficient_path, make_result([1, 2], **options)).get_legend().texts),
    ]
    for labels in shown:
        assert set(names[:2]) <= set(labels)
        assert max(map(len, labels)) < 50
        assert any(label.startswith("start") and label.endswith("end") for label in labels)


def test_confusion_shows_counts_shares_and_unseen_labels():
    model = replace(make_model(d=3), coef=np.eye(3))
    with pytest.warns(UserWarning, match="found 9"):
        evaluation = js.evaluate(model, np.eye(3)[[0, 0, 0, 1, 1, 2]], [0, 0, 0, 0, 1, 9])
    ax = drawn(plot.confusion, evaluation)
    assert ax.images[0].get_array().tolist() == [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]]
    assert texts(ax.texts) == ["3", "1", "1", "1"]
    assert texts(ax.get_yticklabels()) == ["0", "1", "2", "(unseen)"]


def test_reliability_has_a_point_for_each_bin_with_rows():
    model = replace(make_model(K=2, d=2), coef=np.eye(2))
    X = np.log([[0.7, 0.3]] * 2 + [[0.1, 0.9]] * 4)
    ax = drawn(plot.reliability, js.evaluate(model, X, [0, 1, 1, 1, 1, 0]))
    np.testing.assert_allclose(line(ax, "model"), [[0.7, 0.5], [0.9, 0.75]])


def test_convergence_puts_rounding_noise_on_a_floor():
    ax = drawn(plot.convergence, make_model(history=[3, 1.5, 1 - 6e-8, 1]))
    assert ax.lines[0].get_xydata().tolist() == [[1, 2], [2, 0.5], [3, 1e-7], [4, 1e-7]]


def test_convergence_explains_an_empty_history():
    assert "no iterations" in drawn(plot.convergence, make_model(history=[])).texts[0].get_text()


def test_sweep_sorts_lams_and_marks_the_chosen_and_the_unconverged():
    ax = drawn(plot.sweep, make_result([4, 0, 1, 4, 0.5], failed=[0]))
    assert line(ax, "training") == [[0, 0], [0.5, 0.25], [1, 0.5], [4, 2]]
    curve, _, (bars,) = ax.containers[0]
    assert curve.get_ydata().tolist() == [1, 0.5, 0, 3]
    assert bars.get_segments()[0].tolist() == [[0, 0.75], [0, 1.25]]
    assert line(ax, "chosen")[0][0] == 1
    assert line(ax, "not converged") == [[0, 1]]


def test_sweep_without_scores_shows_the_objective():
    ax = drawn(plot.sweep, make_result([2, 1], scored=False))
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 2], [2, 3]]]
    assert ax.get_ylabel() == "objective"


@pytest.mark.parametrize("function", [plot.sweep, plot.coefficient_path])
@pytest.mark.parametrize("lams", [[0], [0.1], [0, 1e-3, 1], [1e6, 1e-8]])
def test_every_lam_is_in_view(function, lams):
    left, right = drawn(function, make_result(lams)).get_xlim()
    assert left < min(lams) <= max(lams) < right


def test_coefficient_path_draws_only_the_largest():
    result = make_result([3, 1], d=50_000)
    ax = drawn(plot.coefficient_path, result)
    paths = np.array(ax.collections[0].get_segments())
    expected = sorted(result.models[1].coef.ravel(), key=abs)[-500:]
    np.testing.assert_allclose(paths[:, :, 1], np.outer(expected, [1, 0.5]))
    assert line(ax, "chosen")[0][0] == 1


def test_save_sizes_the_picture_and_leaves_the_settings_alone(tmp_path):
    before = matplotlib.rcParams.copy()
    panel = partial(plot.weights, make_model())
    plot.save(tmp_path / "one.png", panel)
    plot.save(tmp_path / "two.PNG", panel, panel)
    one, two = (imread(tmp_path / name).shape[1] for name in ("one.png", "two.PNG"))
    assert two == pytest.approx(2 * one, rel=0.1)
    assert dict.__eq__(matplotlib.rcParams, before)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "old.svg"
    path.write_text("old")
    with pytest.raises(ValueError, match="nonsense"):
        plot.save(path, lambda ax: ax.set_title(r"$\nonsense$"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["picture.docx", "picture"])
def test_an_unknown_format_is_refused(name):
    with pytest.raises(ValueError, match=r"picture format.*\.png"):
        plot.check_path(name)


def test_a_missing_matplotlib_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot.check_path("picture.png")


def test_saving_needs_neither_jax_nor_pyplot(tmp_path):
    js.save(make_model(), tmp_path / "model")
    code = """
import sys, functools, jsoftmax as js, jsoftmax.plot as plot
plot.save("weights.pdf", functools.partial(plot.weights, js.load("model")))
assert not {"jax", "matplotlib.pyplot"} & set(sys.modules)
assert plot.convergence(js.load("model")).figure.number == 1
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "weights.pdf").read_bytes().startswith(b"%PDF")
