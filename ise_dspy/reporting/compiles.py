"""Show a compile's result, or its estimate, in a terminal."""

import difflib
import re
from pathlib import Path

from ise_dspy.optimise.estimate import Estimate
from ise_dspy.optimise.result import Result, StageChange
from ise_dspy.reporting.console import heading, indented, plain, say, show_notes, show_table
from ise_dspy.reporting.figures import difference, dollars, figure, usage_line, verdict_on
from ise_dspy.reporting.scores import show_details, show_rates

HIDDEN_STATE = (
    "The readout reads the model's hidden state over its input, so the generated words barely affect the verdict. "
    "That proves the pipeline and makes a cheap gate. It says nothing about which variant deliberates best."
)


def show_compile(result: Result, path: Path) -> None:
    say()
    say(f"{result.variant} on {result.model}, compiled with --optimiser {result.optimiser}", "bold")
    _show_search(result)
    compiled = result.test["compiled"]
    heading(f"{compiled.rows:,} test rows of {result.data}, with 95% intervals")
    show_rates(result.test, bold="compiled")
    say()
    rows = [
        [name, figure(f1), difference(result.gains[name]) if name in result.gains else ""]
        for name, f1 in result.development_f1.items()
    ]
    show_table(
        ["", "Development F1, out of fold", "Test ΔF1 of compiled over it"], rows, bold=result.strongest_baseline
    )
    show_details(compiled, ", compiled")
    say(usage_line(result.usage))
    say()
    rival = result.strongest_baseline
    say(verdict_on(result.gains[rival], f"{rival}, the strongest on the development rows,"), "bold")
    if rival == "calibrated" and result.finalists[0].chosen and not result.screen:
        rival = max(("always-act", "tfidf", "untuned"), key=result.development_f1.__getitem__)
        say(f"The incoming prompt was kept, so those two are one program. {verdict_on(result.gains[rival], rival)}")
    goal = f" under {result.goal}" if result.goal else ""
    say(f"Saved to {path}. It acts when P(ACT) is at least {result.threshold:.3f}{goal}{_band(result)}.")
    for advice in result.advice:
        say(advice)
    show_notes(result.warnings, [HIDDEN_STATE] * result.reads_hidden_state + result.notices)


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


def _show_search(result: Result) -> None:
    if result.optimiser == "none":
        return
    search = result.search
    heading(
        f"Mistakes found: {search.mistakes_found:,}. Shown to the teacher: {search.mistakes_shown:,}. "
        f"Candidates tried: {search.tried:,}. The search ended because {search.ended}."
    )
    rows = [
        [
            one.name,
            "chosen" if one.chosen else "" if one.meets_goal else "misses the goal",
            figure(one.f1),
            f"{one.rows:,}",
            f"{one.tokens:,.0f}",
        ]
        for one in result.finalists
    ]
    show_table(["Finalist", "", "F1", "Rows not tuned on", "Tokens a decision"], rows, words=2)
    for change in result.changes:
        _show_change(change)


def _show_change(change: StageChange) -> None:
    if change.demos:
        say(f"Demos of `{change.stage}`: rows {', '.join(f'{demo.id} ({demo.label})' for demo in change.demos)}.")
    if change.before != change.after:
        say(f"Instructions of `{change.stage}`:")
        before, after = (re.split(r"(?<=[.!?])\s+|(?<=。)|\n+", text) for text in (change.before, change.after))
        for line in difflib.ndiff(before, after):
            if line[0] in "+-" and line[1:].strip():
                indented(plain(line, "green" if line[0] == "+" else "red"))


def _band(result: Result) -> str:
    if result.band is None:
        return ""
    low, high = result.band
    if low == high:
        return ", and never deliberates: the first look did as well alone"
    return f", and deliberates when the first look gives {low:.3f} to {high:.3f}"
