"""Fill the page's templates. Everything is escaped, and the browser is told to run our one script and fetch nothing."""

import base64
import difflib
import functools
import hashlib
import math
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.optimise.result import StageChange
from ise_dspy.reporting.advice import advice_on
from ise_dspy.reporting.figures import RATES, difference, figure, p_value
from ise_dspy.reporting.leaderboard import as_latex, as_markdown, cost_column
from ise_dspy.reporting.page import charts
from ise_dspy.reporting.page.curves import choices_of, curves_of
from ise_dspy.reporting.speech import sections
from ise_dspy.reporting.subjects import Subject

MOST_CATEGORIES = 30
TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = {"ja": "[\\u3040-\\u30ff]", "ko": "[\\uac00-\\ud7af]", "zh": "[\\u3400-\\u9fff]"}
# What `sections` puts around a model's words: a number or a field's name before, and a weight or a score after.
_FRAMED = re.compile(
    r"(Decision: .*|\s*\d+\. |\s*[A-Z][\w ()]{0,40}: |)(.*?)( \((?:weight|score) [-\d.]+\)|)", re.DOTALL
)


def as_html(subject: Subject) -> str:
    style, script = ((TEMPLATES / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    scores = [one.test for one in (*subject.ranked, *subject.baselines) if one.test]
    lowest = min(((score.intervals["f1"] or (0, 0))[0] for score in scores), default=0)
    sizes = Counter({name: part.rows for score in scores[:1] for name, part in score.by_category.items()})
    errors = [error for detail in subject.details if detail.errors for error in detail.errors.surest]
    return (
        _templates()
        .get_template("page.html")
        .render(
            subject=subject,
            advice=advice_on(subject),
            style=Markup(style),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            scale_from=min(math.floor(lowest * 10) / 10, 0.9),
            categories=sorted(name for name, _ in sizes.most_common(MOST_CATEGORIES)),
            more_categories=max(len(sizes) - MOST_CATEGORIES, 0),
            offered=sorted({error.row.category for error in errors if error.row.category} | sizes.keys()),
            cost_column=cost_column(subject),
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
        "p": p_value,
        "lang": _lang,
        "marked": _marked,
        "spoken": _spoken,
        "quote": lambda path: shlex.quote(str(path)),
        "n": "{:,.0f}".format,
    }
    environment.globals |= {"charts": charts, "sections": sections, "kind_of": _kind_of, "edits": _edits}
    environment.globals |= {"choices_of": choices_of, "curves_of": curves_of, "rate_names": RATES}
    return environment


def _lang(text: str) -> Markup:
    """The attribute for text in a Chinese, Japanese or Korean script, which picks its font and its voice."""
    language = next((name for name, script in _SCRIPTS.items() if re.search(script, text)), None)
    return Markup(f' lang="{language}"' if language else "")


def _marked(sentence: str) -> Markup:
    """One of our sentences, in which a user's name for something may be in such a script."""
    runs = f"(?:{'|'.join(_SCRIPTS.values())})+"
    return Markup(re.sub(runs, lambda run: f"<span{_lang(run[0])}>{run[0]}</span>", escape(sentence)))


def _spoken(line: str) -> tuple[str, ...]:
    """A line of reasoning as what comes before the model's words, the words, and what comes after."""
    found = _FRAMED.fullmatch(line)
    assert found is not None
    return found.groups()


def _kind_of(error: Outcome) -> str:
    return "bad reply" if error.decision is None else "miss" if error.row.act else "false alarm"


def _edits(change: StageChange) -> Iterator[tuple[bool, str, str]]:
    """Stretches of an instruction: whether each was kept, and its text before and after."""
    before, after = (re.split(r"(?<=[.!?]\s)|(?<=[。\n])", text) for text in (change.before, change.after))
    matcher = difflib.SequenceMatcher(None, [part.strip() for part in before], [part.strip() for part in after])
    for kind, old, old_end, new, new_end in matcher.get_opcodes():
        yield kind == "equal", "".join(before[old:old_end]), "".join(after[new:new_end])
