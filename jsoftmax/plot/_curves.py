"""Curves against the iteration, and against λ."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jsoftmax.plot._canvas import BLUE, GREY, RED, VERBATIM, canvas, matplotlib
from jsoftmax.plot._features import effect_unit, effects, layout, row_titles, strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsoftmax import Model, SweepResult

_NOISE = 1e-7  # the relative rounding error of a float32 objective
_MOST_LINES = 500
_MOST_NAMED = 10  # as many as matplotlib has colours


def convergence(model: Model, *, ax: Axes | None = None) -> Axes:
    """How far the objective was above its last value after each iteration, relative to that.

    Differences that float32 cannot tell from zero are drawn at 1e-7.
    """
    ax, _ = canvas(ax)
    history = model.history
    if len(history):
        excess = (history - history[-1]) / max(history[-1], 0.01)
        iterations = np.arange(1, len(history) + 1)
        marker = "o" if len(history) <= 60 else ""
        ax.plot(iterations, np.maximum(excess, _NOISE), color=BLUE, marker=marker, markersize=3)
    else:
        ax.text(0.5, 0.5, "no iterations were recorded", ha="center", transform=ax.transAxes)
    ax.set(yscale="log", xlabel="iteration", ylabel="relative excess over the last objective")
    ax.set_xlim(0, 1.03 * len(history) + 0.5)
    ax.set_ylim(_NOISE / 2, max(1, ax.get_ylim()[1]))
    ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator("auto", integer=True))
    outcome = "Converged" if model.converged else f"Not converged ({model.status})"
    ax.set_title(f"{outcome}: objective {model.objective:.6g}")
    ax.grid(alpha=0.3)
    return ax


def sweep(result: SweepResult, *, ax: Axes | None = None) -> Axes:
    """Training and validation scores against λ or, if there are none, the objective.

    Error bars are one standard error. A cross marks each λ that has not converged.
    """
    lams, order = _sorted_lams(result)
    ax, _ = canvas(ax)
    if result.scores is None or result.train_scores is None or result.score_errors is None:
        values = np.array([model.objective for model in result.models])[order]
        ax.plot(lams, values, "o-", color=BLUE, markersize=4, label="training")
        ax.set_ylabel("objective")
    else:
        values, errors = result.scores[order], result.score_errors[order]
        ax.plot(lams, result.train_scores[order], "s--", color=GREY, markersize=3, label="training")
        ax.errorbar(
            lams, values, errors, fmt="o-", color=BLUE, markersize=4, capsize=2, label="validation"
        )
        ax.set_ylabel(result.metric.replace("roc_auc", "ROC AUC").replace("_", " "), **VERBATIM)
    failed = np.array([status != status.CONVERGED for status in result.statuses])[order]
    if failed.any():
        marks = lams[failed], values[failed]
        ax.plot(*marks, "x", color=RED, markersize=10, zorder=3, label="not converged")
    _add_lam_axis(ax, result)
    ax.legend()
    return ax


def coefficient_path(
    result: SweepResult,
    *,
    ax: Axes | None = None,
    feature_names: Iterable[object] | None = None,
    image_shape: Sequence[int] | None = None,
) -> Axes:
    """The 500 largest effects against λ, of which the first 10 are named.

    The units, `feature_names` and `image_shape` are those of `weights`.
    """
    lams, order = _sorted_lams(result)
    std = result.models[-1].std  # one unit for the whole path
    models = [replace(result.models[i], std=std) for i in order]
    name, _ = layout(models[0], feature_names, image_shape)
    peaks = abs(effects(models[0]))
    for model in models[1:]:
        np.maximum(peaks, abs(effects(model)), out=peaks)
    largest = strongest(peaks.ravel(), _MOST_LINES)
    paths = np.array([effects(model).take(largest) for model in models]).T

    titles = row_titles(models[0], 18)
    labels = [
        name(j) if len(titles) == 1 else f"{name(j)} → {titles[k]}"
        for k, j in zip(*np.unravel_index(largest[:_MOST_NAMED], peaks.shape), strict=True)
    ]
    ax, _ = canvas(ax, (5.6 + 0.065 * max([16, *map(len, labels)]), 4.2))
    marker = "o" if len(lams) == 1 else ""  # a line of one point does not show
    ax.plot(lams, paths[_MOST_NAMED:].T, color="#c8c8c8", linewidth=0.5, marker=marker)
    downwards = np.argsort(-paths[:_MOST_NAMED, 0], kind="stable")
    named = ax.plot(lams, paths[downwards].T, marker=marker, zorder=3)
    for i, line in zip(downwards, named, strict=True):
        line.set_color(f"C{i}")
    _add_lam_axis(ax, result)

    total = np.count_nonzero(peaks)
    share = f"The {len(paths)} largest of {total:,}" if total > len(paths) else "All"
    title = f"{share} non-zero coefficients" if total else "All coefficients are zero"
    ax.set_title(f"{title}\n{titles[0]}" if len(titles) == 1 else title, **VERBATIM)
    ax.set_ylabel(effect_unit(models[0]))
    chosen, notes = ax.get_legend_handles_labels()
    if named or chosen:
        entries = [*named, *chosen], [*(labels[i] for i in downwards), *notes]
        legend = ax.legend(*entries, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
        if named and len(titles) > 1:
            legend.set_title("feature → class")
            legend.get_title().set(size=8, weight="bold")
        for text in legend.get_texts():
            text.set(**VERBATIM)
    return ax


def _sorted_lams(result: SweepResult) -> tuple[np.ndarray, np.ndarray]:
    if not result.models:
        raise ValueError("a sweep with metric=None has neither scores nor models to draw")
    return np.unique(result.lams, return_index=True)


def _add_lam_axis(ax: Axes, result: SweepResult) -> None:
    """A logarithmic axis, with room for λ = 0 at its left end, and the chosen λ marked."""
    positive = result.lams[result.lams > 0]
    if len(positive) == len(result.lams):
        ax.set_xlim(positive.min() / 1.6, 1.6 * positive.max())
        ax.set_xscale("log")
    elif len(positive):
        decade = 10 ** np.floor(np.log10(positive.min()))
        ax.set_xscale("symlog", linthresh=decade)
        ax.set_xlim(-0.2 * decade, 1.6 * positive.max())
    if result.best_index is not None:
        lam = result.lams[result.best_index]
        ax.axvline(lam, color="black", linestyle=":", linewidth=1.2, label=f"chosen λ = {lam:.3g}")
    ax.autoscale_view()
    ax.set_xlabel("λ")
    ax.grid(alpha=0.3)
