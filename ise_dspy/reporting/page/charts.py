"""The page's charts. They hold none of the user's words."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from ise_dspy.fitting.figures import Histogram
from ise_dspy.reporting.leaderboard import cost_column
from ise_dspy.reporting.page.curves import Choices, Curves, reliability_of
from ise_dspy.reporting.page.svg import BLUE, CURSOR, GREEN, INK, ORANGE, PAPER, SOFT, chart
from ise_dspy.reporting.subjects import Subject
from ise_dspy.sweeps.standings import Standing, cost_measure, priced

LINEAR_RANGE = 30  # Costs that differ by more than this many times get a log scale.
LABEL_ROOM = (26, 12)  # Points across and up. Dots that are nearer than this share a label.
MOST_NAMED = 4
_DASHED = (0, (4, 3))


def frontier(ranked: Sequence[Standing]) -> Iterator[Standing]:
    """Those that nothing as cheap matches, cheapest first."""
    cost, best = cost_measure(ranked), -1.0
    for one in sorted(ranked, key=lambda one: (cost(one), -_f1(one))):
        if _f1(one) > best:
            best = _f1(one)
            yield one


@chart(4, 2.9)
def cost_chart(axes: Axes, subject: Subject) -> None:
    """Test F1 against cost, with the frontier."""
    ranked, edge, (_, cost, _) = subject.ranked, list(frontier(subject.ranked)), cost_column(subject)
    paid = [cost(one) for one in ranked if cost(one)] or [1.0]
    logarithmic = max(paid) / min(paid) > LINEAR_RANGE
    right = max(paid) * (2.5 if logarithmic else 1.2)
    if logarithmic:
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(min(paid))), linscale=0.5)
    axes.step([*map(cost, edge), right], [*map(_f1, edge), _f1(edge[-1])], where="post", color=BLUE, linewidth=1.2)
    for one, side in zip(sorted(subject.baselines, key=_f1), ("top", "bottom"), strict=True):
        axes.axhline(_f1(one), color=SOFT, linewidth=0.9, linestyle=_DASHED)
        shift = {"xytext": (0, -2 if side == "top" else 1), "textcoords": "offset points"}
        axes.annotate(one.name, (right, _f1(one)), ha="right", va=side, **shift)  # type: ignore[arg-type]
    for one in reversed(ranked):
        assert one.test is not None
        colour = GREEN if "recommended" in subject.remarks(one) else BLUE if one in edge else SOFT
        axes.vlines(cost(one), *(one.test.intervals["f1"] or [_f1(one)] * 2), color=colour, alpha=0.3, linewidth=1.2)
        axes.plot(cost(one), _f1(one), "o", color=colour, markersize=7, mec=PAPER, zorder=3, clip_on=False)
    unit = "US dollars for 1,000 decisions" if priced(ranked) else "Tokens a decision"
    axes.margins(y=0.1)
    axes.set(xlim=(0, right), xlabel=unit + " (log scale)" * logarithmic, ylabel="Test F1")
    axes.set_ylim(max(axes.get_ylim()[0], -0.08), min(axes.get_ylim()[1], 1.04))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    if not logarithmic:
        axes.locator_params(nbins=5)
    _number(axes, [(cost(one), _f1(one)) for one in ranked])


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
    calls, f1 = zip(*sorted((rung.calls, rung.rate("f1")) for rung in choices.rungs), strict=True)
    axes.plot(calls, f1, ".-", color=BLUE, linewidth=1.2)
    axes.plot(choices.now.calls, choices.now.rate("f1"), "o", color=GREEN, mec=PAPER, ms=9, label="chosen")
    axes.legend(loc="lower right", handlelength=1)
    axes.set(xlabel="Calls a decision", ylabel="F1", ylim=(max(min(f1) - 0.05, -0.01), min(max(f1) + 0.05, 1.03)))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])


@chart(3.3, 2.7)
def reliability_chart(axes: Axes, histogram: Histogram) -> None:
    """The share of rows that are ACT against the probability that the program gave them."""
    stated, acted, share = reliability_of(histogram)
    axes.plot([0, 1], [0, 1], color=SOFT, linewidth=0.9, linestyle=_DASHED)
    axes.plot(stated, acted, color=BLUE, linewidth=1, alpha=0.4)
    axes.scatter(stated, acted, s=14 + 260 * share, color=BLUE, edgecolors=PAPER, zorder=3, clip_on=False)
    _unit_square(axes, "The program's P(ACT)", "Share that are ACT")


def _number(axes: Axes, points: Sequence[tuple[float, float]]) -> None:
    """Label each dot with its place. Those that would hide each other share one label."""
    spots, crowds = axes.transData.transform(points), dict[int, list[str]]()
    for place, spot in enumerate(spots):
        near = (first for first in crowds if (np.abs(spots[first] - spot) < LABEL_ROOM).all())
        crowds.setdefault(next(near, place), []).append(str(place + 1))
    for first, places in crowds.items():
        label = ", ".join(places[:MOST_NAMED]) + f" +{len(places) - MOST_NAMED}" * (len(places) > MOST_NAMED)
        side = "left" if spots[first][0] < axes.bbox.x0 + 25 else "center"
        axes.annotate(label, points[first], (0, 5), textcoords="offset points", ha=side, color=INK, weight="bold")


def _unit_square(axes: Axes, across: str, up: str) -> None:
    ticks = {name: [0, 0.25, 0.5, 0.75, 1] for name in ("xticks", "yticks")}
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel=across, ylabel=up, **ticks)


def _f1(standing: Standing) -> float:
    return standing.test.f1 if standing.test else 0.0
