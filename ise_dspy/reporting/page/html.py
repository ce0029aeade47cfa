"""Fill the page's templates. Everything is escaped, and the browser is told to run our one script and fetch nothing."""

import base64
import difflib
import functools
import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import jinja2
from markupsafe import Markup

from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.optimise.result import StageChange
from ise_dspy.reporting.figures import difference, dollars, figure
from ise_dspy.reporting.leaderboard import as_latex, as_markdown
from ise_dspy.reporting.page import charts
from ise_dspy.reporting.speech import sections
from ise_dspy.reporting.subjects import Subject
from ise_dspy.sweeps.standings import priced

MOST_CATEGORIES = 12
TEMPLATES = Path(__file__).parent / "templates"


def as_html(subject: Subject) -> str:
    style, script = ((TEMPLATES / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    scores = [one.test for one in (*subject.ranked, *subject.baselines) if one.test]
    lowest = min(((score.intervals["f1"] or (0, 0))[0] for score in scores), default=0)
    sizes = Counter({name: part.rows for score in scores[:1] for name, part in score.by_category.items()})
    return (
        _templates()
        .get_template("page.html")
        .render(
            subject=subject,
            style=Markup(style),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            scale_from=min(math.floor(lowest * 10) / 10, 0.9),
            categories=sorted(name for name, _ in sizes.most_common(MOST_CATEGORIES)),
            more_categories=max(len(sizes) - MOST_CATEGORIES, 0),
            priced=priced(subject.ranked),
            copies={"Markdown": as_markdown(subject), "LaTeX": as_latex(subject)},
            version=version("ise-dspy"),
        )
    )


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "difference": difference,
        "dollars": dollars,
        "p": _p,
        "n": "{:,.0f}".format,
    }
    environment.globals |= {"charts": charts, "sections": sections, "kind_of": _kind_of, "edits": _edits}
    return environment


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def _kind_of(error: Outcome) -> str:
    return "bad reply" if error.decision is None else "miss" if error.row.act else "false alarm"


def _edits(change: StageChange) -> Iterator[tuple[bool, str, str]]:
    """Stretches of an instruction: whether each was kept, and its text before and after."""
    before, after = (re.split(r"(?<=[.!?]\s)|(?<=[。\n])", text) for text in (change.before, change.after))
    matcher = difflib.SequenceMatcher(None, [part.strip() for part in before], [part.strip() for part in after])
    for kind, old, old_end, new, new_end in matcher.get_opcodes():
        yield kind == "equal", "".join(before[old:old_end]), "".join(after[new:new_end])
