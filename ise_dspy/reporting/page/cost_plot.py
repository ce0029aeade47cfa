"""Test F1 against cost, with a label of its own on every dot."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from ise_dspy.reporting.leaderboard import cost_column
from ise_dspy.reporting.page.svg import BLUE, GREEN, INK, PAPER, SOFT, chart
from ise_dspy.reporting.subjects import Subject
from ise_dspy.stats.rates import Floats
from ise_dspy.sweeps.standings import Standing, cost_measure, priced

LINEAR_RANGE = 30  # Costs that differ by more than this many times get a log scale.
MAX_DOTS = 20  # Of the best cells. Those on the frontier are drawn too.
LETTER, LINE, DOT = 7, 13, 10  # In points: the room for a label's character, for its height, and for a dot.


def frontier(standings: Sequence[Standing]) -> Iterator[Standing]:
    """The Pareto frontier of F1 against cost, cheapest first."""
    cost, best = cost_measure(standings), -1.0
    for one in sorted(standings, key=lambda one: (cost(one), -one.f1)):
        if one.f1 > best:
            best = one.f1
            yield one


def dots(subject: Subject) -> tuple[dict[str, Standing], list[Standing]]:
    """What is drawn, by its label, and the frontier. A cell's label is its place, and a baseline's is its initial."""
    edge = list(frontier([*subject.baselines, *subject.ranked]))
    cells = {str(place): one for place, one in enumerate(subject.ranked, 1) if place <= MAX_DOTS or one in edge}
    return cells | {one.name[0].upper(): one for one in subject.baselines}, edge


@chart(4, 3.3)
def cost_chart(axes: Axes, subject: Subject) -> None:
    """Test F1 against cost, with the frontier."""
    (drawn, edge), (_, cost, _) = dots(subject), cost_column(subject)
    paid = [cost(one) for one in drawn.values() if cost(one)] or [1.0]
    logarithmic = max(paid) / min(paid) > LINEAR_RANGE
    right = max(paid) * (2.5 if logarithmic else 1.2)
    if logarithmic:
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(min(paid))), linscale=0.5)
    axes.step([*map(cost, edge), right], [one.f1 for one in (*edge, edge[-1])], where="post", color=BLUE, linewidth=1.2)
    for one in reversed(drawn.values()):
        assert one.test is not None
        colour = GREEN if "recommended" in subject.remarks(one) else BLUE if one in edge else SOFT
        axes.vlines(cost(one), *(one.test.intervals["f1"] or [one.f1] * 2), color=colour, alpha=0.2, linewidth=1.2)
        axes.plot(cost(one), one.f1, "o", color=colour, markersize=6, mec=PAPER, mew=0.5, zorder=4, clip_on=False)
    unit = "US dollars for 1,000 decisions" if priced(subject.ranked) else "Tokens a decision"
    axes.margins(y=0.1)
    axes.set(xlim=(0, right), xlabel=f"{unit} (log scale)" if logarithmic else unit, ylabel="Test F1")
    axes.set_ylim(max(axes.get_ylim()[0], -0.08), min(axes.get_ylim()[1], 1.04))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    if not logarithmic:
        axes.locator_params(nbins=5)
    _label(axes, {label: (cost(one), one.f1) for label, one in drawn.items()})


def _label(axes: Axes, points: dict[str, tuple[float, float]]) -> None:
    """Put each label in the nearest place that covers no dot or label, with a line to its dot that crosses few."""
    box, spots = axes.bbox, axes.transData.transform(list(points.values()))
    grid = np.mgrid[box.x0 + 10 : box.x1 - 5 : 3, box.y0 + 8 : box.y1 - 4 : 3].reshape(2, -1).T
    taken = [(spot, np.array([DOT, DOT])) for spot in spots]

    def overlaps(places: Floats, size: Floats | int) -> Floats:
        return np.sum([(abs(places - centre) < (size + room) / 2).all(axis=-1) for centre, room in taken], axis=0)

    for (label, point), spot in zip(points.items(), spots, strict=True):
        size, distance = np.array([LETTER * len(label) + 4, LINE]), np.hypot(*(grid - spot).T)
        free = np.where((overlaps(grid, size) > 0) | (distance < 14), np.inf, distance).argsort()[:300]
        along = spot + np.linspace(0.3, 0.8, 4)[:, None, None] * (grid[free] - spot)
        place = grid[free[(distance[free] + LINE * overlaps(along, 0).sum(axis=0)).argmin()]]
        taken.append((place, size))
        line = {"arrowstyle": "-", "color": INK, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 0}
        text = {"textcoords": "offset points", "ha": "center", "va": "center", "color": INK, "weight": "bold"}
        axes.annotate(label, point, place - spot, arrowprops=line, bbox={"pad": 0, "alpha": 0}, **text)  # type: ignore[arg-type]
