import subprocess
import sys
from dataclasses import replace
from functools import partial

import matplotlib
import numpy as np
import pytest
import reference
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.special import logit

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


def named_paths(ax):
    """The values of the line that has each legend entry's colour."""
    values = {line.get_color(): line.get_ydata() for line in ax.lines}
    entries = zip(texts(ax.get_legend().texts), ax.get_legend().legend_handles, strict=True)
    return {text: list(values[handle.get_color()]) for text, handle in entries}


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
def test_without_deviations_features_are_ranked_in_raw_units(columns, names):
    model = make_model(columns=columns)
    model.coef[0] = 2, 0, -4, 1
    ax = drawn(plot.weights, model, top=2)
    assert texts(ax.texts)[:6] == ["0", names[0], "-4", names[1], "+2", "1"]
    assert "raw unit" in ax.get_xlabel()


def test_bars_are_effects_per_deviation_with_signs_and_without_zeros():
    coef = np.array([[0.002, 0, -40, 1], [0, 0, 0, 0], [0, 3, 0, 0]])
    model = replace(make_model(), coef=coef, std=np.array([1000, 1, 0.01, 0]))
    ax = drawn(plot.weights, model, feature_names=np.array(["pay", "age", "rate", "constant"]))
    assert " ".join(texts(ax.texts)) == "0 pay +2 rate -0.4 1 all zero 2 age +3"
    widths = np.array([bar.get_width() for bar in ax.patches])
    np.testing.assert_allclose(widths / abs(widths).max(), [2 / 3, -0.4 / 3, 1])
    assert ax.patches[0].get_x() == ax.patches[1].get_x()
    assert ax.get_xlabel() == "logit per standard deviation"


def test_a_fitted_model_shows_effects_per_deviation_of_its_training_rows():
    X, y = reference.blobs()
    X = X * [1, 30, 0.1, 5, 1, 0.5]
    model = js.fit(X, y, 1e-2)
    _, *cells = texts(drawn(plot.weights, model).texts)[:13]
    pairs = sorted(enumerate(model.coef[0] * X.std(axis=0)), key=lambda pair: -abs(pair[1]))
    assert cells[::2] == [f"column {j}" for j, _ in pairs]
    assert list(map(float, cells[1::2])) == pytest.approx([value for _, value in pairs], rel=0.01)


def test_two_classes_get_one_panel_in_log_odds():
    model = replace(make_model(K=2, classes=["no", "yes"]), std=np.full(4, 2.0))
    log_odds = logit(model.predict_proba(np.eye(4))[:, 1])  # the intercepts are zero
    order = np.argsort(-abs(log_odds))
    title, *cells = texts(drawn(plot.weights, model).texts)
    assert list(map(float, cells[1::2])) == pytest.approx(2 * log_odds[order], rel=0.01)

    ax = drawn(plot.weights, model, image_shape=(2, 2))
    np.testing.assert_allclose(ax.images[0].get_array().compressed(), log_odds)
    assert texts(ax.texts) == [title] == ["log-odds of yes against no"]

    ax = drawn(plot.coefficient_path, replace(make_result([1], scored=False), models=[model]))
    assert named_paths(ax) == {f"column {j}": [pytest.approx(2 * log_odds[j])] for j in range(4)}
    assert title in ax.get_title()


def test_a_model_of_zeros_says_so():
    model = replace(make_model(), coef=np.zeros((3, 4)))
    ax = drawn(plot.weights, model)
    assert texts(ax.texts)[1::2] == ["all zero"] * 3
    assert not ax.patches
    assert drawn(plot.weights, model, image_shape=(2, 2)).get_title() == "All weights are zero"
    ax = drawn(plot.coefficient_path, replace(make_result([1, 2]), models=[model] * 2))
    assert ax.get_title() == "All coefficients are zero"


def test_names_overrule_the_image_shape_of_the_schema():
    ax = drawn(plot.weights, make_model(image_shape=(2, 2)), feature_names=["p", "q", "r", "s"])
    assert set(texts(ax.texts)[1:9:2]) == set("pqrs")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"feature_names": ["a", "b"]}, ValueError, "has 2 names, but the model 4 features"),
        ({"feature_names": "abcd"}, TypeError, "list of names, not 'abcd'"),
        ({"image_shape": (2, 3)}, ValueError, "holds 6 values, but the model 4 features"),
        ({"image_shape": (-2, -2)}, ValueError, "positive whole numbers"),
        ({"image_shape": 4}, ValueError, "two or three"),
        ({"image_shape": (2, 2), "feature_names": [*"abcd"]}, ValueError, "not both"),
    ],
)
def test_wrong_names_and_shapes_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        plot.weights(make_model(), **options)
    with pytest.raises(error, match=message):
        plot.coefficient_path(make_result([1]), **options)


def test_an_image_shape_that_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="1, 3 or 4 channels"):
        plot.weights(make_model(d=8), image_shape=(2, 2, 2))


def test_top_must_be_positive():
    with pytest.raises(ValueError, match="top must be"):
        plot.weights(make_model(), top=0)


def test_labels_stay_text_and_long_ones_keep_their_ends():
    names = ("$\\nonsense{$", "_hidden", "a\nb\x1b", "start" + "x" * 200 + "end")
    model = replace(make_model(K=4, classes=names, columns=names), coef=np.eye(4))
    result = replace(make_result([1], scored=False), models=[model])
    legend = texts(drawn(plot.coefficient_path, result).get_legend().texts)
    shown = [
        texts(drawn(plot.weights, model).texts)[0::3],
        texts(drawn(plot.weights, model).texts)[1::3],
        texts(drawn(plot.confusion, js.evaluate(model, np.eye(4), names)).get_xticklabels()),
        *zip(*(entry.split(" → ") for entry in legend), strict=True),
    ]
    for *labels, long in shown:
        assert labels == [*names[:2], r"a\nb\x1b"]
        assert long.startswith("start") and long.endswith("end") and len(long) < 50


def test_the_labels_of_two_classes_stay_text():
    result = make_result([1], K=2, classes=["$\\a{", "b$"])
    assert drawn(plot.coefficient_path, result).get_title().endswith("b$ against $\\a{")


def test_confusion_shows_counts_shares_and_unseen_labels():
    model = replace(make_model(d=3), coef=np.eye(3))
    with pytest.warns(UserWarning, match="found 9"):
        evaluation = js.evaluate(model, np.eye(3)[[0, 0, 0, 1, 1, 2]], [0, 0, 0, 0, 1, 9])
    ax = drawn(plot.confusion, evaluation)
    assert ax.images[0].get_array().tolist() == [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]]
    assert texts(ax.texts) == ["3", "1", "1", "1"]
    assert texts(ax.get_yticklabels()) == ["0", "1", "2", "(unseen)"]


@pytest.mark.parametrize(
    ("weight", "counts", "unit"),
    [(None, ["20", "1", "40"], "rows"), (0.01, ["0.2", "0.01", "0.4"], "weight")],
)
def test_reliability_counts_each_bin_and_joins_no_empty_or_thin_one(weight, counts, unit):
    model = replace(make_model(K=2, d=2), coef=np.eye(2))
    X = np.log([[0.7, 0.3]] * 20 + [[0.1, 0.9]] * 40 + [[0.75, 0.25]])
    y = [0, 1] * 10 + [1, 1, 1, 0] * 10 + [1]
    ax = drawn(plot.reliability, js.evaluate(model, X, y, weight and np.full(61, weight)))
    expected = np.full((15, 2), np.nan)
    expected[[10, 13]] = [0.7, 0.5], [0.9, 0.75]
    np.testing.assert_allclose(line(ax, "model"), expected)
    np.testing.assert_allclose(line(ax, "under 10"), [[0.75, 0]])
    assert texts(ax.texts) == counts
    assert [15 * bar.get_center()[0] for bar in ax.patches] == pytest.approx([10.5, 11.5, 13.5])
    assert texts(ax.get_yticklabels())[0] == unit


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
    paths = sorted((line.get_ydata() for line in ax.lines[:-1]), key=lambda path: abs(path[0]))
    expected = sorted(result.models[1].coef.ravel(), key=abs)[-500:]
    np.testing.assert_allclose(paths, np.outer(expected, [1, 0.5]))
    assert line(ax, "chosen")[0][0] == 1
    assert len(ax.get_legend().texts) == 11


@pytest.mark.parametrize(
    ("options", "first", "last"),
    [
        ({"feature_names": ["p", "q", "r", "s"]}, "q", "s"),
        ({"image_shape": (2, 2)}, "pixel [0, 1]", "pixel [1, 1]"),
    ],
)
def test_coefficient_path_names_its_lines_from_top_to_bottom(options, first, last):
    coef = np.array([[0, 0, 0, -8], [0, 0, 0, 0], [0, 0.5, 0, 0]])
    model = replace(make_model(classes=["a", "b", "c"]), std=np.array([1, 4, 1, 0.5]))
    models = [replace(model, coef=coef / 2, std=None), replace(model, coef=coef)]
    result = replace(make_result([2, 1], scored=False), models=models)
    paths = named_paths(drawn(plot.coefficient_path, result, **options))
    assert list(paths.items()) == [(f"{first} → c", [2, 1]), (f"{last} → a", [-4, -2])]


def test_save_does_not_stretch_a_panel_beside_a_tall_one(tmp_path):
    model, axes = make_model(d=100), []
    panels = (
        partial(plot.weights, model, top=100),
        lambda ax: axes.append(plot.convergence(model, ax=ax)),
    )
    plot.save(tmp_path / "tall.svg", *panels)
    assert axes[0].bbox.height / axes[0].bbox.width == pytest.approx(0.75)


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
