"""The report of a sweep or a program, as a page."""

import math
import re
from collections import Counter

from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.reporting import search
from ise_dspy.reporting.advice import advice_on
from ise_dspy.reporting.figures import RATES, VERDICTS, is_weighted
from ise_dspy.reporting.leaderboard import as_latex, as_markdown, cost_column
from ise_dspy.reporting.page import charts, cost_plot, curves
from ise_dspy.reporting.page.templating import render
from ise_dspy.reporting.speech import sections
from ise_dspy.reporting.subjects import Subject

MAX_CATEGORIES = 30
# What `sections` puts around a model's words: a number or a field's name before, and a weight or a score after.
_FRAMED = re.compile(
    r"(Decision: .*|\s*\d+\. |\s*[A-Z][\w ()]{0,40}: |)(.*?)( \((?:weight|score) [-\d.]+\)|)", re.DOTALL
)


def as_html(subject: Subject) -> str:
    scores = [one.test for one in (*subject.ranked, *subject.baselines) if one.test]
    lowest = min(((score.intervals["f1"] or (0, 0))[0] for score in scores), default=0)
    sizes = Counter({name: part.rows for score in scores[:1] for name, part in score.by_category.items()})
    errors = [error for detail in subject.details if detail.errors for error in detail.errors.shown]
    return render(
        "report",
        subject=subject,
        advice=advice_on(subject),
        scale_from=min(math.floor(lowest * 10) / 10, 0.9),
        categories=sorted(name for name, _ in sizes.most_common(MAX_CATEGORIES)),
        more_categories=max(len(sizes) - MAX_CATEGORIES, 0),
        weighted=any(map(is_weighted, scores)),
        filters={name: sorted({_traits(error)[name] for error in errors} - {""}) for name in _TRAITS},
        cost_column=cost_column(subject),
        copies={"Markdown": as_markdown(subject), "LaTeX": as_latex(subject)},
        rate_names=RATES,
        verdicts=VERDICTS,
        charts=charts,
        cost_plot=cost_plot,
        curves=curves,
        search=search,
        sections=sections,
        framed=_FRAMED.fullmatch,
        traits=_traits,
    )


_TRAITS = ("kind", "category", "decider")


def _traits(error: Outcome) -> dict[str, str]:
    """What the page can filter an error by."""
    kind = "miss" if error.row.act else "false alarm"
    if error.decision is None:
        kind, decider = "bad reply", ""
    elif error.screened:
        decider = "the screen"
    elif error.own_decision != error.decision:
        decider = "the threshold"
    else:
        decider = "the first look" if error.deliberated is False else "the model"
    return dict(zip(_TRAITS, (kind, error.row.category or "", decider), strict=True))
