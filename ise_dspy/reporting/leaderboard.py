"""The leaderboard for a terminal, Markdown and LaTeX. Names are escaped for each."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ise_dspy.reporting.compiles import MORE, show_advice
from ise_dspy.reporting.console import heading, say, show_notes, show_table
from ise_dspy.reporting.figures import VERDICTS, dollars, figure, p_value, plural, usage_line
from ise_dspy.reporting.subjects import Subject
from ise_dspy.sweeps.findings import Findings
from ise_dspy.sweeps.standings import Standing, cost_measure, priced

BRIEF_CELLS, BRIEF_WARNINGS = 5, 3
_WORDS = 2  # The columns that hold words; the rest hold figures.
_ONLY_IN_FULL = ("Dev F1", "Precision", "Untuned F1", "Untuned FPR", "Bad")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def show_sweep(subject: Subject, page: Path, *, verbose: bool) -> None:
    assert subject.sweep is not None
    show_advice(subject)
    if subject.ranked:
        cells = subject.ranked if verbose else subject.ranked[:BRIEF_CELLS]
        some = f". The best {len(cells)} of {len(subject.ranked):,} cells" if len(cells) < len(subject.ranked) else ""
        heading(f"{subject.title}: {', '.join(subject.facts)}{some}")
        headers, *rows = _table(subject, cells, without=() if verbose else _ONLY_IN_FULL)
        show_table(headers, rows, words=_WORDS, bold=subject.ranked[0].name)
    for findings in subject.findings if verbose else ():
        _show_findings(findings)
    say()
    say(usage_line(subject.sweep.usage))
    say(f"The report is {page}.{'' if verbose else MORE}")
    warnings = subject.warnings if verbose else subject.warnings[:BRIEF_WARNINGS]
    more = len(subject.warnings) - len(warnings)
    rest = [f"The report has {plural(more, 'more warning')}."] if more else []
    show_notes(warnings, rest + subject.notices)


def as_markdown(subject: Subject) -> str:
    table = _table(subject, subject.ranked)
    headers, *rows = ([re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text) for text in row] for row in table)
    rule = [":--"] * _WORDS + ["--:"] * (len(headers) - _WORDS)
    return "".join(f"| {' | '.join(row)} |\n" for row in (headers, rule, *rows))


def as_latex(subject: Subject) -> str:
    """A `tabular` with the rules of the booktabs package."""
    table = _table(subject, subject.ranked)
    head, *rows = (" & ".join(text.translate(str.maketrans(_LATEX)) for text in row) + r" \\" for row in table)
    columns = "l" * _WORDS + "r" * (len(table[0]) - _WORDS)
    body = "\n".join([r"\toprule", head, r"\midrule", *rows, r"\bottomrule"])
    return f"\\begin{{tabular}}{{{columns}}}\n{body}\n\\end{{tabular}}\n"


def cost_column(subject: Subject) -> tuple[str, Callable[[Standing], float], Callable[[float], str]]:
    """The report's unit of cost: its heading, a function that gives a line's cost, and one that formats it."""
    measure = cost_measure(subject.ranked)
    if priced(subject.ranked):
        return "Cost of 1,000", lambda one: 1000 * measure(one), dollars
    return "Tokens", measure, "{:,.0f}".format


def _table(subject: Subject, cells: Sequence[Standing], without: Sequence[str] = ()) -> list[list[str]]:
    unit, cost, written = cost_column(subject)

    def line(one: Standing) -> dict[str, str]:
        assert one.test is not None
        test, untuned = one.test, {"Untuned F1": figure(one.untuned_f1), "Untuned FPR": figure(one.untuned_fpr)}
        return {
            "Program": " ".join(one.name.split()),
            "": ", ".join(subject.remarks(one)),
            "Dev F1": figure(one.development_f1),
            "Test F1 [95%]": figure(test.f1, test.intervals["f1"]),
            "Precision": figure(test.precision),
            "Recall": figure(test.recall),
            "FPR": figure(test.fpr),
            **(untuned if subject.sweep else {}),
            "Bad": f"{test.bad_replies:,}",
            "Calls": f"{test.per_decision.calls:.2f}",
            unit: written(cost(one)),
        }

    lines = [*map(line, [*cells, *subject.baselines])]
    headers = [name for name in (lines[0] if lines else ("Program", "")) if name not in without]
    return [headers, *([one[name] for name in headers] for one in lines)]


def _show_findings(findings: Findings) -> None:
    rows = []
    for one in findings.comparisons:
        outcome = ["not tested"]
        if found := one.all_rows:
            outcome = [VERDICTS[found.verdict], f"{found.gain.delta_f1:+.3f}", p_value(found.p_holm)]
        rows.append([one.claim.title, f"{one.claim.better} > {one.claim.than}", *outcome])
    if rows:
        heading(f"Untuned decisions of {findings.model}, seed {', '.join(map(str, findings.seeds))}")
        show_table(["Claim", "", "On this data", "ΔF1", "Corrected p"], rows, words=3)
    for remark in dict.fromkeys(one.remark for one in findings.comparisons if one.remark):
        say(remark, "italic")
