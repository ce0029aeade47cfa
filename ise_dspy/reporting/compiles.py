"""Show a compile's result, or its estimate, in a terminal."""

import difflib
import re
from pathlib import Path

from ise_dspy.optimise.estimate import Estimate
from ise_dspy.optimise.result import Result, SearchSummary, StageChange
from ise_dspy.reporting.advice import advice_on
from ise_dspy.reporting.console import heading, indented, plain, say, show_notes, show_table
from ise_dspy.reporting.figures import RATES, dollars, figure, usage_line
from ise_dspy.reporting.scores import show_details
from ise_dspy.reporting.subjects import Subject

EXAMPLE_WIDTH = 160
MORE = " Add --verbose for the full tables."


def show_advice(subject: Subject) -> None:
    headline, *sentences = advice_on(subject).sentences
    say()
    say(headline, "bold")
    for sentence in sentences:
        say(f"- {sentence}")


def show_compile(subject: Subject, result: Result, path: Path, *, verbose: bool) -> None:
    show_advice(subject)
    for advice in [*([result.recompile] if result.recompile else []), *result.advice]:
        say(f"- {advice}")
    if verbose:
        _show_methods(subject)
        show_details(result.test["compiled"], ", compiled")
    say()
    if result.optimiser != "none":
        say(_search_line(result.search))
        (_show_finalists if verbose else _show_losers)(result)
        _show_effect(result)
    say(usage_line(result.usage))
    say(f"Saved to {path}: {subject.title}, {', '.join(subject.facts)}.{'' if verbose else MORE}")
    show_notes(subject.warnings, subject.notices)


def show_estimate(estimate: Estimate) -> None:
    rows = [
        ["Calls", f"{estimate.expected_calls:,}", f"{estimate.max_calls:,}"],
        ["Tokens in", f"{estimate.expected_input_tokens:,}", f"{estimate.max_input_tokens:,}"],
        ["Tokens out", f"{estimate.expected_output_tokens:,}", f"{estimate.max_output_tokens:,}"],
        ["Cost", dollars(estimate.expected_cost), dollars(estimate.max_cost)],
    ]
    show_table(["Dry run", "Expected", "At most"], rows)
    say()
    say("No call was made. The figures assume an empty cache, and no retries after faults.")
    if estimate.expected_cost is None:
        say("For a cost, give the price in US dollars per million tokens, such as --price 0.4,1.2.")
        say("A teacher or a gate model has its own, in --teacher-price or --gate-price.")


def _show_methods(subject: Subject) -> None:
    heading("On the test rows, with 95% intervals")
    rows = [
        [
            one.name,
            "breaks the goal" * bool(one.breaks),
            figure(one.development_f1),
            *(figure(getattr(test, rate), test.intervals[rate]) for rate in RATES),
            test.bad_replies,
        ]
        for one in (*subject.ranked, *subject.baselines)
        if (test := one.test)
    ]
    show_table(["", "", "Dev F1", *RATES.values(), "Bad"], rows, words=2, bold="compiled")
    say()
    say("Recall is the share of needs that it meets. FPR is the share of the other events on which it interrupts.")
    say("Dev F1 is on the development rows, which choose. Bad replies held no verdict, and score as wrong.")
    if band := subject.details[0].stored.band:
        say(f"It deliberates when the first look gives {band[0]:.3f} to {band[1]:.3f}." * (band[0] < band[1]))


def _search_line(search: SearchSummary) -> str:
    counts = {"Rows that the teacher read": search.rows_read, "Known mistakes among them": search.mistakes_shown}
    known = "".join(f"{name}: {count:,}. " for name, count in counts.items() if count is not None)
    return f"{known}Candidates tried: {search.tried:,}. The search ended because {search.ended}."


def _show_finalists(result: Result) -> None:
    rows = [
        [
            one.name if place else "starting prompt",
            "chosen" if one.chosen else one.lost_because or "",
            figure(one.f1),
            f"{one.rows:,}",
            f"{one.tokens:,.0f}",
        ]
        for place, one in enumerate(result.finalists)
    ]
    show_table(["Finalist", "", "F1", "Rows not tuned on", "Tokens a decision"], rows, words=2)
    for change in () if result.guide else result.changes:
        _show_change(change)
    say()


def _show_losers(result: Result) -> None:
    for one in result.finalists[1:]:
        if one.lost_because:
            say(f"{one.title.capitalize()} lost, because {one.lost_because}.")


def _show_effect(result: Result) -> None:
    if not (effect := result.effect):
        return
    if result.guide:
        heading("The guide that won")
        indented(plain(result.guide))
        say()
    counts = f"mended {effect.mended:,} and broke {effect.broke:,}"
    say(f"Of {effect.rows:,} development rows that the search never saw, the new prompt {counts}.")
    for verb, examples in (("Mended", effect.mended_examples), ("Broke", effect.broken_examples)):
        for example in examples:
            text = " ".join(example.scenario.split())
            indented(
                plain(f"{verb} ({example.label}): {text if len(text) <= EXAMPLE_WIDTH else text[:EXAMPLE_WIDTH] + '…'}")
            )
    say()


def _show_change(change: StageChange) -> None:
    if change.demos:
        say(f"Demos of `{change.stage}`: rows {', '.join(f'{demo.id} ({demo.label})' for demo in change.demos)}.")
    if change.before != change.after:
        say(f"Instructions of `{change.stage}`:")
        before, after = (re.split(r"(?<=[.!?])\s+|(?<=。)|\n+", text) for text in (change.before, change.after))
        for line in difflib.ndiff(before, after):
            if line[0] in "+-" and line[1:].strip():
                indented(plain(line, "green" if line[0] == "+" else "red"))
