"""A replay's summary and tables, which its page shows too."""

from collections import Counter

from ise_dspy.evaluation.timeline import Replay, ReplayedEvent, Totals
from ise_dspy.reporting.console import say, show_notes, show_records
from ise_dspy.reporting.figures import dollars, figure, plural
from ise_dspy.reporting.monitor import DAYS_SHOWN, counted

EVENTS_SHOWN = 30
_OUTCOMES = {"told_later": "Told later", "waiting": "Still waiting", "expired": "Expired", "dropped": "Dropped"}


def show_replay(result: Replay) -> None:
    for place, sentence in enumerate(summary(result)):
        say(sentence, "" if place else "bold")
    if result.events <= EVENTS_SHOWN:
        say()
        show_records([*map(_event_row, result.timeline)], words=4)
    if result.held:
        say()
        show_records(hold_table(result), words=2)
    say()
    show_records(day_table(result)[-DAYS_SHOWN - 1 :], bold="all")
    say()
    if len(result.days) > DAYS_SHOWN:
        say(f"These are the last {DAYS_SHOWN} of {len(result.days):,} days. --json has them all, and every event.")
    say(f"Calls sent: {result.calls:,}. Cost: {dollars(result.cost)}. Second questions: {result.second_questions:,}.")
    if result.faults:
        say(f"Faults: {counted(result.faults)}.")
    show_notes(result.warnings, result.notices)


def summary(result: Replay) -> list[str]:
    events = f"{plural(result.events, 'event')} of {plural(result.users, 'user')}"
    return [
        f"{events}, of which the program would tell {result.wanted:,}",
        f"Interruptions: {result.interruptions:,}, or {result.per_user_day:.1f} per user per day. "
        f"The most for one user in a day: {result.most_in_a_day:,}.",
        f"Urgent events that passed a hold: {result.urgent_passed:,}.",
    ]


def _event_row(event: ReplayedEvent) -> dict[str, str]:
    fate = f"told at {event.told_at:%H:%M}" if event.fate == "told_later" else event.fate
    why = f" ({event.held})" if event.held else f" (urgent, past {event.passed})" if event.passed else ""
    scenario = " ".join(event.scenario.split())[:200]
    return {"Time": f"{event.time:%a %H:%M}", "User": event.user, "Fate": fate + why, "Event": scenario}


def hold_table(result: Replay) -> list[dict[str, str]]:
    def row(hold: str) -> dict[str, str]:
        events = [event for event in result.timeline if event.held == hold]
        fates = Counter[str](event.fate for event in events)
        counts = {"Stopped": len(events)} | {title: fates[fate] for fate, title in _OUTCOMES.items()}
        if any(event.label for event in result.timeline):
            lost = (event for event in events if event.fate in ("expired", "dropped") and not event.is_duplicate)
            counts["Lost, labelled ACT"] = sum(event.label == "ACT" for event in lost)
        return {"Hold": hold, "Limit": _limit(result, hold)} | {title: f"{n:,}" for title, n in counts.items()}

    return [row(hold) for hold in result.held]


def day_table(result: Replay, *, by_hold: bool = False) -> list[dict[str, str]]:
    labelled = any(event.label for event in result.timeline)

    def row(name: object, part: Totals) -> dict[str, str]:
        holds = {hold: part.held.get(hold, 0) for hold in result.held} if by_hold else {"Held": part.wanted - part.acts}
        counts = {"Interruptions": part.interruptions, "Events": part.events, "With no limit": part.wanted}
        counts |= {"Told at once": part.acts, **holds, "Urgent": part.urgent_passed}
        rates = {"Precision": figure(part.precision), "Recall": figure(part.recall)} if labelled else {}
        return {"Day": str(name)} | {title: f"{count:,}" for title, count in counts.items()} | rates

    return [*(row(day.day, day) for day in result.days), row("all", result)]


def _limit(result: Replay, hold: str) -> str:
    limits = result.limits
    if hold == "quiet_hours":
        return "-".join(f"{second // 3600:02}:{second // 60 % 60:02}" for second in limits[hold])
    if hold == "daily_limit":
        return f"{limits['max_per_day']:,} a day"
    if hold == "taste":
        return "dismissed kinds"
    return f"{limits['repeat_window' if hold == 'repeat' else hold] / 60:,g} min"
