"""Charts as inline SVG. Their text stays text, in the page's own font, and holds none of the user's words."""

import io
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ise_dspy.reporting.page.curves import curves_of, reliability_of
from ise_dspy.reporting.subjects import Detail, Subject
from ise_dspy.sweeps.standings import Standing, cost_measure, priced

INK, SOFT, RULE, BLUE, GREEN, ORANGE = "#1b2430", "#667085", "#e4e7ec", "#2f5fd0", "#0b7a55", "#c2570c"
NUMBERED = 40
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ise",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "text.color": SOFT,
    "axes.labelcolor": INK,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": RULE,
    "legend.frameon": False,
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in {"color": RULE, "labelcolor": SOFT}.items()},
}
_styling = threading.Lock()  # Matplotlib's style belongs to the process.


def _chart(width: float, height: float) -> Callable[[Callable[[Axes, Any], None]], Callable[[Any], Markup]]:
    """Make a function that draws on axes into one that gives SVG. Its docstring is what a screen reader says."""

    def decorate(draw: Callable[[Axes, Any], None]) -> Callable[[Any], Markup]:
        @wraps(draw)
        def svg(about: Any) -> Markup:
            text = io.StringIO()
            with _styling, matplotlib.rc_context(_STYLE):
                figure = Figure((width, height))
                figure.subplots_adjust(0.62 / width, 0.5 / height, 1 - 0.15 / width, 1 - 0.12 / height)
                draw(figure.subplots(), about)
                figure.savefig(text, format="svg", transparent=True)
            body = text.getvalue().partition("</metadata>")[2]
            # Several charts share a page, so the ids that only number their parts would clash.
            body = re.sub(r'(?<=<g) id="[^"]*"|font-family: [^;"]*;?|(?<=\n) +', "", body)
            opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
            return opening.format(draw.__doc__, width * 72, height * 72) + Markup(body)

        return svg

    return decorate


def frontier(ranked: Sequence[Standing]) -> Iterator[Standing]:
    """Those that nothing as cheap matches, cheapest first."""
    cost, best = cost_measure(ranked), -1.0
    for one in sorted(ranked, key=lambda one: (cost(one), -_f1(one))):
        if _f1(one) > best:
            best = _f1(one)
            yield one


@_chart(5.4, 3.5)
def cost_chart(axes: Axes, subject: Subject) -> None:
    """Test F1 against the cost of a decision, with the frontier."""
    ranked, in_dollars = subject.ranked, priced(subject.ranked)
    measure, edge = cost_measure(ranked), list(frontier(ranked))
    costs = {one.name: measure(one) * 1000 if in_dollars else max(measure(one), 1) for one in ranked}
    left, right = min(costs.values()) / 1.3, max(costs.values()) * 1.5
    steps = [*(costs[one.name] for one in edge), right], [*map(_f1, edge), _f1(edge[-1])]
    axes.step(*steps, where="post", color=BLUE, linewidth=1.2)
    for one, (x, side) in zip(subject.baselines, ((right, "right"), (left * 1.02, "left")), strict=True):
        axes.axhline(_f1(one), color=SOFT, linewidth=0.9, linestyle=(0, (4, 3)))
        axes.text(x, _f1(one), one.name, ha=side, va="bottom", fontsize=8)
    for place, one in reversed(list(enumerate(ranked, start=1))):
        assert one.test is not None
        colour = GREEN if place == 1 else BLUE if one in edge else SOFT
        point, layer = (costs[one.name], _f1(one)), 3 + 1 / place + (colour != SOFT)
        axes.vlines(point[0], *(one.test.intervals["f1"] or point[1:] * 2), color=colour, alpha=0.3, linewidth=1.2)
        axes.plot(*point, "o", color=colour, markersize=13 if place <= NUMBERED else 6, mec="white", zorder=layer)
        if place <= NUMBERED:
            axes.text(*point, str(place), color="white", fontsize=7, ha="center", va="center_baseline", zorder=layer)
    unit = "US dollars a thousand decisions" if in_dollars else "Tokens a decision"
    axes.set(xscale="log", xlim=(left, right), xlabel=f"{unit} (log scale)", ylabel="Test F1")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right / left > 6 else (1, 1.5, 2, 3, 4, 5, 7)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


@_chart(3.3, 2.9)
def precision_chart(axes: Axes, detail: Detail) -> None:
    """Precision against recall, with the chosen point."""
    curves = curves_of(detail.histogram)
    axes.plot(curves.recall, curves.precision, color=BLUE)
    chosen = detail.score.recall or 0, detail.score.precision
    axes.plot(*chosen, "o", color=GREEN, mec="white", ms=9)
    axes.annotate("chosen", chosen, (-4, -13), textcoords="offset points", ha="right", color=GREEN)
    _unit_square(axes, "Recall", "Precision")


@_chart(3.3, 2.9)
def threshold_chart(axes: Axes, detail: Detail) -> None:
    """F1 and the false-positive rate at each threshold, with the chosen one."""
    curves = curves_of(detail.histogram)
    axes.plot(curves.thresholds, curves.f1, color=BLUE, label="F1")
    axes.plot(curves.thresholds, curves.fpr, color=ORANGE, label="FPR")
    axes.vlines(detail.thresholds, 0, 1, color=GREEN, linewidth=1, linestyle="--", label="chosen")
    _unit_square(axes, "Threshold", "Rate")
    axes.legend(loc="best", handlelength=1.2)


@_chart(3.3, 2.9)
def reliability_chart(axes: Axes, detail: Detail) -> None:
    """The share of rows that are ACT against the probability that the program gave them."""
    stated, acted, share = reliability_of(detail.histogram)
    axes.plot([0, 1], [0, 1], color=SOFT, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.plot(stated, acted, color=BLUE, linewidth=1, alpha=0.4)
    axes.scatter(stated, acted, s=14 + 260 * share, color=BLUE, edgecolors="white", zorder=3, clip_on=False)
    _unit_square(axes, "P(ACT) given", "Share that are ACT")


def _unit_square(axes: Axes, across: str, up: str) -> None:
    ticks = {name: [0, 0.25, 0.5, 0.75, 1] for name in ("xticks", "yticks")}
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel=across, ylabel=up, **ticks)


def _f1(standing: Standing) -> float:
    return standing.test.f1 if standing.test else 0.0
