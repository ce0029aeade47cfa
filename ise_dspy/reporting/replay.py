"""Show a replay in a terminal."""

from collections import Counter

from ise_dspy.evaluation.timeline import Replay, Totals
from ise_dspy.reporting.console import say, show_notes, show_table
from ise_dspy.reporting.figures import dollars, figure
from ise_dspy.reporting.monitor import DAYS_SHOWN, counted


def show_replay(result: Replay) -> None:
    wanted = result.acts + sum(result.held.values())
    say(f"{result.events:,} events of {result.users:,} users, of which the program would tell {wanted:,}", "bold")
    say(
        f"Interruptions: {result.interruptions:,}, or {result.per_user_day:.1f} per user per day. "
        f"The most for one user in a day: {result.most_in_a_day:,}."
    )
    say(f"Urgent events that passed a hold: {result.urgent_passed:,}.")
    labelled = any(event.label for event in result.timeline)
    if result.held:
        say()
        _show_holds(result, labelled)
    say()
    _show_days(result, labelled)
    say()
    if len(result.days) > DAYS_SHOWN:
        say(f"These are the last {DAYS_SHOWN} of {len(result.days):,} days. --json has them all, and every event.")
    say(f"Calls sent: {result.calls:,}. Cost: {dollars(result.cost)}. Second questions: {result.second_questions:,}.")
    if result.faults:
        say(f"Faults: {counted(result.faults)}.")
    show_notes(result.warnings, result.notices)


def _show_holds(result: Replay, labelled: bool) -> None:
    columns = {"told_later": "Told later", "waiting": "Still waiting", "expired": "Expired", "dropped": "Dropped"}
    fates = Counter[tuple[str | None, str]]((event.held, event.fate) for event in result.timeline)
    wanted = (event for event in result.timeline if event.label == "ACT" and not event.is_duplicate)
    lost = Counter[str | None](event.held for event in wanted if event.fate in ("expired", "dropped"))
    rows = []
    for hold, stopped in result.held.items():
        counts = [stopped, *(fates[hold, fate] for fate in columns), *([lost[hold]] if labelled else [])]
        rows.append([hold, *(f"{count:,}" for count in counts)])
    show_table(["Hold", "Stopped", *columns.values(), *(["Lost, labelled ACT"] if labelled else [])], rows)


def _show_days(result: Replay, labelled: bool) -> None:
    def row(name: object, part: Totals) -> list[object]:
        counts = part.events, part.acts, sum(part.held.values()), part.urgent_passed, part.interruptions
        rates = [figure(part.precision), figure(part.recall)] if labelled else []
        return [name, *(f"{count:,}" for count in counts), *rates]

    headers = ["Day", "Events", "Told at once", "Held", "Urgent", "Interruptions"]
    rows = [*(row(day.day, day) for day in result.days[-DAYS_SHOWN:]), row("all", result)]
    show_table([*headers, *(["Precision", "Recall"] if labelled else [])], rows, bold="all")
