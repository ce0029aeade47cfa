"""Show a log's summary in a terminal."""

from ise_dspy.evaluation.activity import Activity
from ise_dspy.evaluation.monitor import Monitoring
from ise_dspy.reporting.console import say, show_notes, show_records
from ise_dspy.reporting.figures import dollars, figure

DAYS_SHOWN = 30


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def show_monitoring(result: Monitoring) -> None:
    whose = "" if result.user is None else f" for {result.user}"
    if not result.days:
        say(f"The log holds no decision{whose or ' yet'}.")
        return
    say(f"{result.decisions:,} decisions{whose}, {result.feedback:,} with feedback, by UTC day", "bold")

    def row(name: object, part: Activity) -> dict[str, str]:
        latency = part.latency
        return {
            "Day": str(name),
            "Decisions": f"{part.decisions:,}",
            "ACT": "-" if part.act_share is None else f"{part.act_share:.1%}",
            **{decider.title(): f"{part.decided_by.get(decider, 0):,}" for decider in result.decided_by},
            "Cost": dollars(part.cost),
            "Median, p95 ms": f"{latency.median * 1000:,.0f}, {latency.p95 * 1000:,.0f}" if latency else "-",
            "Faults": f"{sum(part.faults.values()):,}",
            "Rated": f"{part.feedback:,}",
            "Precision": figure(part.precision),
        }

    show_records([*(row(day.day, day) for day in result.days[-DAYS_SHOWN:]), row("all", result)], bold="all")
    say()
    if len(result.days) > DAYS_SHOWN:
        say(f"These are the newest {DAYS_SHOWN} of {len(result.days):,} days. --json has them all.")
    if result.held:
        say(f"Held: {counted(result.held)}. Of those, {result.told_later:,} were told later.")
    if result.urgent_passed:
        say(f"Urgent events that passed a hold: {result.urgent_passed:,}.")
    if result.faults:
        say(f"Faults: {counted(result.faults)}.")
    if result.recall is not None:
        say(f"With the explored decisions, the feedback implies a recall of {result.recall:.2f}.")
    if (drift := result.drift) and not (drift.scores.drifted or (drift.strangers and drift.strangers.drifted)):
        say(f"The newest {drift.decisions:,} decisions of program {result.program} score like its compile's rows.")
    show_notes(result.warnings, result.notices)
