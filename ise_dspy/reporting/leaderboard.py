"""The leaderboard for a terminal, Markdown and LaTeX. In each, a name stays text."""

import re
from pathlib import Path

from ise_dspy.models.meter import Usage
from ise_dspy.reporting.console import heading, say, show_notes, show_table
from ise_dspy.reporting.figures import difference, dollars, figure, usage_line
from ise_dspy.reporting.subjects import Subject
from ise_dspy.sweeps.findings import Findings
from ise_dspy.sweeps.standings import Standing, priced

_WORDS = 2  # The columns that hold words; the rest hold figures.
_RATES = ("f1", "precision", "recall", "fpr")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def show_sweep(subject: Subject, usage: Usage, page: Path) -> None:
    if subject.ranked:
        heading(f"{subject.title}: {', '.join(subject.facts)}")
        headers, *rows = _table(subject)
        show_table(headers, rows, words=_WORDS, bold=subject.ranked[0].name)
    for findings in subject.findings:
        _show_findings(findings)
    say()
    say(usage_line(usage))
    say()
    say(subject.advice[0], "bold")
    for sentence in [*subject.advice[1:], f"The report is {page}."]:
        say(sentence)
    show_notes(subject.warnings, subject.notices)


def as_markdown(subject: Subject) -> str:
    headers, *rows = ([re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text) for text in row] for row in _table(subject))
    rule = [":--"] * _WORDS + ["--:"] * (len(headers) - _WORDS)
    return "".join(f"| {' | '.join(row)} |\n" for row in (headers, rule, *rows))


def as_latex(subject: Subject) -> str:
    """A `tabular` with the rules of the booktabs package."""
    table = _table(subject)
    head, *rows = (" & ".join(text.translate(str.maketrans(_LATEX)) for text in row) + r" \\" for row in table)
    columns = "l" * _WORDS + "r" * (len(table[0]) - _WORDS)
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        head,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _table(subject: Subject) -> list[list[str]]:
    in_dollars = priced(subject.ranked)

    def line(one: Standing) -> list[str]:
        assert one.test is not None
        test, spent = one.test, one.test.per_decision
        return [
            " ".join(one.name.split()),
            subject.remark(one),
            figure(one.development_f1),
            figure(test.f1, test.intervals["f1"]),
            *(figure(getattr(test, rate)) for rate in _RATES[1:]),
            f"{test.bad_replies:,}",
            f"{spent.calls:.1f}",
            dollars(spent.cost) if in_dollars else f"{spent.input_tokens + spent.output_tokens:,.0f}",
        ]

    headers = ["", "", "Dev F1", "Test F1 [95%]", "Precision", "Recall", "FPR", "Bad", "Calls"]
    return [[*headers, "Cost" if in_dollars else "Tokens"], *map(line, [*subject.ranked, *subject.baselines])]


def _show_findings(findings: Findings) -> None:
    rows = [
        [
            one.claim.title,
            f"{one.claim.better} > {one.claim.than}",
            *(
                (found.verdict, difference(found.gain), f"{found.p_holm:.3f}")
                if (found := one.all_rows)
                else ["not tested"]
            ),
        ]
        for one in findings.comparisons
    ]
    if rows:
        heading(f"Untuned decisions of {findings.model}, seed {', '.join(map(str, findings.seeds))}")
        show_table(["Claim", "", "On this data", "ΔF1", "Holm p"], rows, words=3)
    for remark in dict.fromkeys(one.remark for one in findings.comparisons if one.remark):
        say(remark, "italic")
