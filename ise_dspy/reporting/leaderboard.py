"""The leaderboard for a terminal, a spreadsheet, Markdown and LaTeX. In each, a name stays text."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from ise_dspy.models.meter import Usage
from ise_dspy.reporting.console import heading, say, show_notes, show_table
from ise_dspy.reporting.figures import difference, dollars, figure, usage_line
from ise_dspy.reporting.subjects import Subject
from ise_dspy.sweeps.findings import Findings
from ise_dspy.sweeps.standings import Standing, Standings, priced

_WORDS = 2  # The columns that hold words; the rest hold figures.
_NAMING = ("name", "model", "variant", "optimiser", "seed", "status")
_COUNTS = ("rows", "tp", "fp", "fn", "tn", "bad_replies")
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


def as_csv(standings: Standings) -> str:
    """A line a cell. The byte order mark is how Excel knows that it is UTF-8."""
    records = [_record(cell, standings) for cell in standings.cells]
    text = io.StringIO()
    fullest = max(records, key=len)  # A failed cell has no scores.
    writer = csv.DictWriter(text, list(fullest))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in record.items()} for record in records)
    return "\ufeff" + text.getvalue()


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


def _record(cell: Any, standings: Standings) -> dict[str, Any]:
    record = {name: getattr(cell, name) for name in _NAMING}
    if test := cell.test:
        record |= {"recommended": cell.name == standings.recommended, "tied": cell.tied}
        record |= {"development_f1": cell.development_f1, "untuned_f1": cell.untuned_f1}
        for rate in _RATES:
            low, high = test.intervals[rate] or (None, None)
            record |= {rate: getattr(test, rate), f"{rate}_low": low, f"{rate}_high": high}
        record |= {name: getattr(test, name) for name in _COUNTS} | dict(test.per_decision)
        record |= {f"latency_{name}": getattr(test.latency, name, None) for name in ("median", "p95")}
    return record | {"folder": cell.folder, "error": cell.error}


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@＝＋－＠]", value) else value
