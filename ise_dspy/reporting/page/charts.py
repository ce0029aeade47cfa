"""The charts of one program's operating points. They contain none of the user's text."""

import numpy as np
from matplotlib.axes import Axes

from ise_dspy.fitting.figures import Histogram
from ise_dspy.reporting.page.curves import Choices, Curves, reliability_of
from ise_dspy.reporting.page.svg import BLUE, CURSOR, GREEN, INK, ORANGE, PAPER, SOFT, chart


@chart(3.3, 2.7)
def threshold_chart(axes: Axes, curves: Curves) -> None:
    """F1, recall and the false-positive rate at each threshold, with the chosen one."""
    axes.plot(curves.thresholds, curves.rate("f1"), color=BLUE, label="F1")
    axes.plot(curves.thresholds, curves.rate("recall"), color=SOFT, linestyle=":", label="Recall")
    axes.plot(curves.thresholds, curves.rate("fpr"), color=ORANGE, label="FPR")
    axes.vlines(curves.chosen, 0, 1, color=GREEN, linewidth=1, linestyle="--", label="chosen")
    axes.legend(loc="upper center", ncols=4, handlelength=1, handletextpad=0.3, columnspacing=0.7, borderaxespad=0)
    axes.plot([0, 0], [0, 1], color=INK, linewidth=1.2, gid=CURSOR, clip_on=False)
    _unit_square(axes, "Threshold", "Rate")
    axes.set_ylim(top=1.16)


@chart(3.3, 2.7)
def precision_chart(axes: Axes, curves: Curves) -> None:
    """Precision against recall, with the chosen point."""
    recall, precision = curves.rate("recall"), curves.rate("precision")
    chosen = [np.abs(curves.thresholds - threshold).argmin() for threshold in curves.chosen]
    axes.plot(recall, precision, color=BLUE)
    axes.plot(recall[chosen], precision[chosen], "o", color=GREEN, mec=PAPER, ms=9, label="chosen")
    axes.legend(loc="lower left", handlelength=1)
    _unit_square(axes, "Recall", "Precision")


@chart(3.3, 2.7)
def calls_chart(axes: Axes, choices: Choices) -> None:
    """F1 against the calls that a decision takes, with the chosen point."""
    calls, f1 = zip(*sorted((point.calls, point.rate("f1")) for point in choices.by_band), strict=True)
    axes.plot(calls, f1, ".-", color=BLUE, linewidth=1.2)
    axes.plot(choices.now.calls, choices.now.rate("f1"), "o", color=GREEN, mec=PAPER, ms=9, label="chosen")
    axes.legend(loc="lower right", handlelength=1)
    axes.set(xlabel="Calls a decision", ylabel="F1", ylim=(max(min(f1) - 0.05, -0.01), min(max(f1) + 0.05, 1.03)))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])


@chart(3.3, 2.7)
def reliability_chart(axes: Axes, histogram: Histogram) -> None:
    """The share of rows that are ACT against the probability that the program gave them."""
    stated, acted, share = reliability_of(histogram)
    axes.plot([0, 1], [0, 1], color=SOFT, linewidth=0.9, linestyle="--")
    axes.plot(stated, acted, color=BLUE, linewidth=1, alpha=0.4)
    axes.scatter(stated, acted, s=14 + 260 * share, color=BLUE, edgecolors=PAPER, zorder=3, clip_on=False)
    _unit_square(axes, "The program's P(ACT)", "Share that are ACT")


def _unit_square(axes: Axes, across: str, up: str) -> None:
    ticks = {name: [0, 0.25, 0.5, 0.75, 1] for name in ("xticks", "yticks")}
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel=across, ylabel=up, **ticks)
