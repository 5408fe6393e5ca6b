"""Pictures of an `Evaluation`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jsoftmax.plot._canvas import BLUE, GREY, VERBATIM, add_colour_bar, canvas, matplotlib, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsoftmax import Evaluation

_MOST_WITH_COUNTS = 20  # classes
_MOST_NAMED = 160
_FEWEST_JOINED = 10  # rows; the accuracy of fewer is mostly chance
_STRIP = 0.3  # the height of the counts, under accuracies from 0 to 1


def confusion(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The confusion matrix, coloured by the share of each true class.

    Labels that the model has never seen share a last row.
    """
    table, names = evaluation.confusion, [shorten(label, 28) for label in evaluation.classes]
    K = len(names)
    if evaluation.unseen:
        table, names = np.pad(table, ((0, 1), (0, 0))), [*names, "(unseen)"]
        for (_, column), weight in evaluation.unseen.items():
            table[K, column] += weight
    totals = table.sum(axis=1, keepdims=True)
    shares = table / np.where(totals > 0, totals, 1)

    few, longest = K <= _MOST_WITH_COUNTS, max(map(len, names))
    side = max(3.8, 0.42 * K) if few else max(7.0, 0.125 * min(K, _MOST_NAMED))
    margin = 0.06 * longest
    ax, scale = canvas(ax, (side + margin + 1.5, side + margin + 0.9))
    norm = matplotlib("colors").PowerNorm(0.5, 0, 1)  # so that rare mistakes show
    shown = ax.imshow(shares, "Blues", norm=norm, interpolation="nearest")
    add_colour_bar(ax, shown, "share of the true class")

    step = -(-K // _MOST_NAMED)
    style = {"size": (9 if few else 7) * scale, **VERBATIM}
    crowded = 0.075 * longest > side / K
    ax.set_xticks(range(0, K, step), names[:K:step], rotation=90 if crowded else 0, **style)
    ax.set_yticks(range(0, len(names), step), names[::step], **style)
    for i, j in np.argwhere(table) if few else ():
        colour = "white" if shares[i, j] > 0.35 else "black"
        count = _count(table[i, j])
        ax.text(int(j), int(i), count, ha="center", va="center", color=colour, size=8 * scale)
    ax.set(xlabel="predicted", ylabel="true", title=f"Accuracy {evaluation.accuracy:.2%}")
    return ax


def reliability(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Accuracy against the confidence of the prediction, over the count of rows in each bin.

    An empty bin has no point. One of under 10 rows has a hollow point, which the line leaves out.
    """
    ax, scale = canvas(ax, (4.6, 5.2))
    weight, confidence, hits = evaluation.calibration
    used, width = weight > 0, 1 / len(weight)
    means = np.array([confidence, hits]) / np.where(used, weight, np.nan)
    counted = weight.sum() == evaluation.n_rows and not (weight % 1).any()
    joined = (weight / weight.sum() * evaluation.n_rows).round() >= _FEWEST_JOINED

    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="calibrated")
    style: dict[str, Any] = {"color": BLUE, "markersize": 4}
    ax.plot(*np.where(joined, means, np.nan), "o-", clip_on=False, label="model", **style)
    if (few := used & ~joined).any():
        rows = "rows" if counted else "rows' weight"
        label = f"under {_FEWEST_JOINED} {rows}"
        ax.plot(*means[:, few], "o", fillstyle="none", clip_on=False, label=label, **style)

    centres = (np.flatnonzero(used) + 0.5) * width
    heights = weight[used] / weight.max() * _STRIP / 2
    bars = ax.bar(centres, heights, 0.9 * width, -_STRIP, color="#bdbdbd")
    counts = list(map(_count, weight[used]))
    turn = 90 if max(map(len, counts)) > 2 else 0
    ax.bar_label(bars, counts, padding=2, size=7 * scale, rotation=turn)
    ax.axhline(0, color="black", linewidth=0.6, zorder=1)
    ticks = np.linspace(0, 1, 6)
    names = ["rows" if counted else "weight", *(f"{tick:.1f}" for tick in ticks)]
    ax.set_yticks([-_STRIP / 2, *ticks], names)
    ax.yaxis.get_major_ticks()[0].tick1line.set_visible(False)
    ax.set(xlim=(0, 1), ylim=(-_STRIP, 1), xlabel="confidence", ylabel="accuracy", aspect="equal")
    ax.set_title(f"Calibration error {evaluation.calibration_error:.3f}", pad=10)
    ax.legend(fontsize=9 * scale, bbox_to_anchor=(0, 0, 1, 1), bbox_transform=ax.transData)
    return ax


def _count(weight: float) -> str:
    return f"{weight:.0f}" if 100 <= weight < 1e6 else f"{weight:.3g}"
