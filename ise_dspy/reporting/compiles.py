"""Show a compile's result, or its estimate, in a terminal."""

from pathlib import Path

from ise_dspy.optimise.estimate import Estimate
from ise_dspy.optimise.result import Result, StageChange
from ise_dspy.reporting.advice import advice_on
from ise_dspy.reporting.console import heading, indented, one_stream, plain, say, show_notes, show_records, show_table
from ise_dspy.reporting.figures import RATES, RATES_EXPLAINED, dollars, figure, rates_of, shortened, usage_line
from ise_dspy.reporting.scores import show_details
from ise_dspy.reporting.search import edits, effect_line, finalist_table, search_line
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
    if verbose:
        _show_methods(subject)
        show_details(result.test["compiled"], ", compiled")
    say()
    if result.optimiser != "none":
        _show_search(result, verbose)
    say(usage_line(result.usage))
    say(f"Saved to {path}: {subject.title}, {', '.join(subject.facts)}.{'' if verbose else MORE}")
    # Every warning but the cautions was printed to standard error as it arose.
    seen = set(result.warnings) - set(result.cautions) if one_stream() else set()
    show_notes([warning for warning in subject.warnings if warning not in seen], subject.notices)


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
    rows = []
    for one in (*subject.ranked, *subject.baselines):
        assert one.test is not None
        remark = "breaks the goal" if one.breaks else ""
        rows.append([one.name, remark, figure(one.development_f1), *rates_of(one.test), one.test.bad_replies])
    show_table(["", "", "Dev F1", *RATES.values(), "Bad"], rows, words=2, bold="compiled")
    say()
    say(RATES_EXPLAINED)
    say("Dev F1 is on the development rows, which choose. Bad replies held no verdict, and score as wrong.")
    if (band := subject.details[0].stored.band) and band[0] < band[1]:
        say(f"It deliberates when the first look gives {band[0]:.3f} to {band[1]:.3f}.")


def _show_search(result: Result, verbose: bool) -> None:
    say(search_line(result.search))
    if verbose and result.finalists:
        show_records(finalist_table(result), words=2)
        for change in () if result.guide else result.changes:
            _show_change(change)
        say()
    for one in () if verbose else result.finalists[1:]:
        if one.lost_because:
            say(f"{one.title.capitalize()} lost, because {one.lost_because}.")
    _show_effect(result)


def _show_effect(result: Result) -> None:
    if not (effect := result.effect):
        return
    if result.guide:
        heading("The guide that won")
        indented(plain(result.guide))
        say()
    say(effect_line(effect))
    for verb, examples in (("Mended", effect.mended_examples), ("Broke", effect.broken_examples)):
        for example in examples:
            indented(plain(f"{verb} ({example.label}): {shortened(example.scenario, EXAMPLE_WIDTH)}"))
    say()


def _show_change(change: StageChange) -> None:
    if change.demos:
        say(f"Demos of `{change.stage}`: rows {', '.join(f'{demo.id} ({demo.label})' for demo in change.demos)}.")
    if change.before != change.after:
        say(f"Instructions of `{change.stage}`:")
    for kept, old, new in edits(change):
        for sign, text, colour in () if kept else (("-", old, "red"), ("+", new, "green")):
            if text.strip():
                indented(plain(f"{sign} {text.strip()}", colour))
