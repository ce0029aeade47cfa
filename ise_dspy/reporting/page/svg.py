"""Matplotlib's drawing as inline SVG. Its text stays text, in the page's own font, and its colours follow the theme."""

import io
import re
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Matplotlib knows no CSS, so it draws with placeholder colours, which are then replaced by variables.
_COLOURS = {f"#00000{n}": name for n, name in enumerate(("ink", "soft", "rule", "blue", "green", "orange", "paper"), 1)}
INK, SOFT, RULE, BLUE, GREEN, ORANGE, PAPER = _COLOURS
CURSOR = "cursor"  # The gid of a line at 0, which the page slides along the x axis.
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
    "axes.titley": 1,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": RULE,
    "legend.frameon": False,
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in {"color": RULE, "labelcolor": SOFT}.items()},
}
_styling = threading.Lock()  # Matplotlib's style belongs to the process.


def chart(width: float, height: float) -> Callable[[Callable[[Axes, Any], None]], Callable[[Any], Markup]]:
    """Make a function that draws on axes into one that gives SVG. Its docstring is what a screen reader says.

    Up to four inches wide, its text can still be read on a phone.
    """

    def decorate(draw: Callable[[Axes, Any], None]) -> Callable[[Any], Markup]:
        @wraps(draw)
        def svg(about: Any) -> Markup:
            text = io.StringIO()
            with _styling, matplotlib.rc_context(_STYLE):
                figure = Figure((width, height), dpi=72)
                figure.subplots_adjust(0.62 / width, 0.5 / height, 1 - 0.22 / width, 1 - 0.12 / height)
                draw(axes := figure.subplots(), about)
                # With fixed places for the labels and the title, Matplotlib need not measure every tick for each.
                axes.xaxis.set_label_coords(0.5, -20 / axes.bbox.height)
                axes.yaxis.set_label_coords(-32 / axes.bbox.width, 0.5)
                figure.savefig(text, format="svg", transparent=True)
            unit = axes.bbox.width / (axes.get_xlim()[1] - axes.get_xlim()[0])
            body = text.getvalue().partition("</metadata>")[2]
            body = body.replace(f'id="{CURSOR}"', f'class="{CURSOR}" style="--unit: {unit:.2f}px"')
            # Several charts share a page, so the ids that only number their parts would clash.
            body = re.sub(r'(?<=<g) id="[^"]*"|font-family: [^;"]*;?|(?<=\n) +', "", body)
            body = re.sub("|".join(_COLOURS), lambda found: f"var(--{_COLOURS[found[0]]})", body)
            opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
            return opening.format(draw.__doc__, width * 72, height * 72) + Markup(body)

        return svg

    return decorate
